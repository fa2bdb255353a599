# The 32 L48 cells of the paper's Table 2, with the hyperparameters of its Tables A7, A8 and A9.
# `an` has no geo or checklist cell, as it takes every unknown label for a negative already.
extends: l48
sweep:
  reference: an
  variants:
    bce-full: {}
    an: &an {labels.regime: target-only, loss.name: an}
    wan: &wan {labels.regime: target-only, loss.name: wan, train.epochs: 20}
    ls: &ls {labels.regime: target-only, loss.name: ls, loss.epsilon: 0.1}
    role: &role {labels.regime: target-only, loss.name: role, loss.expected: 1.58, loss.count_weight: 1}
    em: &em {labels.regime: target-only, loss.name: em, loss.alpha: 0.2}
    ll-r: &ll-r {labels.regime: target-only, loss.name: ll-r, loss.delta_percent: 0.1, train.head_lr_factor: 10}
    ll-ct: &ll-ct {<<: *ll-r, loss.name: ll-ct}
    ll-cp: &ll-cp {<<: *ll-r, loss.name: ll-cp}

    wan+geo: {<<: *wan, labels.regime: geo, loss.gamma: 0.05, loss.a: 1, loss.b: 0.5}
    ls+geo: {<<: *ls, labels.regime: geo, loss.a: 1, loss.b: 0.2}
    role+geo: {<<: *role, labels.regime: geo, loss.count_weight: 0.5, loss.a: 0, loss.b: 0.05}
    em+geo: {<<: *em, labels.regime: geo, loss.alpha: 0.1, loss.a: 0, loss.b: 0.01}
    ll-r+geo: {<<: *ll-r, labels.regime: geo}
    ll-ct+geo: {<<: *ll-ct, labels.regime: geo}
    ll-cp+geo: {<<: *ll-cp, labels.regime: geo}

    wan+checklist: {<<: *wan, labels.regime: checklist, loss.a: 0, loss.b: 0.5}
    ls+checklist: {<<: *ls, labels.regime: checklist, loss.a: 1, loss.b: 1}
    role+checklist: {<<: *role, labels.regime: checklist, loss.count_weight: 2, loss.a: 0, loss.b: 0.05}
    em+checklist: {<<: *em, labels.regime: checklist, loss.alpha: 0.02, loss.a: 1, loss.b: 0.01}
    ll-r+checklist: {<<: *ll-r, labels.regime: checklist}
    ll-ct+checklist: {<<: *ll-ct, labels.regime: checklist}
    ll-cp+checklist: {<<: *ll-cp, labels.regime: checklist}

    bce-full+rp: {train.consistency: {predictions: 0.1, predictions_rate: 0.01}}
    an+rp: {<<: *an, train.consistency: {predictions: 0.1, predictions_rate: 0.001}}
    wan+rp: {<<: *wan, train.consistency: {predictions: 0.01, predictions_rate: 0.001}}
    ls+rp: {<<: *ls, train.consistency: {predictions: 0.01, predictions_rate: 0.001}}
    role+rp: {<<: *role, train.consistency: {predictions: 0.1, predictions_rate: 0.0001}}
    em+rp: {<<: *em, train.consistency: {predictions: 0.1, predictions_rate: 0.0001}}
    ll-r+rp: {<<: *ll-r, train.consistency: {predictions: 0.1, predictions_rate: 0.01}}
    ll-ct+rp: {<<: *ll-ct, train.consistency: {predictions: 0.01, predictions_rate: 0.01}}
    ll-cp+rp: {<<: *ll-cp, train.consistency: {predictions: 0.01, predictions_rate: 0.0001}}
