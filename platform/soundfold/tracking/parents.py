"""What a run, a variant and a test block hold in MLflow once their trials have ended."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from soundfold.corpus.writing import to_csv
from soundfold.experiment.loading import EXPERIMENT_FILE
from soundfold.hashing import digest
from soundfold.report import protocol, verdict
from soundfold.report.findings import Findings
from soundfold.report.page import REPORT
from soundfold.report.picture import fold_scores_png
from soundfold.report.stability import Stability
from soundfold.results.folder import TABLES
from soundfold.scoring.stability import summarize
from soundfold.tracking.metrics import scope_metrics
from soundfold.tracking.tree import DESCRIPTION, Node, Update

PICTURE = "stability.png"
PAPER_TABLES = ("performance", "false_alarms", "overall", "efficiency")

Documents = dict[str, bytes | str]


def conclusions(
    run: Findings, root: Node, variants: Mapping[str, Node], blocks: Mapping[tuple[str, str], Node]
) -> Iterator[Update]:
    """Children come before their parents, so a run that shows as finished is whole."""
    summary, costs = run.table("summary"), run.table("efficiency")
    scopes = (
        {key: scope_metrics(rows) for key, rows in summary.groupby(["variant", "scope"])}
        if len(summary)
        else {}
    )
    statuses = run.places.groupby(["variant", "test_block"])["status"].agg(set).to_dict()
    for key, node in blocks.items():
        yield _ended(node, [statuses.get(key)], scopes.get(key, {}))
    for name, node in variants.items():
        metrics = scopes.get((name, "macro"), {}) | _micro(scopes.get((name, "micro"), {}))
        if len(costs):
            metrics |= costs[costs["variant"] == name].select_dtypes("number").iloc[0].dropna().to_dict()
        answers = [answer for _, answer in verdict.answers(run, name).iterrows()]
        if answers and pd.notna(answers[0]["difference"]):
            metrics["ap_difference"] = answers[0]["difference"]
        tags = {one["question"].replace(" ", "_"): one["verdict"] for one in answers}
        lines = [
            protocol.changes(run, name),
            *(verdict.answer_text(one, run.manifest.reference) for one in answers),
        ]
        tags |= {"role": run.roles.of(name), DESCRIPTION: _markdown(lines)}
        own = [statuses.get((name, block)) for block in run.manifest.sites]
        yield replace(_ended(node, own, metrics, tags), documents=partial(_variant_documents, run, name))
    lines = [verdict.lead(run), *verdict.troubles(run), *verdict.reasons(run), *protocol.weak_points(run)]
    tags = {"recommended": run.roles.recommended or "", DESCRIPTION: _markdown(lines)}
    names = [
        REPORT,
        EXPERIMENT_FILE,
        *(f"{name}.csv" for name in TABLES),
        *(f"tables/{name}.md" for name in PAPER_TABLES),
    ]
    ended = _ended(root, list(map(statuses.get, blocks)), _earned(run), tags)
    yield replace(
        ended,
        state=digest(ended.state, run.manifest.key, summary.to_csv()),
        artifacts=[run.folder.path(name) for name in names],
        documents=partial(_picture, run, run.headline),
    )


def _ended(
    node: Node,
    statuses: Iterable[set[str] | None],
    metrics: dict[str, float],
    tags: dict[str, str] | None = None,
) -> Update:
    """`statuses` are those of the trials in each of the node's blocks."""
    found = set().union(*(block or {"pending"} for block in statuses))
    status = "KILLED" if "pending" in found else "FAILED" if "failed" in found else "FINISHED"
    return Update(node, status, digest(metrics, tags), metrics=metrics, tags=tags or {})


def _earned(run: Findings) -> dict[str, float]:
    """The run's own scores: each block's are those of the variant that its outer fold chose."""
    if run.choice.empty or run.choice["variant"].isna().any():
        return {}
    chosen = run.trials[run.trials["variant"] == run.trials["test_block"].map(run.choice["variant"])]
    summary = summarize(chosen.assign(variant="").drop(columns=["status", "trial"]))
    macro, micro = (scope_metrics(summary[summary["scope"] == scope]) for scope in ("macro", "micro"))
    return macro | _micro(micro)


def _micro(metrics: Mapping[str, float]) -> dict[str, float]:
    return {f"micro/{key}": value for key, value in metrics.items()}


def _variant_documents(run: Findings, name: str) -> Documents:
    tables = {stem: run.table(stem) for stem in ("trials", "summary", "comparison")}
    documents: Documents = {
        f"{stem}.csv": to_csv(own)
        for stem, table in tables.items()
        if len(table) and len(own := table[table["variant"] == name])
    }
    if (whole := run.headline) is None:
        return documents
    pair = list({name, run.manifest.reference})
    beside = replace(
        whole, folds=whole.folds[whole.folds["variant"].isin(pair)], spread=whole.spread.loc[pair]
    )
    return documents | _picture(run, beside)


def _picture(run: Findings, stability: Stability | None) -> Documents:
    name = run.manifest.name + (" (synthetic data)" if run.manifest.corpus.synthetic else "")
    title = f"{name}: each dot is a model, tested on a block that it never heard."
    return {PICTURE: fold_scores_png(stability, title)} if stability else {}


def _markdown(lines: Iterable[str]) -> str:
    """Paragraphs in which users' names stay text. MLflow's Markdown lets no backslash escape a tag."""
    escaped = (
        re.sub(r"[\\`*_\[\]<>|&~#@$\n]|:(?=/)|(?<=www)\.", lambda sign: f"&#{ord(sign[0])};", line)
        for line in lines
    )
    return "\n\n".join(filter(None, escaped))
