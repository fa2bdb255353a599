# The 27 cells of the L48 paper's Table A11: each method alone, with R_P and with R_E. The paper gives no
# weights or rates for R_E, so it has those of R_P. The first 18 are Table 2's, and share their trials with it.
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

    bce-full+rp: {train.consistency: {predictions: 0.1, predictions_rate: 0.01}}
    an+rp: {<<: *an, train.consistency: {predictions: 0.1, predictions_rate: 0.001}}
    wan+rp: {<<: *wan, train.consistency: {predictions: 0.01, predictions_rate: 0.001}}
    ls+rp: {<<: *ls, train.consistency: {predictions: 0.01, predictions_rate: 0.001}}
    role+rp: {<<: *role, train.consistency: {predictions: 0.1, predictions_rate: 0.0001}}
    em+rp: {<<: *em, train.consistency: {predictions: 0.1, predictions_rate: 0.0001}}
    ll-r+rp: {<<: *ll-r, train.consistency: {predictions: 0.1, predictions_rate: 0.01}}
    ll-ct+rp: {<<: *ll-ct, train.consistency: {predictions: 0.01, predictions_rate: 0.01}}
    ll-cp+rp: {<<: *ll-cp, train.consistency: {predictions: 0.01, predictions_rate: 0.0001}}

    bce-full+re: {train.consistency: {embeddings: 0.1, embeddings_rate: 0.01}}
    an+re: {<<: *an, train.consistency: {embeddings: 0.1, embeddings_rate: 0.001}}
    wan+re: {<<: *wan, train.consistency: {embeddings: 0.01, embeddings_rate: 0.001}}
    ls+re: {<<: *ls, train.consistency: {embeddings: 0.01, embeddings_rate: 0.001}}
    role+re: {<<: *role, train.consistency: {embeddings: 0.1, embeddings_rate: 0.0001}}
    em+re: {<<: *em, train.consistency: {embeddings: 0.1, embeddings_rate: 0.0001}}
    ll-r+re: {<<: *ll-r, train.consistency: {embeddings: 0.1, embeddings_rate: 0.01}}
    ll-ct+re: {<<: *ll-ct, train.consistency: {embeddings: 0.01, embeddings_rate: 0.01}}
    ll-cp+re: {<<: *ll-cp, train.consistency: {embeddings: 0.01, embeddings_rate: 0.0001}}
