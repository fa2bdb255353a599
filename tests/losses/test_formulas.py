"""Each loss against values worked out from its formula, with plain floats."""

from math import log

import numpy as np
import pytest
import torch

from soundfold.errors import UserError
from soundfold.experiment.loading import load
from soundfold.features.batch import Batch
from soundfold.losses.base import TrainingSet
from soundfold.losses.building import Objective, regularizers
from soundfold.losses.pooling import pool
from soundfold.losses.settings import LOSSES, ConsistencySettings
from soundfold.models.output import Output


def positive(p):
    return -log(p)


def negative(p):
    return -log(1 - p)


def cross(p, target):
    return target * positive(p) + (1 - target) * negative(p)


def given(scores, labels=None, recordings=None, embedding=None):
    logits = torch.tensor(scores, dtype=torch.float64).logit().float().requires_grad_()
    labels = torch.tensor(labels or np.full(logits.shape, -1), dtype=torch.int8)
    rows = torch.arange(len(logits))
    batch = Batch(None, labels, None, rows, rows if recordings is None else torch.tensor(recordings))
    return Output(logits, logits if embedding is None else torch.tensor(embedding)), batch


def built(name, batch, epoch=1, **settings):
    n_rows, n_classes = batch.labels.shape
    training_set = TrainingSet(n_classes, n_rows, n_rows, batch.labels.numpy())
    loss = Objective(LOSSES[name](name=name, **settings)).build(training_set)
    loss.epoch = epoch
    return loss


def entropy(p):
    return cross(p, p)


@pytest.mark.parametrize(
    ("name", "settings", "present", "unknown", "absent"),
    [
        ("bce", {}, positive(0.8), 0, negative(0.1)),
        ("bce", {"b": 0.5}, positive(0.8), 0, 0.5 * negative(0.1)),
        ("an", {}, positive(0.8), negative(0.3), negative(0.1)),
        ("wan", {}, positive(0.8), negative(0.3) / 2, negative(0.1)),
        ("wan", {"gamma": 0.05, "a": 1, "b": 0.5}, positive(0.8), 0.05 * negative(0.3), 0.55 * negative(0.1)),
        ("ls", {}, cross(0.8, 0.95), cross(0.3, 0.05), negative(0.1)),
        (
            "ls",
            {"epsilon": 0.2, "a": 1, "b": 0.2},
            cross(0.8, 0.9),
            cross(0.3, 0.1),
            cross(0.1, 0.1) + 0.2 * negative(0.1),
        ),
        ("em", {"b": 0.01}, positive(0.8), -0.2 * entropy(0.3), 0.01 * negative(0.1)),
        (
            "em",
            {"alpha": 0.1, "a": 1},
            positive(0.8),
            -0.1 * entropy(0.3),
            negative(0.1) - 0.1 * entropy(0.1),
        ),
    ],
)
def test_each_label_costs_what_the_formula_says(name, settings, present, unknown, absent):
    output, batch = given([[0.8, 0.3, 0.1]], [[1, -1, 0]])
    assert built(name, batch, **settings)(output, batch).item() == pytest.approx(
        (present + unknown + absent) / 3
    )


def test_entropy_maximisation_pulls_an_unknown_score_towards_a_half():
    output, batch = given([[0.9, 0.5, 0.1]])
    built("em", batch)(output, batch).backward()
    slope = 0.2 * 0.9 * 0.1 * log(9) / 3
    assert output.logits.grad[0].tolist() == pytest.approx([slope, 0, -slope], abs=1e-7)


@pytest.mark.parametrize(("name", "large"), [("ll-r", 0), ("ll-ct", positive(0.9)), ("ll-cp", positive(0.9))])
def test_the_largest_unknown_loss_is_rejected_or_corrected_but_never_a_known_negative(name, large):
    output, batch = given([[0.8, 0.9, 0.99], [0.3, 0.2, 0.1]], [[1, -1, 0], [-1, -1, -1]])
    rest = positive(0.8) + negative(0.99) + negative(0.3) + negative(0.2) + negative(0.1)
    first, second = (built(name, batch, epoch, delta_percent=25)(output, batch).item() for epoch in (1, 2))
    assert (first, second) == pytest.approx(((rest + negative(0.9)) / 6, (rest + large) / 6))


@pytest.mark.parametrize("name", ["ll-r", "ll-ct", "ll-cp"])
def test_the_share_of_large_losses_grows_by_delta_percent_an_epoch(name):
    output, batch = given(np.random.default_rng(0).uniform(0.1, 0.9, (10, 100)))
    loss, spared = built(name, batch, delta_percent=0.1), []
    for loss.epoch in range(1, 6):
        (gradient,) = torch.autograd.grad(loss(output, batch), output.logits)
        spared.append(int((gradient <= 0).sum()))
    assert spared == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("name", "later"), [("ll-ct", negative(0.2)), ("ll-cp", positive(0.2))])
def test_only_a_permanent_correction_outlasts_the_score_that_caused_it(name, later):
    output, batch = given([[0.9, 0.1]])
    loss = built(name, batch, epoch=2, delta_percent=1)
    loss(output, batch)
    assert loss(*given([[0.2, 0.7]])).item() == pytest.approx((later + positive(0.7)) / 2)


def test_role_is_the_mean_of_the_networks_term_and_the_tables():
    network, table = [0.8, 0.3, 0.1], [0.9, 0.6, 0.2]
    output, batch = given([network], [[1, -1, 0]])
    loss = built("role", batch, expected=2, count_weight=0.5, a=1, b=0.05)
    start = loss.table.sigmoid()[0].tolist()
    assert start == pytest.approx([0.995, 0.5, 0.005], abs=0.1)
    assert start[0] == pytest.approx(0.995)
    loss.table.data = torch.tensor([table]).logit()

    def term(own, other):
        labels = positive(own[0]) + sum(map(cross, own, other)) + 0.05 * negative(own[2])
        return labels / 3 + 0.5 * ((sum(own) - 2) / 3) ** 2

    value = loss(output, batch)
    assert value.item() == pytest.approx((term(network, table) + term(table, network)) / 2)
    value.backward()  # Neither side gets a gradient from being the other's teacher.
    for gradient, own, other in ((output.logits.grad, network, table), (loss.table.grad, table, network)):
        count = 2 * 0.5 * (sum(own) - 2) / 9 * own[1] * (1 - own[1])
        assert gradient[0, 1].item() == pytest.approx(((own[1] - other[1]) / 3 + count) / 2, rel=1e-4)


def test_predictions_are_pulled_to_their_recordings_mean_and_both_clips_of_one_recording_move_it():
    (term,) = regularizers(
        ConsistencySettings(predictions=0.1, predictions_rate=0.2), TrainingSet(1, 3, 3), int
    )
    means = term.mean.means[:, 0].tolist()
    assert all(0.4 <= mean <= 0.6 for mean in means)
    value = term(*given([[0.9], [0.7], [0.1]], recordings=[0, 0, 2]))
    assert value.item() == pytest.approx(
        0.1 * (cross(0.9, means[0]) + cross(0.7, means[0]) + cross(0.1, means[2])) / 3
    )
    twice = 0.8 * (0.8 * means[0] + 0.2 * 0.8) + 0.2 * 0.8
    assert term.mean.means[:, 0].tolist() == pytest.approx([twice, means[1], 0.8 * means[2] + 0.2 * 0.1])


def test_embeddings_are_pulled_to_their_recordings_mean():
    (term,) = regularizers(
        ConsistencySettings(embeddings=0.1, embeddings_rate=0.5), TrainingSet(1, 1, 1), lambda: 2
    )
    assert term(*given([[0.5]], embedding=[[2.0, 4.0]])).item() == pytest.approx(0.1 * (4 + 16) / 2)
    assert term(*given([[0.5]], embedding=[[0.0, 5.0]])).item() == pytest.approx(0.1 * (1 + 9) / 2)


def test_a_label_without_a_time_is_set_against_the_summed_odds_of_its_bag():
    output, batch = given([[0.9, 0.4], [0.1, 0.3], [0.2, 0.6], [0.7, 0.5]], [[-1, 0]] * 2 + [[1, 0], [0, 0]])
    somewhere = torch.zeros(2, 2, 2, dtype=torch.bool)
    somewhere[0, :, 0] = True
    pooled, told = pool(output, batch._replace(somewhere=somewhere))
    assert pooled.logits.sigmoid().flatten().tolist() == pytest.approx(
        [82 / 91, 0.4, 82 / 91, 0.3, 0.2, 0.6, 0.7, 0.5]
    )
    assert told.labels.tolist() == [[1, 0], [1, 0], [1, 0], [0, 0]]
    built("bce", told)(pooled, told).backward()
    sure, unlikely = output.logits.grad[:2, 0].tolist()
    assert sure / unlikely == pytest.approx(81)  # One window holds the call, and not both.


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", [*LOSSES, "predictions", "embeddings", "pooling"])
def test_values_and_gradients_are_finite_at_logits_of_fifty(name, dtype):
    logits = torch.tensor([[50, -50, 50, -50]] * 3 + [[50, -50, -50, 50]], dtype=dtype, requires_grad=True)
    _, batch = given([[0.5] * 4] * 4, [[1] * 4, [0] * 4, [-1] * 4, [-1] * 4], recordings=[0, 0, 1, 1])
    if name in LOSSES:
        loss = built(name, batch, epoch=3)
    elif name == "pooling":
        loss, batch = built("an", batch), batch._replace(somewhere=batch.labels.view(2, 2, 4) < 0)
    else:
        (loss,) = regularizers(ConsistencySettings(**{name: 1}), TrainingSet(4, 4, 2), lambda: 4)
    value = sum(loss(*pool(Output(logits, logits), batch)) for _ in range(2))
    value.backward()
    assert value.dtype == torch.float32
    assert value.isfinite()
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [(["loss.name=LLR"], "Did you mean 'll-r'"), (["loss.name=ll-r", "loss.a=1"], "unknown key 'a'")],
)
def test_a_mistake_in_a_losss_settings_is_explained(overrides, message):
    with pytest.raises(UserError, match=message):
        load("demo", overrides)
