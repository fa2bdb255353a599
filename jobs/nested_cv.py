#!/usr/bin/env python3
"""Nested cross-validation as a Ray job. It takes the arguments of `soundfold run`.

ray job submit --working-dir . -- python jobs/nested_cv.py EXPERIMENT [key=value ...] [--out DIR]
"""

import sys
from pathlib import Path

# The checkout that was submitted comes before any copy that the cluster has installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))

from soundfold.cli import main

main(["run", *sys.argv[1:]])
