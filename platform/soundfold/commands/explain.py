"""`soundfold explain`: what models look at, and what their embeddings give away."""

import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
import torch

from soundfold import storage
from soundfold.commands import display
from soundfold.commands.finished import FinishedRun, require
from soundfold.commands.locating import REGISTRY, Model, address, lasting, open_detector
from soundfold.corpus.names import name_of
from soundfold.corpus.writing import to_csv
from soundfold.detect import embeddings as embedding
from soundfold.detect.bundle import Detector, load_detector
from soundfold.detect.examples import KINDS, Example, parse_window, side_by_side, top_examples
from soundfold.detect.pictures import embeddings_png, windows_png
from soundfold.errors import UserError
from soundfold.experiment.loading import is_run
from soundfold.features.gathering import Gatherer
from soundfold.features.timeline import ABSENT
from soundfold.results.folder import RunFolder

MOST_WINDOWS, MOST_MODELS, MOST_EMBEDDED = 50, 8, 100_000

Files = dict[str, bytes | str]


def explain(
    *sources: Model,
    out: str | os.PathLike[str] | None = None,
    windows: Sequence[str] = (),
    variants: Sequence[str] = (),
    class_name: str | None = None,
    block: str | None = None,
    top: int = 4,
    embeddings: int = 2000,
    trust: bool = False,
) -> list[str]:
    """Writes figures and tables into `out`, and gives their URLs. Each of `windows` is `FILE@START_S`.

    For a run, a window is explained by a model that was not trained on its block; without `windows`, those
    shown are the `top` hits, false alarms and misses, and so many `embeddings` are drawn from all blocks.
    For models, `windows` names audio files.
    """
    chosen = [parse_window(text) for text in windows]
    if not (0 <= top <= MOST_WINDOWS >= len(chosen) and max(len(sources), len(variants)) <= MOST_MODELS):
        raise UserError(f"A figure has room for {MOST_WINDOWS} windows and {MOST_MODELS} models or variants.")
    if embeddings and not embedding.FEWEST_WINDOWS <= embeddings <= MOST_EMBEDDED:
        raise UserError(f"--embeddings is 0, or from {embedding.FEWEST_WINDOWS} to {MOST_EMBEDDED:,}.")
    if len(sources) == 1 and not address(sources[0]).startswith(REGISTRY) and is_run(sources[0]):
        folder = RunFolder.open(sources[0])
        finished = FinishedRun.of(folder, variants, block)
        classes = finished.corpus.classes
        run = _Explained(finished, require(class_name or classes[0], classes, "The run has no class"), trust)
        url = lasting(out or folder.path("explain"))
        files = run.pictures(chosen, top) | (run.embeddings(embeddings) if embeddings and not chosen else {})
    elif chosen and out and sources and not (variants or block):
        url, files = lasting(out), _models(sources, chosen, class_name, trust)
    else:
        raise UserError(
            "Give one run folder; or models, with --window FILE@START_S and --out, and no --variant or --block."
        )
    for name, data in files.items():
        storage.write(storage.join(url, name), data)
    display.console().print(f"Wrote {', '.join(files) or 'nothing'} in {url}")
    return [storage.join(url, name) for name in files]


def _models(
    sources: Sequence[Model], chosen: list[tuple[str, float]], class_name: str | None, trust: bool
) -> Files:
    names = [name_of(address(source)) for source in sources]
    if len(set(names)) < len(names):
        names = [f"{at}: {name}" for at, name in enumerate(names, 1)]
    models = {name: open_detector(source, trust=trust) for name, source in zip(names, sources, strict=True)}
    class_name = class_name or next(iter(models.values())).classes[0]
    for name, detector in models.items():
        require(class_name, detector.classes, f"{name} has no class")
    rows = []
    for file, start_s in chosen:
        if not storage.exists(url := storage.absolute(file)):
            raise UserError(f"There is no file {url}.")
        rows.append((f"{file} at {start_s:g} s", side_by_side(models, url, 0, start_s, class_name)))
    return {"windows.png": windows_png(class_name, rows)}


@dataclass(frozen=True)
class _Explained:
    run: FinishedRun
    class_name: str
    trust: bool

    def pictures(self, chosen: list[tuple[str, float]], top: int) -> Files:
        (variant, trials), *_ = self.run.trials.items()
        recordings, load = (
            self.run.corpus.recordings.set_index("file"),
            cache(partial(load_detector, trust=self.trust)),
        )
        named = [Example(file, start_s, self._test_block(file)) for file, start_s in chosen]
        groups = {"windows": named} if named else top_examples(trials, variant, self.class_name, top)
        files: Files = {}
        for kind, examples in groups.items():
            rows = []
            for one in examples:
                url, channel = recordings.loc[self._known(one.file), ["url", "channel"]]
                models = {name: load(folders[one.block]) for name, folders in self.run.trials.items()}
                caption = f"{one.file} at {one.start_s:g} s, by models that held out {one.block}"
                rows.append((caption, side_by_side(models, url, int(channel), one.start_s, self.class_name)))
            title = f"{self.class_name}: {kind.replace('-', ' ')}" + f" of {variant}" * (kind in KINDS)
            if rows:
                files[f"{kind}.png"] = windows_png(title, rows)
            elif top:
                display.say(f"There are no {kind.replace('-', ' ')} to show.")
        return files

    def embeddings(self, n_windows: int) -> Files:
        """Two models' embeddings share no axes, so each variant's come from one model: its first test block's."""
        display.say(
            f"Embedding up to {n_windows:,} windows for each variant. The projections take a minute or so."
        )
        files: Files = {}
        tables, probes, rows = [], [], []
        for variant, folders in self.run.trials.items():
            (held_out, folder), *_ = folders.items()
            table, vectors = self._embedded(
                variant, load_detector(folder, trust=self.trust), held_out, n_windows
            )
            # Windows without calls, or else blocks could be told apart by how many calls they have.
            quiet = (table["label"] == ABSENT).to_numpy()
            accuracy, chance = embedding.block_accuracy(
                vectors[quiet], pd.factorize(table["block"])[0][quiet]
            )
            probes.append([variant, held_out, int(quiet.sum()), accuracy, chance])
            rows.append([variant, held_out, f"{accuracy:.2f}", f"{chance:.2f}"])
            told = f"\nWindows without a call give their block away with accuracy {accuracy:.2f} (chance {chance:.2f})"
            title = f"{variant}, with {held_out} held out" + ("" if np.isnan(accuracy) else told)
            stem = re.sub(r"[^\w.=,+-]+", "-", variant)
            files[f"embeddings-{stem}.png"] = embeddings_png(title, table)
            tables.append(table.assign(embedding=list(vectors)))
        pd.concat(tables).to_parquet(data := io.BytesIO(), index=False)
        columns = ["variant", "test_block", "windows", "block_accuracy", "chance"]
        display.console().print(
            display.table_text(["variant", "held out", "block accuracy", "chance"], rows, 2)
        )
        if "umap_1" not in tables[0]:
            display.say("UMAP is left out. It comes with: pip install umap-learn")
        return files | {
            "embeddings.parquet": data.getvalue(),
            "shortcuts.csv": to_csv(pd.DataFrame(probes, columns=columns)),
        }

    def _embedded(
        self, variant: str, detector: Detector, held_out: str, n_windows: int
    ) -> tuple[pd.DataFrame, embedding.Vectors]:
        stored, seed = self.run.stored(variant, detector), self.run.folder.experiment.seed
        windows, recordings, class_id = (
            stored.windows,
            self.run.corpus.recordings,
            detector.classes.index(self.class_name),
        )
        block, labels = pd.factorize(recordings["block"])[0][windows.recording], windows.labels[:, class_id]
        rows = embedding.balanced_sample(block, labels, n_windows, seed)
        if len(rows) < embedding.FEWEST_WINDOWS:
            raise UserError(
                f"Only {len(rows)} windows have a known label, too few to project. Add --embeddings 0."
            )
        vectors, scores = embedding.embed(detector, Gatherer(stored, rows, torch.device("cpu")), rows)
        own, (start_s, end_s) = recordings.iloc[windows.recording[rows]], windows.span_s(rows)
        columns = {
            "variant": variant,
            "block": own["block"].to_numpy(),
            "held_out": own["block"]
            .isin(self.run.folder.manifest.corpus.held_out[held_out].blocks)
            .to_numpy(),
            "file": own["file"].to_numpy(),
            "start_s": start_s,
            "end_s": end_s,
            "class": self.class_name,
            "label": labels[rows],
            "score": scores[:, class_id],
        }
        for method, points in embedding.projections(vectors, seed).items():
            columns |= {f"{method}_1": points[:, 0], f"{method}_2": points[:, 1]}
        return pd.DataFrame(columns), vectors

    def _known(self, file: str) -> str:
        return require(file, self.run.corpus.recordings["file"].tolist(), "The corpus has no recording")

    def _test_block(self, file: str) -> str:
        """The one that holds this recording, if that is among those asked for, or else the first."""
        block = self.run.corpus.recordings.set_index("file").at[self._known(file), "block"]
        held_out, tested = (
            self.run.folder.manifest.corpus.held_out,
            list(next(iter(self.run.trials.values()))),
        )
        return next((name for name in tested if block in held_out[name].blocks), tested[0])
