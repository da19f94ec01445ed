"""Maximum likelihood for a model that the user writes down."""
