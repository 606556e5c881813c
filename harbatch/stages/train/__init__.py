"""Datasets in; a model, its scores and its test predictions out."""
