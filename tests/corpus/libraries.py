"""One made-up library of 11 site-years, written as ATBFL, as BioDCASE and in the plain layout."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from tests.corpus.trees import PLAIN, audio, table

FILE_S = 40
N_FILES = 4
SITE_YEARS = {
    "BallenyIslands2015": ("%Y%m%d_%H%M%S", 1000),
    "casey2014": ("200_%Y-%m-%d_%H-%M-%S", 1000),
    "casey2017": ("%Y%m%d_%H%M%S", 1000),
    "ElephantIsland2013Aural": ("%Y%m%d_%H%M%S_AWI251-01_AU0231_250Hz", 250),
    "ElephantIsland2014": ("%Y%m%d_%H%M%S_AWI251-01_AU0231_250Hz", 250),
    "Greenwich64S2015": ("%Y%m%d-%H%M%S", 250),
    "kerguelen2005": ("%Y%m%d_%H%M%S", 500),
    "kerguelen2014": ("200_%Y-%m-%d_%H-%M-%S", 1000),
    "kerguelen2015": ("%Y%m%d_%H%M%S", 1000),
    "MaudRise2014": ("%Y%m%d_%H%M%S", 250),
    "RossSea2014": ("%Y%m%d_%H%M%S", 2000),
}
SPELLINGS = {
    "Abw-A": ("Bm.Ant-A", "BmAnt-A"),
    "Abw-B": ("Bm.Ant-B", "Bm-Ant-B"),
    "Abw-Z": ("Bm.Ant-Z", "BmZ"),
    "BmD": ("Bm.D", "Bm-D"),
    "Bp20": ("Bp.20Hz", "Bp-20"),
    "Bp20Plus": ("Bp.20Plus", "Bp-20Hz-Plus"),
    "BpDownsweep": ("Bp.Downsweep", "Bp.Dwnswp"),
    "UnidentifiedCalls": ("Unidentified", "UnidentifiedCalls"),
}
ATBFL = (
    "Selection|View|Channel|Begin File|End File|Begin Time (s)|End Time (s)|Beg File Samp (samples)"
    "|End File Samp (samples)|Begin Date Time|Delta Time (s)|Low Freq (Hz)|High Freq (Hz)|Tags"
)


@dataclass(frozen=True)
class Call:
    """Times run on across the site-year's files. They are whole samples at every rate."""

    label: str
    start_s: float
    end_s: float

    def pieces(self):
        for file in range(int(self.start_s // FILE_S), int(self.end_s // FILE_S) + 1):
            yield file, max(self.start_s - file * FILE_S, 0), min(self.end_s - file * FILE_S, FILE_S)


def calls_of(site_year):
    """The last file is silent, one type has no calls, and a D-call crosses from the first file to the second."""
    rng = np.random.default_rng(list(SITE_YEARS).index(site_year))
    labels = rng.permutation([label for label in SPELLINGS if label != "BmD"])[1:]
    starts = (rng.choice(np.arange(0, 1100, 10), (len(labels), 3), replace=False) + 1) / 10
    found = [
        Call(label, start, start + 3.2) for label, own in zip(labels, starts, strict=True) for start in own
    ]
    return [*found, Call("BmD", 38.5, 42.1), Call("BmD", 91.3, 95.5)]


def start_of(file):
    """Every site-year has the same starts, and so the same file names as some other."""
    return datetime(2014, 2, 18, 21) + timedelta(seconds=file * FILE_S)


def _audio(root, site_year, folder, pattern):
    names = [start_of(file).strftime(pattern) + ".wav" for file in range(N_FILES)]
    for file, name in enumerate(names):
        seed = N_FILES * list(SITE_YEARS).index(site_year) + file
        audio(root, f"{folder}/{name}", seconds=FILE_S, rate=SITE_YEARS[site_year][1], seed=seed)
    return names


def write_plain(root):
    rows = []
    for site_year, (pattern, _) in SITE_YEARS.items():
        names = _audio(root, site_year, site_year, pattern)
        for call in calls_of(site_year):
            rows += [f"{site_year}/{names[file]},{call.label},{a},{b},20,90" for file, a, b in call.pieces()]
    table(root, "annotations.csv", PLAIN, *rows)
    return root


def write_atbfl(root):
    index = [",".join(["SiteCode,Folder,Latitude,Longitude", *(f"{label}_RavenFile" for label in SPELLINGS)])]
    for at, (site_year, (pattern, rate)) in enumerate(SITE_YEARS.items()):
        names = _audio(root, site_year, f"{site_year}/wav", pattern)
        if site_year.startswith("Greenwich"):
            names = [name.replace(".wav", "_AWI229-11_SV1057.wav") for name in names]
        files = [f"{site_year}.{spelled[at % 2]}.selections.txt" for spelled in SPELLINGS.values()]
        index.append(",".join([site_year[:3], site_year, "-60", "70", *files]))
        for label, file in zip(SPELLINGS, files, strict=True):
            rows = []
            for number, call in enumerate(call for call in calls_of(site_year) if call.label == label):
                (first, start_s, _), (last, _, end_s) = (list(call.pieces())[end] for end in (0, -1))
                cells = (
                    f"1|{names[first]}|{names[last]}|{call.start_s:.9f}|{call.end_s:.9f}|{round(start_s * rate)}"
                    f"|{round(end_s * rate)}|03:45.8|{call.end_s - call.start_s:.4f}|20.0|90.0|faint"
                )
                rows += [f"{number}|{view} 1|{cells}" for view in ("Waveform", "Spectrogram")[at % 2 :]]
            table(root, f"{site_year}/{file}", ATBFL, *rows)
    table(root, "01-Documentation/folderStructure.csv", *index)
    return root


def write_biodcase(root):
    for at, site_year in enumerate(SITE_YEARS):
        split, dataset = "validation" if at % 4 == 2 else "train", site_year.lower().removesuffix("aural")
        names = _audio(root, site_year, f"{split}/audio/{dataset}", "%Y-%m-%dT%H-%M-%S_000")
        rows = [
            "dataset,filename,annotation,annotator,low_frequency,high_frequency,start_datetime,end_datetime"
        ]
        for call in calls_of(site_year):
            times = (start_of(0) + timedelta(seconds=seconds) for seconds in (call.start_s, call.end_s))
            spelled = ",".join(time.isoformat() + "+00:00" * (at % 2) for time in times)
            rows.append(f"{dataset},{names[int(call.start_s // FILE_S)]},{call.label},x,20.0,90.0,{spelled}")
        table(root, f"{split}/annotations/{dataset}.csv", *rows)
    return root
