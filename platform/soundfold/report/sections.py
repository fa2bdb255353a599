"""The report's sections. To add one, write a function that gives its parts and put it in `SECTIONS`.

A section with no parts is left out, so one that suits only some runs gives none for the others.
"""

from collections.abc import Callable

import pandas as pd

from soundfold.report import boxes, curves, figures, learning, protocol, verdict, weak
from soundfold.report.findings import Findings
from soundfold.report.gallery import gallery
from soundfold.report.parts import Menu, Part, Plot, Points, Rows, Text, listed
from soundfold.report.stability import Measure, Stability

DASH = "\N{EN DASH}"
MOST_ROWS = 200
MOST_CLASS_COLUMNS = 8
COSTS = {
    "gflops": "GFLOP for one window",
    "inference_s_per_window": "Seconds for one window",
    "parameters": "Parameters",
}


def conclusion(run: Findings) -> list[Part]:
    return [
        Text(verdict.lead(run), "lead"),
        Points("Trials that are not done", verdict.troubles(run), caution=True),
        Points("", verdict.reasons(run)),
        Points("Before you quote these scores", protocol.weak_points(run), caution=True),
        *(_overview(run, run.headline) if run.headline else ()),
    ]


def folds(run: Findings) -> list[Part]:
    if run.headline is None:
        return []
    options = {}
    for measure in dict.fromkeys([run.headline.measure, *run.measures]):
        stability = run.stability(measure)
        options[measure.title] = [Plot(figures.fold_scores(stability)), *_every_block(stability)]
    about = (
        "Each dot is one model, tested on a block that it never heard. Dots far apart mean that training again can "
        "change the result; blocks far apart, that a new site can."
    )
    return [Text(about), Menu("Measure", options)]


def classes(run: Findings) -> list[Part]:
    if run.headline is None or len(run.manifest.classes) == 1:
        return []
    summary, measure = run.table("summary"), run.headline.measure
    macro = summary[(summary[["level", "metric", "scope"]] == [*measure, "macro"]).all(axis=1)]
    means = macro.pivot(index="class", columns="variant", values="mean").reindex(
        columns=run.headline.variants
    )
    means = means.dropna(how="all").sort_values(run.focus)
    about = f"{measure.title} as the mean of blocks, from the hardest class down. Other figures average over classes."
    rest = f" Shown are {MOST_ROWS} of {len(means):,}." if len(means) > MOST_ROWS else ""
    return [Text(about + rest), Plot(figures.heatmap(means.head(MOST_ROWS), measure))] if len(means) else []


def mean_and_deviation(run: Findings) -> list[Part]:
    if not _comparable(run) or run.headline is None:
        return []
    about = "Up and to the left is better. A steady variant is worth little if it is steadily poor."
    return [Text(about), Plot(figures.mean_against_deviation(run.headline))]


def differences(run: Findings) -> list[Part]:
    comparison, effects, reference = run.table("comparison"), run.table("effects"), run.manifest.reference
    if run.headline is None or comparison.empty or run.choice.empty:
        return []
    shown = comparison.set_index("variant").loc[[name for name in run.headline.variants if name != reference]]
    shown = shown.reset_index()
    about = (
        f"Each variant against {reference}, paired by block and fold. All of a panel's intervals hold together 95% of "
        "the time. An interval that crosses zero means that this run cannot tell, and not that the two are equal."
    )
    noted = shown.dropna(subset="note").groupby("note", sort=False)["variant"].unique()
    parts: list[Part] = [
        Text(about),
        Plot(figures.differences(shown, shown["variant"], "Difference in AP")),
        Points("", [f"{listed(list(names))}: {note}" for note, names in noted.items()]),
    ]
    if len(effects):
        names = effects["axis"] + " = " + effects["value"].fillna("none")
        about = "Each value of the grid against the reference's value, over the variants that differ in nothing else."
        parts += [Text(about), Plot(figures.differences(effects, names, "Effect on AP"))]
    return [*parts, *_variance(run, run.headline.variants)]


def random_split(run: Findings) -> list[Part]:
    if (split := run.table("random_split")).empty:
        return []
    means = (
        split[split["scope"] == "macro"].groupby("variant", sort=False)[["blocked_ap", "random_ap"]].mean()
    )
    rows = [
        [name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs - ours:+.3f}"]
        for name, ours, theirs in means.itertuples()
    ]
    about = "AP on the same windows, from models that never heard the block and from models that trained on part of it."
    return [Text(about), Rows(["Variant", "Blocked", "Random split", "Flattery"], rows)]


def operating_points(run: Findings) -> list[Part]:
    if (stability := run.headline) is None or stability.measure.level != "window":
        return []
    found = curves.mean_curves(run, stability.variants, stability.blocks)
    options = {
        name: [
            Plot(draw(own, run.roles))
            for draw in (curves.precision_against_recall, curves.alarms_against_recall)
        ]
        for name, own in found.items()
    }
    about = (
        "Means over each block's finished folds at the same recall, for windows. They show what the best threshold "
        "for each block would give, which is more than one fixed beforehand gets."
    )
    if len(found) < len(run.manifest.classes):
        about += (
            f" Shown are the {len(found)} of {len(run.manifest.classes):,} classes that have the most calls."
        )
    return [Text(f"{about} {stability.left_out}"), Menu("Class", options)] if found else []


def cost(run: Findings) -> list[Part]:
    if not _comparable(run) or run.headline is None or (efficiency := run.table("efficiency")).empty:
        return []
    costs = efficiency.set_index("variant")
    options = {
        title: [Plot(figures.score_against_cost(run.headline, costs[name], title))]
        for name, title in COSTS.items()
        if costs[name].notna().any()
    }
    devices = list(costs["device"].dropna().unique())
    timed = f" Times are for inference on {listed(devices)}." if devices else ""
    return [Text(f"Up and to the left is better.{timed}"), Menu("Cost", options)]


def losses(run: Findings) -> list[Part]:
    histories = {}
    for variant in run.headline.variants if run.headline else ():
        results = map(run.result, run.done.loc[run.done["variant"] == variant, "trial"])
        if own := [result["history"] for result in results if result]:
            histories[variant] = own
    if not histories:
        return []
    by_shape: dict[str, list[str]] = {}
    for variant, own in histories.items():
        shape, count = learning.commonest_shape(own)
        by_shape.setdefault(shape, []).append(f"{variant} ({count} of {len(own)})")
    lines = [
        f"{shape.capitalize()}: {listed(names, len(names))}. {learning.ADVICE[shape]}"
        for shape, names in by_shape.items()
    ]
    about = (
        "The median of each variant's trials, and the middle 80% of them. Training draws its own share of windows "
        "without calls and uses dropout, so compare the shapes of the two curves and not their levels. Below is "
        "each variant's commonest shape, and how many of its trials have it."
    )
    return [Text(about), Plot(learning.loss_curves(histories)), Points("", lines)]


def mistakes(run: Findings) -> list[Part]:
    if run.headline is None or run.headline.measure.level != "window":
        return []
    about = (
        f"The held-out windows that {run.focus} got most wrong, from each block in turn. Saliency is bright where the "
        "score depends most on the input, for the fold that erred most. A confident false alarm may be a call that "
        "the annotations lack."
    )
    return [Text(about), *gallery(run, run.focus, trust=run.trust)]


def corpus(run: Findings) -> list[Part]:
    inventory, names = run.manifest.corpus, run.manifest.classes
    tested_in = {block: name for name, held in inventory.held_out.items() for block in held.blocks}
    by_class = len(names) <= MOST_CLASS_COLUMNS
    rows = []
    for block in inventory.blocks:
        test = tested_in.get(block.name)
        rows.append(
            [
                block.name,
                ", ".join(block.sites),
                ", ".join(map(str, block.years)) or DASH,
                *(f"{block.recordings:,}", f"{block.hours:,.1f}"),
                *(f"{count:,}" for count in (block.calls if by_class else [sum(block.calls)])),
                "no" if test is None else "yes" if test == block.name else f"in {test}",
                DASH if test is None else inventory.held_out[test].support,
            ]
        )
    calls = [f"Calls: {name}" for name in names] if by_class else ["Calls"]
    header = ["Block", "Site", "Years", "Recordings", "Hours", *calls, "Tested", "Support"]
    about = (
        "A test block's support is the audio from its own site that its models were trained or validated on."
    )
    table = Rows(header, rows, words=(0, 1, 2, len(header) - 2, len(header) - 1))
    return [Text(about), table, Points("Notes from reading the corpus", run.manifest.notes)]


def methods(run: Findings) -> list[Part]:
    return [Text(protocol.methods(run), "quote")]


def _overview(run: Findings, stability: Stability) -> list[Part]:
    wanted = [("call", "recall"), ("call", "fp_per_hour"), ("window", "fp_per_hour_r90")]
    wanted += [("event", "f1"), ("box", "map"), ("box", "recall"), ("box", "fp_per_hour")]
    others = [run.stability(Measure(*key)) for key in wanted if key in run.measures]
    questions = list(verdict.answers(run)["question"].unique())
    rows = []
    for variant in stability.ranked[:MOST_ROWS]:
        said = verdict.answers(run, variant).set_index("question")["verdict"]
        blocks = stability.spread.loc[variant].loc[stability.all_blocks, "mean"].dropna()
        worst = f"{stability.measure.format(blocks.min())} at {blocks.idxmin()}" if len(blocks) else DASH
        cells = [_spread(one, variant) for one in (stability, *others)]
        role = f" ({run.roles.of(variant)})" if run.roles.of(variant) else ""
        rows.append(
            [
                variant + role,
                cells[0],
                worst,
                *cells[1:],
                *(said.get(question, DASH) for question in questions),
            ]
        )
    titles = [one.measure.title for one in (stability, *others)]
    header = ["Variant", titles[0], "Worst block", *titles[1:], *map(str.capitalize, questions)]
    about = "Means of blocks ± the deviation over inner folds."
    if questions:
        about += (
            f" The last columns compare each variant's AP with that of {run.manifest.reference}. Rows are in order of "
            "test score; choosing by it would flatter the winner."
        )
    strong = stability.ranked.index(run.roles.recommended) if run.roles.recommended else None
    words = (0, 2, *range(len(header) - len(questions), len(header)))
    return [Rows(header, rows, words, strong), Text(about, "aside")]


def _spread(stability: Stability, variant: str) -> str:
    mean, std = stability.spread.loc[(variant, "macro")]
    return DASH if pd.isna(mean) else f"{stability.measure.format(mean)} ± {stability.measure.format(std)}"


def _every_block(stability: Stability) -> list[Part]:
    parts: list[Part] = [Text(stability.left_out, "aside")] if stability.left_out else []
    if len(stability.blocks) < len(stability.all_blocks):
        means = stability.spread["mean"].unstack("variant").loc[stability.all_blocks, stability.variants]
        parts.append(Plot(figures.heatmap(means.head(MOST_ROWS), stability.measure)))
    return parts


def _variance(run: Findings, variants: list[str]) -> list[Part]:
    if (table := run.table("variance")).empty or run.focus not in variants:
        return []
    own = table.set_index("variant").loc[run.focus]
    sources = {"site": "between sites", "block": "between a site's blocks", "training": "between trainings"}
    known = [
        f"{own[f'{key}_std']:.3f} {words}" for key, words in sources.items() if pd.notna(own[f"{key}_std"])
    ]
    return [Text(f"The AP of {run.focus} has a deviation of {listed(known)}.", "aside")] if known else []


def _comparable(run: Findings) -> bool:
    return run.headline is not None and run.headline.scope("macro")["mean"].count() > 1


SECTIONS: dict[str, Callable[[Findings], list[Part]]] = {
    "Verdict": conclusion,
    "Ranking by recording": weak.ranking,
    "Weak labels": weak.weak_labels,
    "Every fold": folds,
    "Classes": classes,
    "Mean against deviation": mean_and_deviation,
    "Differences": differences,
    "Random split": random_split,
    "Precision and false alarms": operating_points,
    "Precision by score": boxes.box_curves,
    "Confusion": boxes.confusion,
    "Anchors": boxes.anchors,
    "Cost": cost,
    "Loss": losses,
    "Worst mistakes": mistakes,
    "Boxes on spectrograms": boxes.pictures,
    "Corpus": corpus,
    "Methods": methods,
}
