# Label an archive with a model that already exists.
out: ../runs/archive
label:
  sources: [../archive]
  model: ../runs/model/train
