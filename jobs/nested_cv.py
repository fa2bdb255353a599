#!/usr/bin/env python3
"""Nested cross-validation as a Ray job. It takes the arguments of `soundfold run`.

ray job submit --working-dir . -- python jobs/nested_cv.py EXPERIMENT [key=value ...] [--out DIR]
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHON = CHECKOUT / ".venv" / "bin" / "python"

# A head that was started as `.venv/bin/ray start` has the system's Python on its PATH.
if not find_spec("ray") and PYTHON.exists() and Path(sys.prefix) != PYTHON.parents[1]:
    os.execv(PYTHON, [str(PYTHON), *sys.argv])

# The checkout that was submitted comes before any copy that the cluster has installed.
sys.path.insert(0, str(CHECKOUT / "platform"))

from soundfold.cli import main  # noqa: E402

main(["run", *sys.argv[1:]])
