# What would fuller annotation buy? Every weak-label method in every regime, simulated on a synthetic chorus.
synthetic: {species: 12, sites: 3, recordings: 400, duration_s: 4}
features: {sample_rate: 4000, window_s: 2.048, hop_s: 2.048, n_fft: 128, stft_hop: 256, scale: mel, n_mels: 32}
labels: {geo_share: 0.45, checklist_share: 0.65}
folds: {scheme: fixed, test: [site-3]}
model: {name: cnn, width: 8}
train: {epochs: 20, batch_size: 32}
sweep:
  reference: an
  repeats: 2
  variants:
    bce-full: {}
    an: &an {labels.regime: target-only, loss.name: an}
    wan: &wan {<<: *an, loss.name: wan}
    ls: &ls {<<: *an, loss.name: ls}
    role: &role {<<: *an, loss.name: role, loss.expected: 2}
    em: &em {<<: *an, loss.name: em}
    ll-r: &ll-r {<<: *an, loss.name: ll-r, loss.delta_percent: 0.6}
    ll-ct: &ll-ct {<<: *ll-r, loss.name: ll-ct}
    ll-cp: &ll-cp {<<: *ll-r, loss.name: ll-cp}

    wan+geo: {<<: *wan, labels.regime: geo}
    ls+geo: {<<: *ls, labels.regime: geo}
    role+geo: {<<: *role, labels.regime: geo}
    em+geo: {<<: *em, labels.regime: geo}
    ll-r+geo: {<<: *ll-r, labels.regime: geo}
    ll-ct+geo: {<<: *ll-ct, labels.regime: geo}
    ll-cp+geo: {<<: *ll-cp, labels.regime: geo}

    wan+checklist: {<<: *wan, labels.regime: checklist}
    ls+checklist: {<<: *ls, labels.regime: checklist}
    role+checklist: {<<: *role, labels.regime: checklist}
    em+checklist: {<<: *em, labels.regime: checklist}
    ll-r+checklist: {<<: *ll-r, labels.regime: checklist}
    ll-ct+checklist: {<<: *ll-ct, labels.regime: checklist}
    ll-cp+checklist: {<<: *ll-cp, labels.regime: checklist}

    bce-full+rp: &rp {train.consistency.predictions: 0.1}
    an+rp: {<<: [*an, *rp]}
    wan+rp: {<<: [*wan, *rp]}
    ls+rp: {<<: [*ls, *rp]}
    role+rp: {<<: [*role, *rp]}
    em+rp: {<<: [*em, *rp]}
    ll-r+rp: {<<: [*ll-r, *rp]}
    ll-ct+rp: {<<: [*ll-ct, *rp]}
    ll-cp+rp: {<<: [*ll-cp, *rp]}
