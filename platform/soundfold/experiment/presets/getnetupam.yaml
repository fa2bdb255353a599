# GetNetUPAM's protocol and ARPA-N as published, for the D-calls of the Antarctic blue and fin whale library.
# Set data.root. The weak points are the paper's too: other years of a test site are trained on, and
# validation windows overlap training windows.
data:
  classes: {dcall: [BmD]}
  exclude: [ElephantIsland2013Aural]
  block_by: site-year
features:
  sample_rate: 250
  window_s: 65.536
  hop_s: 32.768
  n_fft: 256
  stft_hop: 64
  normalize: minmax
  tail: drop
folds:
  test: [Kerguelen2015, Casey2017, BallenyIslands2015]
  inner: 5
  inner_by: windows
model: {name: arpan, width: 64, attention: spatial}
train:
  epochs: 30
  batch_size: 64
  lr: 0.01
  weight_decay: 0
  schedule: halving
  negatives: 0.5
  shift: false
  recalibrate: false
  checkpoint: accuracy
  threshold: 0.5
scoring: {most_joined: 3, timing_block: BallenyIslands2015}
