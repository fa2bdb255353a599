"""A detector, and the folder that it is kept in. `docs/detecting.md` describes the files."""

import json
import os
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from soundfold import plugins, storage
from soundfold.errors import UserError
from soundfold.features.deriving import derive
from soundfold.features.settings import Features, FeatureSettings
from soundfold.hashing import digest
from soundfold.models.building import Architecture
from soundfold.models.events import read_events
from soundfold.models.output import Output
from soundfold.models.settings import AnyModel, kind_of
from soundfold.models.suppression import suppress
from soundfold.plugins import Plugin, PluginSettings
from soundfold.results.scorebook import RESULT
from soundfold.scoring.settings import ScoringSettings
from soundfold.scoring.tasks import TASKS, Task
from soundfold.settings import Settings
from soundfold.training.files import WEIGHTS, Tensors, TrialFiles
from soundfold.training.hardware import Worker
from soundfold.training.settings import Precision

FORMAT = 1
DESCRIPTION, CARD, SOURCE = "detector.json", "README.md", "source"


@dataclass(frozen=True, eq=False)
class Detector:
    """One model or an ensemble, with all that it takes to go from audio to detections."""

    features: Features
    classes: tuple[str, ...]
    thresholds: tuple[float, ...]
    architecture: Architecture
    members: tuple[Tensors, ...]
    """The weights of each model."""
    precision: Precision
    """What it was trained and validated in."""
    scoring: ScoringSettings

    @cached_property
    def id(self) -> str:
        """A digest of all that decides its scores, which its thresholds do not."""
        plugin, model = self.architecture.plugin, self.architecture.settings.model_dump(mode="json")
        weights = (value.float().numpy() for member in self.members for _, value in sorted(member.items()))
        return digest(asdict(self.features), self.classes, model, plugin and plugin.fingerprint, *weights)

    @property
    def task(self) -> Task:
        return TASKS[kind_of(self.architecture.settings)](self.scoring)

    def precision_on(self, worker: Worker) -> Precision:
        """Another than the one that set the thresholds moves scores a little, and an emulated one is slow."""
        return self.precision if self.precision == worker.hardware().precision else "float32"

    def build(self) -> "Ensemble":
        """The members as one float32 module on the CPU, ready to score."""
        models = [self.architecture.build() for _ in self.members]
        for model, weights in zip(models, self.members, strict=True):
            try:
                model.load_state_dict(weights)
            except RuntimeError as error:
                raise UserError(f"The model's weights do not fit its settings or source: {error}") from None
        return Ensemble(models).eval().requires_grad_(False)


class Ensemble(nn.Module):
    """Gives its members' logits, embeddings and frames side by side, and all their maps."""

    def __init__(self, members: list[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, inputs: Tensor) -> Output:
        outputs: list[Output] = [member(inputs) for member in self.members]
        logits, embeddings, maps, candidates, frames = zip(*outputs, strict=True)
        together = None
        if candidates[0] is not None:
            boxes, own = (
                torch.stack([getattr(one, name) for one in candidates], 1) for name in ("boxes", "logits")
            )
            together = candidates[0]._replace(boxes=boxes, logits=own)
        by_frame = None if frames[0] is None else torch.cat(frames, 1)
        return Output(torch.cat(logits, 1), torch.cat(embeddings, 1), sum(maps, ()), together, by_frame)

    def findings(self, output: Output) -> Tensor:
        """The scores that the detector's task reads."""
        if output.frames is not None:
            return read_events(output, len(self.members))
        return self.scores(output.logits) if output.candidates is None else suppress(output.candidates)

    def scores(self, logits: Tensor) -> Tensor:
        """The members' mean score, of shape (windows, classes), or from frames (windows, classes, frames)."""
        return torch.unflatten(logits.sigmoid(), 1, (len(self.members), -1)).mean(1)


class _Source(Settings):
    """A `Plugin`, whose files lie in the bundle as they are, for people to read."""

    module: str
    attribute: str
    shipped: bool
    files: tuple[str, ...]


class _Description(Settings):
    format: int = FORMAT
    classes: tuple[str, ...]
    thresholds: tuple[float, ...]
    features: FeatureSettings
    model: AnyModel
    precision: Precision
    scoring: ScoringSettings
    members: tuple[str, ...] = (WEIGHTS,)
    source: _Source | None = None
    card: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)


def load_detector(url: str | os.PathLike[str], *, trust: bool = False) -> Detector:
    """Reads a bundle or a trial's folder. A model that is somebody's own code needs `trust`, as it runs that code."""
    folder = TrialFiles(storage.absolute(url))
    described = _describe(folder)
    members = [folder.tensors(name) for name in described.members]
    if None in members:
        raise UserError(f"{folder.path(described.members[members.index(None)])} is missing or damaged.")
    plugin = None
    if isinstance(described.model, PluginSettings):
        if not trust:
            where = folder.path(SOURCE) if described.source and described.source.shipped else "that module"
            raise UserError(
                f"{folder.url} uses a model of somebody's own, {described.model.name}, and loading it runs "
                f"the Python code in {where}. If you trust that code, add --trust."
            )
        plugin = _plugin(folder, described.source) if described.source else plugins.find(described.model.name)
    features = derive(described.features, None)
    return Detector(
        features,
        described.classes,
        described.thresholds,
        Architecture(described.model, features.shape, len(described.classes), plugin),
        tuple(filter(None, members)),
        described.precision,
        described.scoring,
    )


def save_detector(detector: Detector, url: str, card: dict[str, Any], card_text: str) -> None:
    """Until the last write the folder is marked as unfinished, so old and new files never load as one."""
    folder, plugin = TrialFiles(url), detector.architecture.plugin
    folder.save_record(DESCRIPTION, {})
    for name in storage.names(url):
        if name == SOURCE or (name.startswith("weights") and name.endswith(".safetensors")):
            storage.remove(folder.path(name))
    n_members = len(detector.members)
    names = [WEIGHTS] if n_members == 1 else [f"weights-{at + 1}.safetensors" for at in range(n_members)]
    for name, weights in zip(names, detector.members, strict=True):
        folder.save_tensors(name, weights)
    source = None
    if plugin:
        files = dict(plugin.files if plugin.shipped else ())
        for name, code in files.items():
            storage.write(storage.join(url, SOURCE, name), code)
        source = _Source(
            module=plugin.module, attribute=plugin.attribute, shipped=plugin.shipped, files=tuple(files)
        )
    storage.write(folder.path(CARD), card_text)
    described = _Description(
        classes=detector.classes,
        thresholds=detector.thresholds,
        features=detector.features.as_settings(),
        model=detector.architecture.settings,
        precision=detector.precision,
        scoring=detector.scoring,
        members=tuple(names),
        source=source,
        card=card,
    )
    storage.write(folder.path(DESCRIPTION), described.model_dump_json(indent=1))


def _describe(folder: TrialFiles) -> _Description:
    try:
        if (data := storage.read(folder.path(DESCRIPTION))) is not None:
            values = json.loads(data)
            if values["format"] > FORMAT:
                raise UserError(f"{folder.url} was written by a newer soundfold. Upgrade to load it.")
        elif (result := folder.record(RESULT)) is not None:
            settings = result["settings"]
            values = {key: result[key] for key in ("classes", "thresholds")}
            values |= {key: settings[key] for key in ("features", "model", "scoring")}
            values["precision"] = settings["train"]["precision"]
        else:
            raise UserError(
                f"{folder.url} is no model: it has neither {DESCRIPTION} nor {RESULT}. Give a folder that "
                "`soundfold train` wrote, or a trial's folder such as RUN/trials/<id>."
            )
        described = _Description.model_validate(values)
    except NotADirectoryError:
        raise UserError(f"{folder.url} is a file. Give the model's folder.") from None
    except (ValueError, KeyError, TypeError) as error:
        detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else repr(error)
        raise UserError(f"The model in {folder.url} is unfinished or damaged ({detail}).") from None
    if len(described.thresholds) != len(described.classes) or not described.members:
        raise UserError(f"{folder.path(DESCRIPTION)} needs a threshold for each class, and a member.")
    return described


def _plugin(folder: TrialFiles, source: _Source) -> Plugin:
    files = []
    for name in source.files:
        if (code := storage.read(storage.join(folder.url, SOURCE, name))) is None:
            raise UserError(f"{storage.join(folder.url, SOURCE, name)} is missing.")
        files.append((name, code))
    return Plugin(source.module, source.attribute, tuple(files), source.shipped)
