"""Objectives: value, gradient and curvature of a model from one pass over a source."""
