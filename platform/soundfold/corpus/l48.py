"""The Merlin L48 dataset as it is published: spectrogram images of 3 s clips, and no audio.

An asset is a recording, and a clip is one of its windows. Times are nominal: 750 columns in 3 s, at the
paper's hop of 128 samples, make 32 kHz.
"""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold import storage
from soundfold.corpus.context import Mask, open_table
from soundfold.corpus.listing import list_files
from soundfold.corpus.problems import Problems
from soundfold.corpus.records import EVERY_CLASS, Corpus
from soundfold.corpus.settings import DataSettings
from soundfold.errors import UserError
from soundfold.hashing import digest

ASSETS, CLIPS, TAXA, VALIDATION = "assets.json", "clips.json", "taxa.csv", "val_split.npy"
SAMPLE_RATE, CLIP_S = 32_000, 3
CLIP_SAMPLES = SAMPLE_RATE * CLIP_S
MAX_JSON_BYTES = 2_000_000_000
MAX_CLIP_ORDER = 100_000


@dataclass(frozen=True, kw_only=True)
class ImageCorpus(Corpus):
    """A corpus whose windows are images."""

    clips: pd.DataFrame
    """`recording, order, file`, sorted. Only clips that hold a call or are fully labelled."""
    target: NDArray[np.int64]
    """The class that each recording was made for."""
    possible: Mask
    """Shape (recordings, classes): the species whose range holds the recording."""
    listed: Mask
    """The species on its checklist."""


def is_l48(settings: DataSettings) -> bool:
    if settings.root is None or settings.layout != "auto":
        return str(settings.layout) == "l48"
    return all(storage.exists(storage.join(settings.root, name)) for name in (ASSETS, CLIPS))


def read_l48(settings: DataSettings) -> ImageCorpus:
    if settings.root is None:
        raise UserError(f"Set data.root to the folder that holds {ASSETS}, {CLIPS}, {TAXA} and images/.")
    if unused := settings.model_dump(exclude_defaults=True).keys() - {"root", "layout", "skip_unreadable"}:
        raise UserError(f"data.{min(unused)} has no meaning for the L48 layout. Leave it out.")
    root, problems = storage.absolute(settings.root), Problems()
    taxa = _Taxa(root)
    assets = pd.DataFrame(_objects(root, ASSETS, "target_species_code", taxa.asset))
    assets = assets.assign(file="images/" + assets["id"].astype("str")).sort_values("file", ignore_index=True)
    possible = dict(zip(assets["id"], assets["possible"], strict=True))
    clips = pd.DataFrame(_objects(root, CLIPS, "asset_id", lambda clip: taxa.clip(clip, possible)))
    for name, table, key in ((ASSETS, assets, ["id"]), (CLIPS, clips, ["asset", "order"])):
        if (repeated := table.duplicated(key)).any():
            raise UserError(f"{name} lists {table.loc[repeated, key].iloc[0].to_dict()} twice. Keep one.")

    clips["recording"] = pd.Index(assets["id"]).get_indexer(clips["asset"])
    n_clips = clips.groupby("recording")["order"].max().reindex(assets.index, fill_value=0) + 1
    clips = _with_images(root, clips.sort_values(["recording", "order"]), settings, problems)
    stamps = (
        clips.groupby("recording")["stamp"]
        .agg(lambda own: digest(list(own)))
        .reindex(assets.index, fill_value="")
    )
    split = assets["split"].mask(
        assets["id"].isin(_validation_ids(root, problems)) & (assets["split"] == "train"), "val"
    )
    recordings = assets[["file"]].assign(
        url=root + "/" + assets["file"],
        **dict.fromkeys(("block", "site", "split"), split),
        group=assets["file"],
        sample_rate=SAMPLE_RATE,
        n_samples=n_clips * CLIP_SAMPLES,
        channel=0,
        stamp=stamps,
        start_utc=pd.Series(pd.NaT, assets.index, "datetime64[ns, UTC]"),
    )
    present, absent = (np.stack(clips[name].tolist()) for name in ("present", "absent"))
    complete = (present | absent).all(axis=1)
    # The published boxes' axis order is in doubt, so a call spans its clip.
    calls = _spans(clips, *present.nonzero()).assign(
        low_hz=np.nan, high_hz=np.nan, unknown=False, whole_file=False
    )
    reviewed = [
        _spans(clips, np.flatnonzero(complete), EVERY_CLASS),
        _runs(clips, absent & ~complete[:, None]),
    ]
    return ImageCorpus(
        root,
        taxa.classes,
        recordings,
        calls,
        pd.concat(reviewed, ignore_index=True),
        tuple(problems),
        clips=clips[["recording", "order", "file"]],
        target=assets["target"].to_numpy(np.int64),
        possible=np.stack(assets["possible"].tolist()),
        listed=np.stack(assets["listed"].tolist()),
    )


class _Taxa:
    """Turns the lists of species in an asset or a clip into masks over the classes."""

    def __init__(self, root: str) -> None:
        columns = open_table(storage.join(root, TAXA), ("speciescode",), "utf-8").columns
        self.classes = tuple(sorted(set(columns["speciescode"]) - {""}))
        self._index = {code: at for at, code in enumerate(self.classes)}

    def mask(self, codes: list[str]) -> Mask:
        """Lists may name birds beyond the classes."""
        mask = np.zeros(len(self.classes) + 1, dtype=bool)
        mask[[self._index.get(code, -1) for code in codes]] = True
        return mask[:-1].copy()

    def asset(self, asset: dict[str, Any]) -> dict[str, Any]:
        if asset["target_species_code"] not in self._index:
            raise ValueError(f"its target, {asset['target_species_code']!r}, is not in {TAXA}")
        if asset["split"] not in ("train", "val", "test"):
            raise ValueError(f"its split is {asset['split']!r}, and not train or test")
        ranged, listed = asset["possible_species_codes"], asset["observed_species_codes"]
        # An empty list is a missing one, which rules nothing out.
        possible = self.mask(ranged or list(self.classes))
        return {
            "id": int(asset["id"]),
            "split": asset["split"],
            "target": self._index[asset["target_species_code"]],
            "possible": possible,
            "listed": self.mask(listed) & possible if listed else possible,
        }

    def clip(self, clip: dict[str, Any], possible: dict[int, Mask]) -> dict[str, Any]:
        asset, order, boxes = int(clip["asset_id"]), int(clip["clip_order"]), clip["boxes"] or []
        if asset not in possible:
            raise ValueError(f"its asset, {asset}, is not in {ASSETS}")
        if not 0 <= order < MAX_CLIP_ORDER:
            raise ValueError(f"its clip_order is not in 0..{MAX_CLIP_ORDER:,}")
        whole = {box["species_code"] for box in boxes if box["status"] != "ignore"}
        cut_off = {box["species_code"] for box in boxes} - whole
        present = self.mask(list({*clip["present_species_codes"], *whole} - cut_off))
        absent = self.mask(clip["absent_species_codes"])
        if not whole <= self._index.keys():  # An unknown bird could be any species of the region.
            absent = ~possible[asset]
        elif present.any():  # Whoever boxed one species boxed them all.
            absent |= ~self.mask(clip["unknown_species_codes"])
        row = {"asset": asset, "order": order, "file": str(clip["file_path"])}
        return row | {"present": present, "absent": absent & ~present}


def _objects(
    root: str, name: str, key: str, read: Callable[[dict[str, Any]], dict[str, Any]]
) -> list[dict[str, Any]]:
    """Each object that has the key, shrunk as soon as it is parsed: all the clips' lists would take 3 GB."""
    url, found = storage.join(root, name), []
    fs, path = storage.filesystem(url)
    if not fs.exists(path):
        raise UserError(f"The L48 layout needs {url}.")
    if fs.size(path) > MAX_JSON_BYTES:
        raise UserError(f"{url} is over the limit of {MAX_JSON_BYTES:,} bytes. Save it without indentation.")

    def hook(item: dict[str, Any]) -> dict[str, Any] | None:
        if key not in item:
            return item
        try:
            found.append(read(item))
        except (KeyError, TypeError, ValueError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UserError(f"{url}, id {item.get('id')}: {reason}.") from error
        return None

    try:
        json.loads(storage.read(url) or b"", object_hook=hook)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{url} is not JSON: {error}.") from error
    if not found:
        raise UserError(f"{url} holds no object with the key {key!r}.")
    return found


def _with_images(root: str, clips: pd.DataFrame, settings: DataSettings, problems: Problems) -> pd.DataFrame:
    """The clips that can train or be scored, each with its image's path below the root, and its stamp."""
    present, absent = (np.stack(clips[name].tolist()) for name in ("present", "absent"))
    clips = clips[present.any(axis=1) | absent.all(axis=1)]
    stamps = {entry.file: entry.stamp for entry in list_files(root)}
    files = [file if file in stamps else f"images/{file.removeprefix('images/')}" for file in clips["file"]]
    clips = clips.assign(file=files, stamp=[stamps.get(file) for file in files])
    for file in clips.loc[clips["stamp"].isna(), "file"]:
        mend = "" if settings.skip_unreadable else " Add it, or set data.skip_unreadable=true."
        problems.add("missing image", f"{CLIPS} names it, but it is not there.{mend}", file, fatal=bool(mend))
    if clips["stamp"].isna().all():
        raise UserError(f"{root} has no image of a labelled clip. They belong in images/<asset>/<clip>.jpg.")
    return clips.dropna(subset="stamp").reset_index(drop=True)


def _validation_ids(root: str, problems: Problems) -> list[int]:
    if (data := storage.read(storage.join(root, VALIDATION))) is None:
        problems.note("no validation list", f"There is no {VALIDATION}, so validation is not the paper's.")
        return []
    try:
        return [int(asset) for asset in np.load(io.BytesIO(data), allow_pickle=False).ravel()]
    except (ValueError, EOFError, AttributeError) as error:
        raise UserError(f"{root}/{VALIDATION} is not a NumPy array of asset ids.") from error


def _spans(
    clips: pd.DataFrame, first: NDArray[np.int64], class_id: Any, last: NDArray[np.int64] | None = None
) -> pd.DataFrame:
    order = clips["order"].to_numpy()
    return pd.DataFrame(
        {
            "recording": clips["recording"].to_numpy()[first],
            "class_id": class_id,
            "start_samples": order[first] * CLIP_SAMPLES,
            "end_samples": (order[first if last is None else last] + 1) * CLIP_SAMPLES,
        }
    )


def _runs(clips: pd.DataFrame, marked: Mask) -> pd.DataFrame:
    """One span for each run of neighbouring clips that are marked (clips, classes) for a class."""
    follows = ((clips["recording"].diff() == 0) & (clips["order"].diff() == 1)).to_numpy()
    continued = marked & np.roll(marked, 1, axis=0) & follows[:, None]
    class_id, first = (marked & ~continued).T.nonzero()
    _, last = (marked & ~np.roll(continued, -1, axis=0)).T.nonzero()
    return _spans(clips, first, class_id, last)
