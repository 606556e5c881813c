"""Videos or keypoints in; the `segments`, `windows` and `videos` tables out."""
