"""Ways to look at results. It is not called `report`, which is the name of a function."""
