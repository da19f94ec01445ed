"""The entry points and the fits that they return."""
