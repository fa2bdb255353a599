import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tests.support import REPOSITORY

PREPARE = """
import re, sys
from soundfold.corpus.reading import read_corpus
from soundfold.corpus.settings import DataSettings
from tests.features.stored import index, store_windows

corpus = read_corpus(DataSettings(root=sys.argv[1]))
stored = store_windows(corpus, index(corpus, sample_rate=int(sys.argv[2]), window_s=4), sys.argv[3])
# ru_maxrss would start at the size of the process that started this one.
print(len(stored.windows), int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
@pytest.mark.parametrize("sample_rate", [48_000, 2_000])
def test_a_day_at_48_khz_becomes_features_in_under_a_gigabyte(sample_rate, tmp_path):
    root, n_samples = tmp_path / "corpus", 24 * 3600 * 48_000
    (root / "site").mkdir(parents=True)
    (root / "annotations.csv").write_text("file,label,start_s,end_s\nsite/day.wav,call,0,1\n")
    # A second of noise at each end, and between them a hole in the file that takes no space on the disk.
    with soundfile.SoundFile(root / "site/day.wav", "w+", 48_000, 1, "PCM_16", format="RF64") as file:
        for start in (0, n_samples - 48_000):
            file.seek(start)
            file.write(np.random.default_rng(start).uniform(-0.1, 0.1, 48_000))
    arguments = [sys.executable, "-c", PREPARE, root, str(sample_rate), tmp_path / "store"]
    n_windows, peak_bytes = map(int, subprocess.check_output(arguments, cwd=REPOSITORY).split())
    print(f"{peak_bytes / 1e6:.0f} MB")
    assert n_windows == 24 * 1800 - 1
    assert peak_bytes < 1e9
