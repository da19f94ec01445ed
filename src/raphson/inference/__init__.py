"""What can be said of a model and its estimate: rank, existence, covariance and tests."""
