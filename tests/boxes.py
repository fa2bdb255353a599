"""Overrides with which a trial of `demo-boxes` takes a few seconds, and still learns."""

TINY_BOXES = (
    "synthetic={sites: 2, recordings: 6, duration_s: 120, calls_per_hour: 150, z_calls_per_hour: 150}",
    "synthetic.snr_db=[24, 30]",
    "features={n_fft: 64, stft_hop: 64}",
    "folds.inner=2",
    "model.width=4",
    "train={epochs: 12, batch_size: 8, lr: 0.01, mask: 0, recalibrate: false}",
)
