"""`soundfold predict`: the calls in any amount of audio."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd
import torch

from soundfold import storage
from soundfold.commands import display
from soundfold.commands.locating import Model, address, open_detector, own_folder
from soundfold.detect.archive import list_archive
from soundfold.detect.bundle import Detector
from soundfold.detect.folder import DETECTIONS, INT8, MARKER, UNREADABLE, WORK, PredictionFolder
from soundfold.detect.publishing import Published, publish
from soundfold.detect.quantizing import quantize
from soundfold.detect.saved import SavedScores
from soundfold.detect.scorer import Recording, Scorer
from soundfold.detect.settings import PoolSettings, PredictSettings
from soundfold.errors import UserError
from soundfold.experiment.loading import is_override, load_settings
from soundfold.hashing import digest
from soundfold.training.hardware import Worker, tune_process

Place = str | os.PathLike[str]

LITTLE_RECORDINGS, LITTLE_BYTES = 4, 200_000_000
"""Up to either, one process is done before Ray has started."""
MOST_LISTED = 5


def predict(model: Model, *audio: Place, out: Place, trust: bool = False) -> PredictionFolder:
    """Scores the recordings that `out` has no scores for, and writes its tables anew.

    `audio` is files, folders and URLs, and any `key=value` of `PredictSettings`. Audio that cannot be read is
    listed in the folder and stops nothing. `trust` allows a model that is somebody's own code.
    """
    overrides = [item for item in audio if isinstance(item, str) and is_override(item)]
    settings = load_settings(PredictSettings, overrides, "predict")
    sources = sorted({storage.absolute(item) for item in audio if item not in overrides})
    if not sources:
        raise UserError("Name the audio to predict on: files, folders or URLs.")
    detector = open_detector(model, trust=trust, tracking_uri=settings.tracking.uri)
    if "most_joined" in settings.scoring.model_fields_set and "box" in detector.task.levels:
        raise UserError("scoring.most_joined joins windows, and this model finds boxes. Leave it out.")
    detector = replace(
        detector,
        thresholds=settings.thresholds(detector.classes, detector.thresholds),
        scoring=detector.scoring.model_copy(update=settings.scoring.model_dump(exclude_unset=True)),
    )
    detector.build()  # Weights that do not fit should not be found on a worker.
    archive = list_archive(sources, settings.data)
    folder = PredictionFolder(own_folder(out, MARKER))
    with folder.claimed(address(model), digest(detector.id, settings.precision), sources) as saved:
        problems = _score_missing(detector, archive, folder, saved, settings)
        archive["problem"] = [problems.get(key, "") for key in archive["key"]]
        unreadable = [f"{row.file}: {row.problem}." for row in archive[archive["problem"] != ""].itertuples()]
        if len(unreadable) == len(archive):
            raise UserError("\n  ".join(["No recording could be scored:", *unreadable[:MOST_LISTED]]))
        published = publish(detector, archive, saved, folder, settings.formats)
    if unreadable:
        title = f"{len(unreadable):,} could not be scored, and are listed in {folder.path(UNREADABLE)}:"
        display.say("\n  ".join([title, *unreadable[:MOST_LISTED]]))
    for note in _notes(detector, published.recordings):
        display.say(f"Note: {note}")
    display.console().print(_summary(detector, published, folder))
    return folder


def _score_missing(
    detector: Detector,
    archive: pd.DataFrame,
    folder: PredictionFolder,
    saved: SavedScores,
    settings: PredictSettings,
) -> dict[str, str]:
    """Gives the problem of each recording that could not be scored, by its key."""
    missing = archive[~archive["key"].isin(saved.keys())]
    display.say(f"Recordings: {len(archive):,}, of which {len(archive) - len(missing):,} are scored already.")
    if missing.empty:
        return {}
    recordings = [Recording(*row) for row in missing[["url", "channel", "key"]].itertuples(index=False)]
    sizes_bytes = missing["size_bytes"].tolist()
    quantized = _quantized(detector, recordings, folder, saved) if settings.precision == "int8" else b""
    if _wants_ray(settings.cluster, sizes_bytes):
        from soundfold.engine.predicting import score_on_ray  # Ray takes seconds to import.

        outcomes = score_on_ray(detector, recordings, sizes_bytes, saved, settings, quantized)
    else:
        outcomes = _score_here(detector, recordings, saved, settings, quantized)
    problems = {}
    with display.bar("Scoring", len(missing)) as bar:
        for done, (key, problem) in enumerate(outcomes, 1):
            if problem:
                problems[key] = problem
            bar.show(done, f"{done:,} of {len(missing):,} recordings")
    if not missing["key"].isin(saved.keys() | problems.keys()).all():
        raise UserError(f"The nodes do not share {saved.url}. Give --out a shared disk or a URL.")
    return problems


def _quantized(
    detector: Detector, recordings: list[Recording], folder: PredictionFolder, saved: SavedScores
) -> bytes:
    """Calibrated once for a folder, so that all its scores are one model's."""
    if saved.keys() and (kept := storage.read(folder.path(WORK, INT8))):
        return kept
    display.say("Calibrating int8 ...")
    quantized = quantize(detector, [(one.url, one.channel) for one in recordings])
    storage.write(folder.path(WORK, INT8), quantized)
    return quantized


def _wants_ray(pool: PoolSettings, sizes_bytes: Sequence[int]) -> bool:
    if pool.ray is not None:
        return pool.ray
    much = len(sizes_bytes) > LITTLE_RECORDINGS and sum(sizes_bytes) > LITTLE_BYTES
    return much or (pool.workers or 1) > 1 or bool(os.environ.get("RAY_ADDRESS"))


def _score_here(
    detector: Detector,
    recordings: list[Recording],
    saved: SavedScores,
    settings: PredictSettings,
    quantized: bytes,
) -> Iterator[tuple[str, str]]:
    gpus, threads = settings.gpus_per_worker, torch.get_num_threads()
    if gpus and not torch.cuda.is_available():
        raise UserError("cluster.gpus_per_worker asks for a GPU, and this machine has none.")
    worker = Worker(torch.device("cuda" if gpus != 0 and torch.cuda.is_available() else "cpu"))
    tune_process(settings.cluster.cpus_per_worker)
    try:
        scorer = Scorer(detector, worker, settings.precision, settings.compile, quantized)
        yield from scorer.save(recordings, saved)
    finally:
        torch.set_num_threads(threads)


def _notes(detector: Detector, scored: pd.DataFrame) -> Iterator[str]:
    high_hz, dated = detector.features.frames.high_hz, scored.dropna(subset="start_utc_s")
    in_order = dated.sort_values(["recorder", "start_utc_s"])
    ends_s = (in_order["start_utc_s"] + in_order["length_s"]).groupby(in_order["recorder"]).shift()
    causes = {
        f"lack the top of the model's band, which reaches {high_hz:g} Hz": scored["sample_rate"]
        < 2 * high_hz,
        "have no start time in their names, so they are in no table of presence. data.time_format reads "
        "other spellings": scored["start_utc_s"].isna(),
        "overlap the recording before them. If they are from another recorder, give it a folder or set "
        "data.site_pattern": ends_s - in_order["start_utc_s"] > in_order["length_s"] / 2,
    }
    for cause, holds in causes.items():
        if holds.any():
            yield f"{holds.sum():,} of the recordings, such as {scored.at[holds.idxmax(), 'file']}, {cause}."


def _summary(detector: Detector, published: Published, folder: PredictionFolder) -> str:
    hours = published.recordings["length_s"].sum() / 3600
    rows = [
        [name, f"{threshold:.3f}", f"{count:,}", f"{count / hours:,.2f}"]
        for (name, count), threshold in zip(published.detections.items(), detector.thresholds, strict=True)
    ]
    table = display.table_text(["class", "threshold", "detections", "an hour"], rows)
    return f"{table}\n\n{hours:,.2f} hours of audio. Detections: {folder.path(DETECTIONS)}"
