import numpy as np
import pandas as pd
import pytest

from soundfold.scoring.stability import SUMMARY_COLUMNS, summarize
from tests.scoring.simulated import trials_of


def with_calls(ap, calls, **metrics):
    trials = trials_of(ap)
    block = trials["test_block"].str[1:].astype(int)
    by_block = {name: np.array(values)[block] for name, values in metrics.items()}
    return trials.assign(calls=np.array(calls, float)[block], **by_block)


def figures(trials, metric="ap", variant="v0"):
    summary = summarize(trials)
    assert list(summary) == SUMMARY_COLUMNS
    return summary[(summary["metric"] == metric) & (summary["variant"] == variant)].set_index("scope")


def test_the_papers_blocks_give_the_papers_averages():
    trials = with_calls([[[0.857], [0.744], [0.367]]], [1180, 553, 47], alarms=[4.33, 12.9, 1.72])
    assert figures(trials)["mean"][["micro", "macro"]].round(3).tolist() == [0.809, 0.656]
    assert figures(trials, "alarms")["mean"][["micro", "macro"]].round(2).tolist() == [6.92, 6.32]


def test_deviations_are_of_the_population_and_averaged_like_the_means():
    spread = figures(with_calls([[[0.4, 0.6], [0.2, 0.8]]], [30, 10]))["std"]
    assert spread.to_dict() == pytest.approx({"b0": 0.1, "b1": 0.3, "micro": 0.15, "macro": 0.2})


def test_a_block_without_calls_counts_only_in_the_macro_false_alarms():
    trials = with_calls([[[0.8], [np.nan]]], [5, 0], alarms=[1.0, 3.0])
    np.testing.assert_allclose(figures(trials)["mean"], [0.8, np.nan, 0.8, 0.8])
    assert figures(trials, "alarms")["mean"].to_dict() == {"b0": 1, "b1": 3, "micro": 1, "macro": 2}


def test_a_failed_trial_empties_its_block_and_the_averages_of_its_variant():
    trials = trials_of([[[0.5, 0.5], [0.9, np.nan]], [[0.5, 0.5], [0.7, 0.7]]])
    assert figures(trials)["mean"].dropna().to_dict() == {"b0": 0.5}
    assert figures(trials, variant="v1")["mean"]["macro"] == pytest.approx(0.6)


def test_a_run_in_which_everything_failed_keeps_its_rows():
    assert figures(trials_of([[[np.nan]]]))["mean"].isna().to_dict() == dict.fromkeys(
        ["b0", "micro", "macro"], True
    )


def test_each_level_lists_its_own_metrics():
    windows = trials_of([[[0.5]]])
    calls = windows.assign(level="call", ap=np.nan, time_flagged=0.2)
    metrics = summarize(pd.concat([windows, calls])).groupby("level")["metric"].agg(set)
    assert metrics["window"] - metrics["call"] == {"ap"}
    assert metrics["call"] - metrics["window"] == {"time_flagged"}
