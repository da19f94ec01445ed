"""What is computed after a fit: tests, intervals, diagnostics and effects."""
