model: {name: tracer}
train: {mix_noise: 0.5, pitch: 0.1}
sweep:
  variants:
    base: {}
    no-mix: {train.mix_noise: 0}
    no-pitch: {train.pitch: 0}
    no-shift: {train.shift: false}
    mixup: {train.mixup: 0.25}
    mask: {train.mask: 0.1}
    hard: {train.hard_negatives: 0.25}
    one-cycle: {train.schedule: one-cycle}
    average: {train.average: 0.8}
    no-recal: {train.recalibrate: false}
    last: {train.checkpoint: last}
    e60: {train.epochs: 60}
    b32: {train.batch_size: 32}
    pcen: {features.normalize: pcen}
    bins: {features.normalize: bins}
    wide: {features.normalize: wide}
    median: {features.normalize: median}
    w16: {model.width: 16}
    separable: {model.stem: separable}
    window: {model.head: window}
    dropout: {model.dropout: 0.2}
    arpan16: {model.name: arpan}
