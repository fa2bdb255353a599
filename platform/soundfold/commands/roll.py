"""Which of a wave's trials the run folder holds already, and which have to be run."""

from collections.abc import Callable

from soundfold import storage
from soundfold.experiment.trials import Planned

Twins = list[Planned]
"""The places that one trial fills: more than one where variants have the same settings."""


class Roll:
    def __init__(
        self, folder: str, collect: Callable[[Twins], bool], follow: Callable[[set[str]], list[Planned]]
    ) -> None:
        """`collect` takes a trial's results if they are there. `follow` gives the trials that were waiting
        for those whose folders it is told.
        """
        self._folder, self._collect, self._follow = folder, collect, follow
        self._twins: dict[str, Twins] = {}
        self.ended: set[str] = set()
        """The folders of the trials that are done or have failed."""

    def __len__(self) -> int:
        return len(self._twins)

    def twins(self, planned: Planned) -> Twins:
        return self._twins[planned.trial.files.url]

    def collect(self, twins: Twins) -> bool:
        return storage.patiently(self._folder, lambda: self._collect(twins))

    def admit(self, wave: list[Planned]) -> list[Planned]:
        """One of each trial that has to be run, of these and of all that follow from those that are done."""
        missing = []
        while wave:
            new = []
            for planned in wave:
                if (url := planned.trial.files.url) not in self._twins:
                    new.append(self._twins.setdefault(url, []))
                self._twins[url].append(planned)
            for twins, done in zip(new, storage.each(self._folder, self.collect, new), strict=True):
                if done:
                    self.ended.add(twins[0].trial.files.url)
                else:
                    missing.append(twins[0])
            wave = self._follow(self.ended)
        return missing

    def end(self, planned: Planned) -> list[Planned]:
        """What has to be run now that this trial has ended."""
        self.ended.add(planned.trial.files.url)
        return self.admit(self._follow(self.ended))
