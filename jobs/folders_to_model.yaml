# One folder for each class, with files such as walk/p07_take2.mp4.
out: ../runs/model
extract:
  sources: [../videos]
build:
  labels: [folders]
  subject_pattern: '/(p\d+)_'
train:
