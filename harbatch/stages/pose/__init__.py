"""Scoring and training pose models."""
