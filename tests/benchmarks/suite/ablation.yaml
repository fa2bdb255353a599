# A starting recipe, and that recipe with one thing changed. The default adds mixup and hard negatives to it.
train: {epochs: 16, mixup: 0, hard_negatives: 0}
sweep:
  variants:
    start: {}
    no-mix: {train.mix_noise: 0}
    mixup: {train.mixup: 0.25}
    hard: {train.hard_negatives: 0.25}
    no-pitch: {train.pitch: 0}
    average: {train.average: 0.8}
    bins: {features.normalize: bins}
    last: {train.checkpoint: last}
    w32: {model.width: 32}
    mask: {train.mask: 0.1}
    pcen: {features.normalize: pcen}
    window: {model.head: window}
    no-shift: {train.shift: false}
    one-cycle: {train.schedule: one-cycle}
    no-recal: {train.recalibrate: false}
    separable: {model.stem: separable}
    patience: {train.patience: 5}
    minmax: {features.normalize: minmax}
    lr: {train.lr: 0.01}
    floor-120s: {features.floor_s: 120}
