# The protocol of the Merlin L48 paper, and its BCE-Full. Set data.root to the folder that holds assets.json,
# clips.json, taxa.csv, images/ and the authors' val_split.npy.
folds: {scheme: fixed, missing_class: allow}
model: {name: resnet50, pretrained: true, size: [448, 448]}
train:
  epochs: 10
  batch_size: 16
  lr: 1.0e-4
  weight_decay: 0
  schedule: constant
  negatives: 0
  shift: false
  recalibrate: false
sweep: {repeats: 5}
