# A model and a loss from a file beside this one, against ARPA-N, on the demo's synthetic corpus.
extends: demo
sweep:
  variants:
    min-max: null
    small: {model: {name: "mine.py:Small", channels: 16}}
    small-focal: {model: {name: "mine.py:Small"}, loss: {name: "mine.py:Focal", gamma: 2}}
