# The 17 variants of GetNetUPAM's Table 4. `all` is ARP-N, `all+saf` is ARPA-FN and `all+sa` is ARPA-N.
extends: getnetupam
model: {attention: none}
sweep:
  reference: all
  variants:
    rand-flip: {model: {noise: 0, pool_to: null, dropout_in: stem}, train.flip: true}
    vanilla:
      model: {noise: 0, pool_to: null, dropout: 0, last_activation: relu, second_conv: false, large_kernels: false}
    s+d+k+b: {model: {noise: 0, pool_to: null, dropout_in: stem}}
    all-k: {model.large_kernels: false}
    all-d: {model.second_conv: false}
    all-g: {model.noise: 0}
    all-s: {model.last_activation: relu}
    cann: {model.sequence: transformer}
    all+caf: {model: {attention: channel, attention_in: last}}
    crnn: {model.sequence: gru}
    all: {}
    all+ca: {model.attention: channel}
    all+mpf: {model: {attention: both, attention_in: last}}
    all-m: {model.pool_to: null}
    all+saf: {model: {attention: spatial, attention_in: last}}
    all+sa: {model.attention: spatial}
    all+mp: {model.attention: both}
