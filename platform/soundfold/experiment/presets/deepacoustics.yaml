# DeepAcoustics' protocol: one test set, 18% of the training images held back at random, and three trainings.
# Set data.root and folds.test, and model.darknet to start from yolov4-tiny.weights as it does.
# The weak point is the guide's too: validation windows overlap training windows.
task: boxes
folds: {scheme: fixed, val: 0.18, inner_by: windows}
model: {name: yolo-tiny, anchors: 8, size: [224, 224]}
train:
  optimizer: sgd
  lr: 0.001
  batch_size: 16
  schedule: constant
  negatives: 1
  checkpoint: loss
  threshold: 0.5
scoring: {rule: boxes, iou: 0.5}
sweep: {repeats: 3}
