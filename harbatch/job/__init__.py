"""A job file: any of the four stages, in order, each reading the one before it."""
