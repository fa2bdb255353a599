"""A benchmark's rows of figures: printed, saved with their commit and hardware, and set beside an earlier run's."""

import json
import os
import platform
import re
import subprocess
from pathlib import Path

import torch

from soundfold.training.hardware import Worker


def row(work, against, theirs, ours, **more):
    return {"work": work, "against": against, "theirs": theirs, "ours": ours, "ratio": ours / theirs, **more}


class Record:
    @staticmethod
    def add_options(parser):
        parser.add_argument("--json", type=Path, help="is written anew after each row")
        parser.add_argument("--against", type=Path, help="an earlier run's JSON, to print the change from")

    def __init__(self, options):
        hardware = Worker(torch.device(options.device)).hardware()
        self._path, self._rows = options.json, []
        self._about = {
            "commit": _commit(),
            "hardware": hardware.name,
            "processor": _processor(),
            "cores": cores(),
            "precision": hardware.precision,
            "torch": torch.__version__,
        }
        print(", ".join(f"{key} {value}" for key, value in self._about.items()))
        print(f"Batch {options.batch}, {options.threads} thread(s); rates are windows a second")
        self._about["options"] = vars(options)
        earlier = json.loads(options.against.read_text())["rows"] if options.against else []
        self._earlier = {one["work"]: one for one in earlier}

    def add(self, rows):
        self._rows += rows
        if self._path:
            self._path.write_text(json.dumps(self._about | {"rows": self._rows}, indent=2, default=str))
        for one in rows:
            earlier = self._earlier.get(one["work"], {})
            figures = (
                f"{key} {value:,.2f}" + (f" ({value / earlier[key] - 1:+.1%})" if earlier.get(key) else "")
                for key, value in one.items()
                if isinstance(value, float)
            )
            print(f"{one['work']}, against {one['against']}: {', '.join(figures)}", flush=True)


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _commit():
    """None outside a clone."""
    command = ["git", "-C", Path(__file__).parent, "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _processor():
    about = Path("/proc/cpuinfo")
    named = about.exists() and re.search(r"model name\s*: (.*)", about.read_text())
    return named[1] if named else platform.processor()
