"""Ways to look at results."""
