# The whole pipeline on S3, from a sheet that lists only the falls.
out: s3://lab/runs/falls
extract:
  sources: [s3://lab/videos/labelled]
build:
  labels: [falls.csv]
train:
  size: micro
label:
  sources: [s3://lab/videos/archive]
