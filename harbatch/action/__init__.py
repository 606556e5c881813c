"""From tracks to clips, features and the Action Transformer, and from its scores to segments."""
