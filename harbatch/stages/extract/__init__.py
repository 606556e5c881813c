"""Videos in; the `keypoints` and `videos` tables out."""
