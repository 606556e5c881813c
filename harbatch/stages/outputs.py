"""The names of the tables that have a row for each video."""

KEYPOINTS, SEGMENTS, WINDOWS = "keypoints", "segments", "windows"
EXTRACT = "extract"  # where `label` keeps the keypoints that it extracts
ROW_TABLES = {"extract": (KEYPOINTS,), "label": (SEGMENTS, WINDOWS)}
