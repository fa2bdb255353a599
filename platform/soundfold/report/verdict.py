"""What a run comes to, in sentences: which variant to use, how sure that is, and where it fails."""

import math

import pandas as pd

from soundfold import storage
from soundfold.report.findings import Findings
from soundfold.report.parts import counted, listed
from soundfold.report.stability import Measure, Stability
from soundfold.results.scorebook import ERROR
from soundfold.scoring.comparison import ANSWER_COLUMNS, BETTER, CANNOT_TELL, WORSE

NEAR_CHANCE = 0.1
"""Of the way from chance AP to 1."""


def lead(run: Findings) -> str:
    """One sentence. Its score is that of the procedure that made the choice, and never the winner's own."""
    if run.n_pending or run.choice.empty:
        return f"No verdict yet: {len(run.done):,} of {counted(run.n_planned, 'trial')} are done."
    chosen, earned = run.choice.loc["macro", ["variant", "ap"]]
    if pd.isna(chosen) or run.headline is None:
        if not run.n_failed and len(run.folder.table("proxies")):
            return "No block has an AP, so the variants are ranked by recording below."
        return f"No verdict: {'every variant has a failed trial' if run.n_failed else 'no block has an AP'}."
    chance = run.headline.chance("macro")[chosen]
    score = f"AP {earned:.3f} on held-out blocks, where chance is {chance:.3f}"
    if run.headline.measure.level == "box":  # A random box is next to never true.
        chance, score = 0, f"box AP {earned:.3f} on held-out blocks"
    if earned - chance < NEAR_CHANCE * (1 - chance):
        earner = "the model" if len(run.variants) == 1 else "choosing on validation"
        return f"Nothing here is fit to use: {earner} earned {score}."
    if len(run.variants) == 1:
        return f"The model earned {score}." if not math.isnan(earned) else "No held-out block has an AP."
    doubts = {CANNOT_TELL: ", though this run cannot tell it from", WORSE: ", though it tested worse than"}
    doubt = next((doubts.get(verdict) for verdict in answers(run, chosen)["verdict"]), None)
    advice = f"Use {chosen}, the best on validation{f'{doubt} {run.manifest.reference}' if doubt else ''}."
    return advice if math.isnan(earned) else f"{advice} Choosing this way earned {score}."


def reasons(run: Findings) -> list[str]:
    """How sure the choice is, and where the variant fails."""
    if run.headline is None or run.choice.empty or pd.isna(run.choice.loc["macro", "variant"]):
        return []
    lines = [_agreement(run), *_against_reference(run), _worst(run.headline, run.focus), _in_use(run)]
    return [line for line in lines if line]


def troubles(run: Findings) -> list[str]:
    """The trials that are not done, and why."""
    lines = []
    if run.n_pending:
        lines.append(
            f"{run.n_pending:,} of {counted(run.n_planned, 'trial')} are pending: the run is still going, or was "
            "stopped. A block has no mean until all of its folds are done."
        )
    failed = run.places[run.places["status"] == "failed"]
    if len(failed):
        variants = listed(list(failed["variant"].unique()))
        lines.append(
            f"{len(failed):,} of {counted(run.n_planned, 'trial')} failed, in {variants}. "
            "A variant with a failed trial has no mean and no verdict, since the rest would flatter it. "
            "Running the same command again retries them."
        )
    for row in failed.dropna(subset="trial").head(3).itertuples():
        if error := (storage.read(run.folder.path("trials", row.trial, ERROR)) or b"").decode().strip():
            lines.append(
                f"{row.variant}, {row.test_block}, fold {row.inner_fold}: {error.splitlines()[-1][:300]}"
            )
    return lines


def answers(run: Findings, variant: str | None = None) -> pd.DataFrame:
    """The rows of `comparison.csv`, or one variant's. There are none before the run has come to its end."""
    comparison = run.table("comparison")
    if comparison.empty or run.choice.empty:
        return pd.DataFrame(columns=["variant", *ANSWER_COLUMNS])
    return comparison if variant is None else comparison[comparison["variant"] == variant]


def answer_text(answer: pd.Series, reference: str) -> str:
    relation = {BETTER: "is better than", WORSE: "is worse than"}.get(
        answer["verdict"], "cannot be told from"
    )
    start = f"{answer['question'].capitalize()}, {answer['variant']} {relation} {reference}"
    if math.isnan(answer["low"]):
        return f"{start}. {answer['note']}" if isinstance(answer["note"], str) else f"{start}."
    figures = f"{answer['difference']:+.3f} AP (95% interval {answer['low']:+.3f} to {answer['high']:+.3f})"
    power = f" A run of this size finds differences from about {answer['smallest_effect']:.2f}."
    if answer["smallest_effect"] >= 1:
        power = " This run is too small to find any difference."
    return f"{start}: {figures}." + (power if answer["verdict"] == CANNOT_TELL else "")


def _agreement(run: Findings) -> str:
    picks = run.choice.drop("macro")["variant"]
    if len(run.variants) == 1 or len(picks) == 1:
        return ""
    others = list(picks[picks != run.focus].dropna().unique())
    rest = f"; the rest chose {listed(others)}" if others else ""
    return f"{(picks == run.focus).sum()} of {len(picks)} outer folds chose {run.focus} on their own{rest}."


def _against_reference(run: Findings) -> list[str]:
    comparison, reference = run.table("comparison"), run.manifest.reference
    if run.focus != reference or comparison.empty:
        return [answer_text(answer, reference) for _, answer in answers(run, run.focus).iterrows()]
    lines = []
    for question, rows in comparison.groupby("question", sort=False):
        words = {BETTER: "better than it", WORSE: "worse than it", CANNOT_TELL: "cannot be told from it"}
        groups = [
            f"{words[verdict]}: {listed(list(same['variant']), 4)}"
            for verdict, same in rows.groupby("verdict")
        ]
        lines.append(f"{reference} is the reference. {question.capitalize()}, {'; '.join(groups)}.")
    return lines


def _worst(stability: Stability, variant: str) -> str:
    blocks = stability.spread.loc[variant].loc[stability.all_blocks].dropna()
    if len(blocks) < 2 or stability.measure.metric != "ap":
        return ""
    low, high, shaky = blocks["mean"].idxmin(), blocks["mean"].idxmax(), blocks["std"].idxmax()
    return (
        f"It is weakest at {low} (AP {blocks.loc[low, 'mean']:.3f}, against {blocks.loc[high, 'mean']:.3f} at {high}), "
        f"and its folds disagree most at {shaky} (± {blocks.loc[shaky, 'std']:.3f})."
    )


def _in_use(run: Findings) -> str:
    level = next((name for name in ("box", "call") if Measure(name, "recall") in run.measures), "window")
    wanted = [Measure(level, "recall"), Measure(level, "fp_per_hour")]
    if not set(wanted) <= set(run.measures):
        return ""
    recall, alarms = (run.stability(measure).spread.loc[(run.focus, "macro"), "mean"] for measure in wanted)
    own = run.trials[(run.trials["variant"] == run.focus) & (run.trials["level"] == level)]
    found = "positive windows" if level == "window" else "calls"
    flagged = f", flagging {own['time_flagged'].mean():.0%} of the time" if level == "call" else ""
    return (
        f"At thresholds fixed before testing, it finds {recall:.0%} of {found} "
        f"with {alarms:,.1f} false alarms an hour{flagged}."
    )
