import math

from soundfold.experiment.search import search
from soundfold.experiment.settings import SweepSettings

SWEEP = SweepSettings(
    search={
        "train.lr": {"log": [1e-5, 1]},
        "model.width": {"integer": [1, 9]},
        "model.pool_to": [[2, 2], None],
    },
    candidates=24,
)


def driven(score, seed=0):
    steps, waves = search(SWEEP.search, 3, SWEEP, seed), []
    try:
        waves.append(next(steps))
        while True:
            waves.append(steps.send([score(values) for values, _ in waves[-1]]))
    except StopIteration as stop:
        return stop.value, waves


def peaked(values):
    return 1 - abs(math.log10(values["train.lr"]) + 3) / 5


def test_the_winner_is_the_best_candidate_and_poor_ones_are_pruned():
    candidates, waves = driven(peaked)
    (winner,) = [candidate for candidate in candidates if candidate.state == "winner"]
    assert len(candidates) == 24
    assert peaked(winner.values) == max(peaked(candidate.values) for candidate in candidates) > 0.9
    assert len(winner.val_aps) == 3
    assert max(map(len, waves)) == 4
    assert sum(map(len, waves)) < 0.85 * 24 * 3


def test_the_seed_alone_decides_what_is_asked():
    assert driven(peaked)[1] == driven(peaked)[1] != driven(peaked, seed=1)[1]


def test_a_candidate_that_fails_is_dropped():
    candidates, _ = driven(lambda values: math.nan if values["train.lr"] > 1e-3 else peaked(values))
    assert all((one.state == "failed") == (one.values["train.lr"] > 1e-3) for one in candidates)
    assert {one.state for one in driven(lambda _: math.nan)[0]} == {"failed"}
