"""From a variant's settings to the recipe that workers train by, with a digest of all that it decides."""

from dataclasses import asdict

from soundfold import plugins, storage
from soundfold.experiment.settings import Experiment
from soundfold.features.settings import Features
from soundfold.hashing import digest
from soundfold.losses.building import Objective
from soundfold.models import pretrained
from soundfold.models.building import Architecture, Size, measure
from soundfold.plugins import Plugin, PluginSettings
from soundfold.settings import Settings
from soundfold.training.files import WEIGHTS
from soundfold.training.trial import METHOD, Recipe


class Recipes:
    """Reads each user's source, and fetches each set of weights, once: an edit during a run changes nothing."""

    def __init__(self, classes: tuple[str, ...], store: str | None = None) -> None:
        """Without a store, recipes have no pretrained weights: enough to measure them."""
        self._classes, self._store = classes, store
        self._plugins: dict[str, Plugin] = {}
        self._sizes: dict[str, Size] = {}
        self._starts: dict[str, str | None] = {}

    def recipe(self, settings: Experiment, features: Features) -> Recipe:
        architecture = Architecture(
            settings.model, features.shape, len(self._classes), self._plugin(settings.model)
        )
        start = self._start(settings.train.start, architecture) if self._store else None
        return Recipe(
            architecture, Objective(settings.loss, self._plugin(settings.loss)), settings.train, start
        )

    def size(self, settings: Experiment, features: Features) -> Size:
        key = digest(self._identity(settings.model), features.shape)
        if key not in self._sizes:
            self._sizes[key] = measure(self.recipe(settings, features).architecture)
        return self._sizes[key]

    def digest(self, settings: Experiment, features: Features) -> str:
        """Settings at their defaults stay out, so that a setting added by a later release retrains nothing.

        Changing a default therefore means raising `METHOD`.
        """
        parts = [
            self._identity(part) for part in (settings.labels, settings.model, settings.loss, settings.train)
        ]
        for table in ("possible", "listed", "context"):  # What they say is in each trial's supervision.
            parts[0].pop(table, None)
        for part, key in ((parts[1], "darknet"), (parts[-1], "start")):
            if key in part and (start := self.recipe(settings, features).start):
                part[key] = start.rpartition("/")[2]  # It is named by its contents.
        return digest(METHOD, settings.task, self._classes, asdict(features), *parts)

    def _start(self, folder: str | None, architecture: Architecture) -> str | None:
        """The weights of the model in `folder`, or else any published ones that the settings ask for."""
        key = digest(folder, self._identity(architecture.settings), architecture.shape)
        if key not in self._starts:
            copies = storage.join(str(self._store), "pretrained")
            self._starts[key] = (
                pretrained.adopt(storage.join(folder, WEIGHTS), architecture.build(), copies)
                if folder
                else pretrained.fetch(architecture, copies)
            )
        return self._starts[key]

    def _identity(self, settings: Settings) -> dict[str, object]:
        values = settings.model_dump(mode="json", exclude_defaults=True)
        plugin = self._plugin(settings)
        return values | {"name": plugin.fingerprint if plugin else getattr(settings, "name", None)}

    def _plugin(self, settings: Settings) -> Plugin | None:
        if not isinstance(settings, PluginSettings):
            return None
        if settings.name not in self._plugins:
            self._plugins[settings.name] = plugins.find(settings.name)
        return self._plugins[settings.name]
