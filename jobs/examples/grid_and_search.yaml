# What attention and the second convolution add, each with the learning rate that suits it.
# Give data.root to run it on your own recordings.
extends: demo
sweep:
  variants: {min-max: null}
  grid:
    model.attention: [none, spatial]
    model.second_conv: [false, true]
  search:
    train.lr: {log: [3e-4, 3e-2]}
  candidates: 8
