"""Timings of raphson beside its peers. Run them with ``make bench``."""
