"""Decoded frames, upright and with trustworthy times."""
