"""Every feature through every interface, beside the fastest peer at equal accuracy."""
