# Boxes for two call types that sometimes sound together, at sites that the model has never heard.
# The corpus is synthetic, and is generated on the first run.
synthetic: {sites: 3, recordings: 40, calls_per_hour: 60, z_calls_per_hour: 60, decoys_per_hour: 60, snr_db: [16, 26]}
task: boxes
features: {sample_rate: 250, window_s: 16.384, n_fft: 128, stft_hop: 32}
folds: {inner: 3}
model: {name: yolo-tiny, width: 8}
train: {epochs: 24, batch_size: 16, lr: 0.005, mask: 0.08}
