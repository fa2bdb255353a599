"""Loss by epoch, and what its shape says about over- and underfitting."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from soundfold.report.style import BLUE, VERMILION, Figure, Panels, text, titled

History = Sequence[Mapping[str, float]]
"""A trial's `epoch`, `train_loss` and `val_loss` for each epoch."""

CLEAR_CHANGE, SMALL_CHANGE = 0.1, 0.03
FEWEST_EPOCHS = 5
TOO_SHORT, FLAT, OVERFITS, UNDERFITS, SETTLED = (
    "too short",
    "flat",
    "overfits",
    "underfits",
    "settled",
)
ADVICE = {
    TOO_SHORT: f"Fewer than {FEWEST_EPOCHS} epochs show no shape.",
    FLAT: "Validation loss hardly falls. If AP is near chance too, try other features or another train.lr.",
    OVERFITS: "Validation loss ends well above its lowest while training loss falls. More epochs will not help; "
    "more data or regularisation may.",
    UNDERFITS: "Validation loss is still falling at the end. Try more train.epochs.",
    SETTLED: "Validation loss levels off.",
}


def shape(history: History) -> str:
    """One of the keys of `ADVICE`. Means of neighbouring epochs keep one noisy epoch from deciding it."""
    if len(history) < FEWEST_EPOCHS:
        return TOO_SHORT
    span = max(len(history) // 10, 2)
    train, val = (
        np.convolve([epoch[key] for epoch in history], np.ones(span) / span, "valid")
        for key in ("train_loss", "val_loss")
    )
    if val[-1] > (1 + CLEAR_CHANGE) * val.min() and train[-1] < (1 - SMALL_CHANGE) * train[val.argmin()]:
        return OVERFITS
    if val.min() > (1 - CLEAR_CHANGE) * val[0]:
        return FLAT
    return UNDERFITS if val[-1] < (1 - SMALL_CHANGE) * val[:-span].min() else SETTLED


def commonest_shape(histories: Sequence[History]) -> tuple[str, int]:
    """With the number of trials that have it."""
    return Counter(map(shape, histories)).most_common(1)[0]


def loss_curves(histories: Mapping[str, Sequence[History]]) -> Figure:
    """A panel for each variant: the median over its trials, in a band that holds the middle 80% of them."""
    y_axis = titled("Loss", rangemode="tozero")
    height_px = 240 if len(histories) <= 4 else 130
    most_epochs = max(len(history) for trials in histories.values() for history in trials)
    x_axis = titled("Epoch", dtick=1) if most_epochs < 8 else titled("Epoch")
    panels = Panels(list(histories), x_axis, y_axis, height_px, most_across=6, legend=True)
    for panel, (variant, trials) in enumerate(histories.items()):
        epochs = pd.DataFrame([epoch for history in trials for epoch in history]).groupby("epoch")
        for key, name, colour, dash in (
            ("train_loss", "training", VERMILION, "dash"),
            ("val_loss", "validation", BLUE, "solid"),
        ):
            spread = epochs[key].quantile([0.1, 0.5, 0.9]).unstack().round(5)
            x, (low, middle, high) = spread.index.tolist(), spread.to_numpy().T.tolist()
            band = {"fill": "toself", "fillcolor": colour, "opacity": 0.18, "line": {"width": 0}}
            panels.add(panel, mode="lines", x=x + x[::-1], y=high + low[::-1], legendgroup=name, **band)
            panels.add(
                panel,
                mode="lines" if len(x) > 1 else "markers",
                x=x,
                y=middle,
                line={"color": colour, "dash": dash},
                name=name,
                legendgroup=name,
                showlegend=not panel,
                hovertext=text(variant),
                hoverinfo="text+x+y",
            )
    return panels.figure()
