"""From what the user passed to checked rows, wherever those live."""
