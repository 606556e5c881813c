"""Keypoints and labels in; a dataset of clips out."""
