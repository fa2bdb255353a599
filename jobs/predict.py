#!/usr/bin/env python3
"""Prediction over an archive as a Ray job. It takes the arguments of `soundfold predict`.

ray job submit --working-dir . -- python jobs/predict.py MODEL AUDIO... [key=value ...] --out DIR
"""

import sys
from pathlib import Path

# The checkout that was submitted comes before any copy that the cluster has installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))

from soundfold.cli import main

main(["predict", *sys.argv[1:]])
