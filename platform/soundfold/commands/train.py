"""`soundfold train`: one detector from all blocks."""

import os
from dataclasses import replace
from typing import Any

import pandas as pd

from soundfold import storage
from soundfold.commands import display
from soundfold.commands.driving import driving
from soundfold.commands.locating import own_folder
from soundfold.commands.preparing import Prepared, prepare
from soundfold.commands.sweeping import Sweep
from soundfold.detect.bundle import CARD, DESCRIPTION, Detector, save_detector
from soundfold.detect.calibration import Aim, Validation, calibrate
from soundfold.detect.card import card_text, held_out_scores, records
from soundfold.errors import TrialsFailed, UserError, suggestion
from soundfold.experiment.loading import Source, is_run, load
from soundfold.experiment.merging import overridden
from soundfold.experiment.settings import Experiment
from soundfold.experiment.trials import Planned
from soundfold.experiment.variants import expand
from soundfold.results.folder import RunFolder
from soundfold.results.manifest import WHERE_IT_RUNS, Manifest, describe
from soundfold.tracking.database import Database
from soundfold.training import files

FINAL = "final"
"""The folder, within a run's, of the trials that train on every block."""


def train(
    experiment: Source = None,
    *overrides: str,
    out: str | os.PathLike[str],
    variant: str | None = None,
    ensemble: bool = False,
    recall: float | None = None,
    fp_per_hour: float | None = None,
    register: str | None = None,
    work: str | os.PathLike[str] | None = None,
) -> Detector:
    """Trains one inner fold of all the blocks, or each for an `ensemble`, and saves the bundle in `out`.

    `experiment` may be a finished run, whose chosen variant is the default and whose scores go on the card.
    Frames and trials stay in that run's folder, in `work`, or else where `soundfold run` would keep them, so
    training resumes and a new threshold trains nothing. `register` names the model in MLflow's registry.
    """
    aim, settings, url = Aim(recall, fp_per_hour), load(experiment, overrides), own_folder(out, DESCRIPTION)
    home = RunFolder.choose(settings, experiment, work)
    run = RunFolder.open(str(experiment)) if is_run(experiment) else home
    name, choice = _variant(settings, run, variant)
    final = _final(settings, name, home.store(settings))
    folder = RunFolder(home.path(FINAL))
    with driving(folder, final.cluster) as cluster:
        prepared = prepare(final, folder, cluster)
        with storage.patient(final.cluster.storage_wait_s):
            sweep = Sweep(prepared, folder, cluster, None)
            members = sweep.train_only(None if ensemble else 1)
    if sweep.failures or not members:
        reason = sweep.failures[0][1].strip().splitlines()[-1] if sweep.failures else "no candidate trained."
        raise TrialsFailed(f"Training failed, and no model was saved: {reason}")

    first, classes = members[0], prepared.study.corpus.classes
    rule, recipe = first.settings.train.threshold, first.trial.recipe
    validation = pd.DataFrame(calibrate(list(map(_validation, members)), aim, rule)).assign(
        **{"class": classes}
    )
    assert recipe.train.precision != "auto"
    detector = Detector(
        first.stored.windows.features,
        classes,
        tuple(validation["threshold"]),
        recipe.architecture,
        tuple(member.trial.files.tensors(files.WEIGHTS) or {} for member in members),
        recipe.train.precision,
        first.settings.scoring,
    )
    manifest = _as_a_run(prepared, settings)
    card = {
        "name": settings.name,
        "variant": name,
        "code_version": manifest.code_version,
        "data_fingerprint": manifest.data_fingerprint,
        "settings": first.settings.model_dump(mode="json", exclude={"sweep", *WHERE_IT_RUNS}),
        **manifest.corpus.model_dump(include={"blocks", "synthetic"}),
        "threshold_rule": aim.text(rule),
        "validation": records(validation),
        **_held_out(run, manifest, settings, name, choice, ensemble=len(members) > 1),
    }
    save_detector(detector, url, card, card_text(detector, card))
    display.console().print(f"{_summary(validation)}\n\nModel: {url}\nCard:  {storage.join(url, CARD)}")
    if register:
        _register(url, register, settings, run, card)
    return detector


def _variant(settings: Experiment, run: RunFolder, asked: str | None) -> tuple[str, float | None]:
    """The variant's name and, if the run chose it among several, the held-out AP of choosing in that way."""
    names = [variant.name for variant in expand(settings)]
    if asked is not None and asked not in names:
        raise UserError(f"There is no variant {asked!r}. {suggestion(asked, names)}")
    if len(names) == 1:
        return names[0], None
    choice = run.table("choice")
    chosen, ap = choice.iloc[-1][["variant", "ap"]] if len(choice) else (None, None)
    if asked is not None:
        return asked, ap if asked == chosen else None
    if chosen in names:
        display.say(f"Variant: {chosen}, which validation chose in {run.url}.")
        return chosen, ap
    name = settings.sweep.reference or names[0]
    display.say(
        f"Variant: {name}. No finished run has chosen among the {len(names)}; --variant names another."
    )
    return name, None


def _final(settings: Experiment, name: str, store: str) -> Experiment:
    """The settings of that variant alone, with any search of its, and with no block held out."""
    variant = next(variant for variant in expand(settings) if variant.name == name)
    sweep = {"variants": {}, "grid": {}, "search": variant.search, "reference": None}
    alone = variant.settings.model_copy(
        update={"sweep": settings.sweep.model_copy(update=sweep), "store": store}
    )
    folds = {"scheme": "all", "test": None, "outer": None, "val": None, "random": False}
    return overridden(alone, {"folds": folds, "scoring.timing_block": None}, settings.name)


def _validation(member: Planned) -> Validation:
    windows, rows, scores = (
        member.stored.windows,
        member.fold.val,
        member.trial.files.scores(files.VAL_SCORES),
    )
    assert scores is not None
    return Validation(member.settings.scorer.curves(windows, rows, scores), windows.reviewed_hours(rows))


def _as_a_run(prepared: Prepared, settings: Experiment) -> Manifest:
    """The manifest that cross-validating just what was trained would have, to set beside a run's."""
    study, (variant,) = prepared.study, prepared.study.variants
    scoring = variant.settings.scoring.model_copy(update={"timing_block": settings.scoring.timing_block})
    study = replace(
        study,
        experiment=study.experiment.model_copy(update={"folds": settings.folds, "sweep": settings.sweep}),
        variants=[replace(variant, settings=variant.settings.model_copy(update={"scoring": scoring}))],
    )
    return describe(study, prepared.recipes, prepared.stored, prepared.notes)


def _held_out(
    run: RunFolder,
    trained: Manifest,
    settings: Experiment,
    name: str,
    choice: float | None,
    *,
    ensemble: bool,
) -> dict[str, Any]:
    """A run's scores go on the card only if they are of the very settings and corpus that were trained."""
    scores = held_out_scores(run, name, ensemble=ensemble)
    if not scores:
        note = "No finished run has scored this. `soundfold run`, then `soundfold train RUN`, would fill this in."
    elif trained.variants[0].key not in (
        variant.key for variant in run.manifest.variants if variant.name == name
    ):
        scores, note = (
            [],
            "The run's scores are left out: this model's settings are not those that it scored.",
        )
    elif trained.corpus.blocks != run.manifest.corpus.blocks:
        scores, note = [], "The run's scores are left out: the corpus has changed since."
    else:
        note = (
            "These are means over cross-validation's models of the same settings, each tested on a block that it "
            f"had not heard, at thresholds that follow train.threshold={settings.train.threshold}."
        )
        if choice is not None and pd.notna(choice):
            note += (
                " This variant was the best of several, which flatters them. Choosing in that way earned a macro "
                f"AP of {choice:.3f} on blocks that had no say."
            )
    if not scores:
        display.say(f"Note: the card has no held-out scores. {note}")
    return {"held_out": scores, "held_out_note": note}


def _summary(validation: pd.DataFrame) -> str:
    columns = {"threshold": "threshold", "ap": "AP", "recall": "recall", "precision": "precision"}
    columns["fp_per_hour"] = "false alarms an hour"
    rows = [
        [row["class"], *("-" if pd.isna(row[key]) else f"{row[key]:.3f}" for key in columns)]
        for row in validation.to_dict("records")
    ]
    return f"On validation audio from the training blocks\n{display.table_text(['class', *columns.values()], rows)}"


def _register(url: str, name: str, settings: Experiment, run: RunFolder, card: dict[str, Any]) -> None:
    from soundfold.tracking.registry import register

    uri = settings.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not (uri or storage.is_local(run.url)):
        raise UserError(f"The model is saved in {url}. To register it, name an MLflow with tracking.uri=...")
    uri = uri or Database.of(run).uri
    macro = pd.DataFrame(card["held_out"], columns=["level", "metric", "scope", "mean"]).query(
        "scope == 'macro'"
    )
    metrics = {
        f"{level}_{metric}": own["mean"].mean() for (level, metric), own in macro.groupby(["level", "metric"])
    }
    address = register(url, name, uri, settings.tracking.experiment, metrics)
    display.console().print(f"Registered as {address} in {storage.redacted(uri)}")
