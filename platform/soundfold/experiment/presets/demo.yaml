# Does measuring each frequency against its own noise floor help at a site that the model has never heard?
# The corpus is synthetic, and is generated on the first run.
synthetic: {sites: 3, recordings: 12, duration_s: 300}
features: {sample_rate: 250, window_s: 16.384, n_fft: 128, stft_hop: 64}
folds: {inner: 3}
model: {name: arpan, width: 8}
train: {epochs: 12}
sweep:
  variants:
    min-max: {features.normalize: minmax}
    noise-floor: {features.normalize: floor}
