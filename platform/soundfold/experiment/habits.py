"""How the default model trains wherever the settings leave it open. Other models get none of this."""

from soundfold.corpus.l48 import ImageCorpus
from soundfold.corpus.records import Corpus
from soundfold.errors import UserError
from soundfold.experiment.settings import Experiment
from soundfold.losses.settings import BceSettings
from soundfold.models.settings import TracerSettings

ALWAYS = {"pitch": 0.1, "fewest_steps": 32}
WITH_AUDIO = {"mix_noise": 0.5}
WITH_FULL_LABELS = {"mixup": 0.25, "hard_negatives": 0.25}
"""Under weak labels the hardest negatives are unmarked calls, and some losses keep a state for each window."""


def with_habits(experiment: Experiment, corpus: Corpus) -> Experiment:
    train, labels, is_audio = experiment.train, experiment.labels, not isinstance(corpus, ImageCorpus)
    if not is_audio and (train.mix_noise or train.mixup):
        raise UserError("L48's images hold no decibels to add up. Leave out train.mix_noise and train.mixup.")
    if not isinstance(experiment.model, TracerSettings):
        return experiment
    is_full = (
        is_audio and labels.regime == "full" and labels.timed and isinstance(experiment.loss, BceSettings)
    )
    habits = ALWAYS | (WITH_AUDIO if is_audio else {}) | (WITH_FULL_LABELS if is_full else {})
    update = {key: value for key, value in habits.items() if getattr(train, key) is None}
    return experiment.model_copy(update={"train": train.model_copy(update=update)})
