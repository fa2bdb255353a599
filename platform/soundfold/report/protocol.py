"""A run's protocol in words: a paragraph for a methods section, and the points where it is weak."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from soundfold.report.findings import Findings
from soundfold.report.parts import counted, listed
from soundfold.scoring.settings import ScoringSettings
from soundfold.scoring.tasks import EVENT_IOU
from soundfold.training.settings import TrainSettings

Settings = Mapping[str, Any]
"""A variant's settings, as the manifest holds them."""

FEW_CALLS = 20

_NORMALIZED = {
    "floor": "each bin was measured against its median over about {floor_s:g} s and clipped to 0-30 dB",
    "pcen": "each bin was measured against its running mean (PCEN), which began at its median over about {floor_s:g} s",
    "bins": "each bin was standardised within its window and clipped to 0-6 deviations",
    "minmax": "each window was scaled from its minimum to its maximum",
}
_SCHEDULES = {
    "cosine": "warmed up over the first tenth and decayed along a cosine",
    "one-cycle": "raised over the first 30% and decayed along a cosine",
    "halving": "halved every 5 epochs",
    "constant": "held constant",
}
_OPTIONS = {
    "hard_negatives": "Of those without a call, {hard_negatives:.0%} were the model's highest-scoring.",
    "average": "Validation used a moving average of each epoch's weights, with a decay of {average:g}.",
    "recalibrate": "Batch norm's statistics were estimated afresh before each validation.",
    "patience": "Training ended once {patience} epochs had not improved on the best.",
}
_CHECKPOINTS = {
    "ap": "the epoch with the best validation AP",
    "accuracy": "the epoch with the best validation accuracy",
    "loss": "the epoch with the lowest validation loss",
    "last": "the last epoch",
}
_OPTIMIZERS = {"adam": "Adam", "sgd": "SGD (momentum 0.9)", "rmsprop": "RMSProp"}
_RULES = {
    "boxes": "In order of score, each took its class's free annotation of highest IoU, if at least {}",
    "time": "In order of score, each took its class's free annotation of highest IoU in time, if at least {}",
    "biodcase": "As in BioDCASE, each took its class's free annotation of highest IoU in time, if above {}",
}
_PARTIAL = {"unknown": "were left out", "present": "counted as positive", "absent": "counted as negative"}
_INNER = {
    "recordings": "stratified over recordings, or over stretches of them where few held calls, so that training "
    "and validation shared no audio",
    "blocks": "of whole blocks",
    "windows": "stratified over windows",
}


def methods(run: Findings) -> str:
    """Describes the reference variant in full, and the others by how they differ from it."""
    settings = run.variants[run.manifest.reference].settings
    sentences = [_data(run), _folds(run), *_training(run, settings), _scores(run), *_comparison(run)]
    version = f"The run was made with soundfold {run.manifest.code_version}, seed {run.experiment.seed}."
    return " ".join([*sentences, version])


def weak_points(run: Findings) -> list[str]:
    """Whatever makes the scores claim less than they seem to."""
    return [point for check in WEAK_POINTS if (point := check(run))]


def flattened(settings: Settings, prefix: str = "") -> dict[str, Any]:
    """
    >>> flattened({"train": {"lr": 0.1}, "seed": 0})
    {'train.lr': 0.1, 'seed': 0}
    """
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        )
    return flat


def changes(run: Findings, variant: str) -> str:
    """How a variant's settings differ from the reference's. Empty if they do not."""
    own, base = (flattened(run.variants[name].settings) for name in (variant, run.manifest.reference))
    return ", ".join(f"{key} = {_value(value)}" for key, value in own.items() if base.get(key, ...) != value)


def _value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _data(run: Findings) -> str:
    corpus, classes = run.manifest.corpus, run.manifest.classes
    sites = {site for block in corpus.blocks for site in block.sites}
    return (
        f"The {'synthetic ' if corpus.synthetic else ''}corpus held "
        f"{sum(block.hours for block in corpus.blocks):,.1f} hours in "
        f"{counted(sum(block.recordings for block in corpus.blocks), 'recording')} from {counted(len(sites), 'site')}, "
        f"with {counted(sum(sum(block.calls) for block in corpus.blocks), 'annotated call')} of "
        f"{counted(len(classes), 'class', 'classes')} ({listed(classes)})."
    )


def _folds(run: Findings) -> str:
    experiment, manifest = run.experiment, run.manifest
    folds, repeats, tested = experiment.folds, experiment.sweep.repeats, list(manifest.sites)
    n_blocks = len(manifest.corpus.blocks)
    how = _INNER.get(folds.inner_by, _INNER["recordings"])
    if folds.inner_by == "auto" and experiment.sweep.search:
        how = f"of whole blocks where three or more were left, and otherwise {how}"
    again = f", and each was trained {repeats} times with different seeds" if repeats > 1 else ""
    if folds.scheme == "fixed":
        given = f"the blocks {listed(folds.val)}" if isinstance(folds.val, list) else None
        share = (
            f"a share of {folds.val} of the rest"
            if folds.val
            else "the data's own split, or a fifth of the rest,"
        )
        return (
            f"One fixed split tested on {listed(tested)} and validated on {given or share}{again}".rstrip(",")
            + "."
        )
    inner = sorted({count // repeats for count in run.variants[manifest.reference].trials.values()})
    held = "groups of blocks" if folds.outer else f"of its {n_blocks} blocks ({listed(tested)})"
    return (
        f"In nested cross-validation, {len(tested)} {held} were held out in turn for testing. The remaining "
        f"audio was split into {' or '.join(map(str, inner))} inner folds {how}. Each inner fold validated one "
        f"model, which was trained on the others and tested on the held-out block{again}."
    )


def _training(run: Findings, settings: Settings) -> list[str]:
    features, train = settings["features"], TrainSettings().model_dump() | settings["train"]
    scale = f"{features['n_mels']} mel bins" if features["n_mels"] else "linear bins"
    tail = "; audio after a file's last whole window was dropped" if features["tail"] == "drop" else ""
    moves = (
        ("shifted by up to half a hop", train["shift"]),
        ("reversed in time at random", train["flip"]),
        (f"masked over up to {train['mask']:.0%} of their bins", train["mask"]),
        (f"stretched in frequency by up to {train['pitch'] or 0:.0%}", train["pitch"]),
        (f"mixed with a call-free window {train['mix_noise'] or 0:.0%} of the time", train["mix_noise"]),
        (f"mixed with any window and its labels {train['mixup'] or 0:.0%} of the time", train["mixup"]),
    )
    augmented = [words for words, used in moves if used]
    threshold, regime = train["threshold"], settings["labels"]["regime"]
    return [
        f"Audio at {features['sample_rate']:,} Hz became log-power spectrograms (Hann window of {features['n_fft']} "
        f"samples, hop {features['stft_hop']}, {scale} over {features['low_hz']:g}-{features['high_hz']:g} Hz), cut "
        f"into windows of {features['window_s']:g} s every {features['hop_s']:g} s{tail}.",
        f"For normalisation, {_NORMALIZED.get(features['normalize'], '{normalize} was used').format(**features)}.",
        _targets(settings),
        *([] if regime == "full" else [f"Training labels were reduced to the regime {regime}."]),
        f"The model, {_named(settings['model'])}, was trained with the loss {_named(settings['loss'])} for "
        f"{counted(train['epochs'], 'epoch')} in batches of {train['batch_size'] or 'up to 64'} and in "
        f"{train['precision']}, by {_OPTIMIZERS[train['optimizer']]} with decoupled weight decay "
        f"{train['weight_decay']:g} and a learning rate of "
        f"{train['lr']:g}, {_SCHEDULES[train['schedule']]}.",
        f"Each epoch drew {train['negatives']:.0%} of the windows without a call anew"
        + (f", and windows were {listed(augmented, len(moves))}." if augmented else "."),
        *(words.format(**train) for key, words in _OPTIONS.items() if train[key]),
        f"We kept {_CHECKPOINTS[train['checkpoint']]}, and "
        + (
            "the threshold with the best validation F1."
            if threshold == "f1"
            else f"a fixed threshold of {threshold}."
        ),
    ]


def _targets(settings: Settings) -> str:
    partial = _PARTIAL[settings["labels"]["partial"]]
    if settings["task"] == "boxes":
        return (
            "A call was a target in each window that held half of it or was half filled by it; smaller pieces "
            f"{partial}. Anchors came from k-means by IoU over each fold's training boxes."
        )
    return (
        "A window was positive if it held half of a call or a call filled half of it; windows with a smaller piece "
        f"{partial}."
    ) + (" Frames were also trained on, wherever the labels gave times." if _by_frame(settings) else "")


def _by_frame(settings: Settings) -> bool:
    return bool(settings["model"]["name"] == "tracer" and settings["model"]["head"] == "frames")


def _named(section: Settings) -> str:
    options = ", ".join(
        f"{key} {_value(value)}" for key, value in flattened(section).items() if key != "name"
    )
    return f"{section['name']} ({options})" if options else str(section["name"])


def _scores(run: Findings) -> str:
    settings = run.variants[run.manifest.reference].settings
    scoring = ScoringSettings.model_validate(settings["scoring"])
    if settings["task"] == "boxes":
        matching = (
            "After non-maximum suppression, the boxes of overlapping windows were merged into detections. "
            f"{_RULES[scoring.rule].format(scoring.least_iou)}, and the others were false. Average precision (AP) is "
            "the area under the precision envelope, and mAP its mean over IoU 0.1 to 0.9."
        )
    else:
        matching = (
            "Average precision (AP) is over windows, without interpolation. For call-level scores, "
            f"{f'up to {scoring.most_joined} ' if scoring.most_joined else ''}adjacent flagged windows formed a "
            "detection, and a call was found if a detection overlapped it."
        )
    if _by_frame(settings):
        matching += (
            " An event was a peak of the frames' scores, as wide as they stayed above half of it. "
            f"{_RULES['time'].format(scoring.iou or EVENT_IOU)}."
        )
    return (
        f"{matching} False alarms are per hour of reviewed audio; those at a given recall read their "
        "threshold off the test block. Stability is the population standard deviation over a block's folds. Macro "
        "averages weight blocks equally, and micro averages by their calls."
    )


def _comparison(run: Findings) -> list[str]:
    reference, sweep, sentences = run.manifest.reference, run.experiment.sweep, []
    if searched := sorted({key for variant in run.variants.values() for key in variant.searched}):
        sentences.append(
            f"In place of the values above, {listed(searched, len(searched))} came from a search of "
            f"{counted(sweep.candidates, 'candidate')} within each outer fold, by validation AP."
        )
    if others := [name for name in run.variants if name != reference]:
        differing = [f"{name} ({changes(run, name) or 'the same settings'})" for name in others]
        sentences += [
            f"This is the reference variant, {reference}. It was compared with {listed(differing, 20)}.",
            "Differences in AP were paired by block and fold, and given 95% Student intervals with Bonferroni's "
            "correction: for the tested sites, from training noise and a jackknife over recordings, and for a new "
            "site, from the spread between sites. Each outer fold chose a variant by its mean validation AP.",
        ]
    return sentences


def _synthetic(run: Findings) -> str:
    claim = "The data are synthetic. The scores show how the method works, and say nothing of real animals or sites."
    return claim if run.manifest.corpus.synthetic else ""


def _one_site(run: Findings) -> str:
    if len({site for block in run.manifest.corpus.blocks for site in block.sites}) != 1:
        return ""
    return (
        f"All recordings are from one site, so the held-out blocks ({listed(list(run.manifest.sites), 3)}) are parts "
        "of it, such as its days. No score here is cross-site, and a new site may well do worse."
    )


def _support(run: Findings) -> str:
    held_out = run.manifest.corpus.held_out
    heard = [f"{name} has {held.support}" for name, held in held_out.items() if held.support_blocks]
    if not heard or _one_site(run):
        return ""
    return (
        f"Other years or parts of a test site were trained on: {listed(heard)} of such support. Those scores are "
        "not of a site that the model has never heard."
    )


def _shared_audio(run: Findings) -> str:
    return (
        "Inner folds were drawn over windows, so validation shares audio and recordings with training. Validation "
        "scores are too high, the epoch and variant were chosen on them, and folds look more alike than they are."
        if run.experiment.folds.inner_by == "windows"
        else ""
    )


def _accuracy(run: Findings) -> str:
    used = any(variant.settings["train"]["checkpoint"] == "accuracy" for variant in run.variants.values())
    return (
        "The epoch was chosen by accuracy, which flagging nothing scores well on if calls are rare."
        if used
        else ""
    )


def _few_calls(run: Findings) -> str:
    if "calls" not in run.trials:
        return ""
    calls = run.trials.groupby(["test_block", "class"], sort=False)["calls"].max()
    few = [
        f"{name} at {block} ({count:.0f})" for (block, name), count in calls.items() if 0 < count < FEW_CALLS
    ]
    return f"Fewer than {FEW_CALLS} calls make a score rough: {listed(few, 4)}." if few else ""


def _unlike_windows(run: Findings) -> str:
    unlike = len(run.choice) and not run.choice.loc["macro", "like_for_like"]
    return (
        "The variants' windows differ, and longer windows raise AP without any skill. Do not choose between such "
        "variants by AP alone; the verdicts against the reference allow for it."
        if unlike
        else ""
    )


def _test_thresholds(run: Findings) -> str:
    if not any(measure.metric == "fp_per_hour_r90" for measure in run.measures):
        return ""
    return (
        "False alarms at 75 to 90% recall use thresholds read off the test block, which a deployment cannot do. "
        "Plan with the thresholds that were fixed on validation."
    )


WEAK_POINTS: tuple[Callable[[Findings], str], ...] = (
    *(
        _synthetic,
        _one_site,
        _support,
        _shared_audio,
        _accuracy,
        _unlike_windows,
        _few_calls,
        _test_thresholds,
    ),
)
