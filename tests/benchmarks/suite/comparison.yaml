# The default beside GetNetUPAM's recipe, on the same windows.
# ARPA-N can stay at chance for ten epochs before it learns, so it is given more patience.
sweep:
  variants:
    default: {}
    paper: &paper
      features.normalize: minmax
      model: {name: arpan, width: 16, attention: spatial}
      train: {lr: 0.01, weight_decay: 0, schedule: halving, shift: false, recalibrate: false,
              epochs: 60, patience: 15, fewest_steps: 32, compile: true}
    paper+floor: {<<: *paper, features.normalize: floor}
    resnet18+floor:
      <<: *paper
      features.normalize: floor
      model: {name: resnet18}
      train.patience: 6
      train.compile: false
