"""Writes small corpora, and shows what was read from them in a form that is easy to compare."""

import zlib

import numpy as np
import soundfile

from soundfold.corpus.reading import read_corpus, require_clean
from soundfold.corpus.settings import DataSettings
from soundfold.features.deriving import derive
from soundfold.features.settings import FeatureSettings, LabelSettings
from soundfold.features.windows import index_windows

PLAIN = "file,label,start_s,end_s,low_hz,high_hz"
RAVEN = "Selection|View|Channel|Begin Time (s)|End Time (s)|Low Freq (Hz)|High Freq (Hz)"


def audio(root, *files, seconds=10, rate=250, channels=1, seed=None):
    """Noise that differs from file to file, unless a seed is given."""
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(zlib.crc32(file.encode()) if seed is None else seed)
        samples = rng.integers(-3000, 3000, (round(seconds * rate), channels), dtype=np.int16)
        soundfile.write(root / file, samples, rate)


def table(root, file, *lines):
    """A bar in a line stands for a tab."""
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    (root / file).write_text("".join(line.replace("|", "\t") + "\n" for line in lines), encoding="utf-8")
    return root / file


def read(root, **settings):
    return read_corpus(DataSettings(root=str(root), **settings))


def clean(root, **settings):
    corpus = read(root, **settings)
    require_clean(corpus)
    return corpus


def spans(corpus, frame):
    """Rows of `(file, class, start_s, end_s)`. A star stands for every class."""
    recordings = corpus.recordings.iloc[frame["recording"]]
    classes = [(*corpus.classes, "*")[class_id] for class_id in frame["class_id"]]
    times = (frame[name].to_numpy() / recordings["sample_rate"] for name in ("start_samples", "end_samples"))
    return list(zip(recordings["file"], classes, *times, strict=True))


def calls(corpus):
    return spans(corpus, corpus.calls[~corpus.calls["unknown"]])


def doubts(corpus):
    return spans(corpus, corpus.calls[corpus.calls["unknown"]])


def reviewed(corpus):
    return spans(corpus, corpus.reviewed)


def blocks(corpus):
    return sorted(set(corpus.recordings["block"]))


def problem(read, kind):
    (found,) = [problem for problem in read.problems if problem.kind == kind]
    return found


def windows(corpus, window_s, **features):
    asked = FeatureSettings(**{"window_s": window_s, "hop_s": window_s} | features)
    return index_windows(corpus, derive(asked, corpus), LabelSettings())


def labels(corpus, window_s):
    """The first class's label in each window, without overlap."""
    return windows(corpus, window_s).labels[:, 0].tolist()
