# Keypoints only. Relative paths start at this file.
out: ../runs/keypoints
extract:
  sources: [../videos]
