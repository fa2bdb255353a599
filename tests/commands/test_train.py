import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from soundfold.commands.predict import predict
from soundfold.commands.train import train
from soundfold.detect.bundle import load_detector, save_detector
from soundfold.errors import UserError
from soundfold.results.folder import RunFolder
from tests.support import TINY


@pytest.fixture(scope="module")
def run(finished_run, tmp_path_factory):
    return RunFolder(str(shutil.copytree(finished_run.url, tmp_path_factory.mktemp("train") / "run")))


@pytest.fixture(scope="module")
def ensemble(run, tmp_path_factory):
    train(run.url, out=(out := tmp_path_factory.mktemp("ensemble")), ensemble=True)
    return out


@pytest.fixture
def recording(run):
    return min(Path(run.manifest.corpus.root).rglob("*.wav"))


def card(bundle):
    return json.loads((bundle / "detector.json").read_text())["card"]


def trained(run):
    return {
        path: path.stat().st_mtime_ns for path in Path(run.url).glob("final/trials/*/weights.safetensors")
    }


def test_the_default_is_one_model_of_the_chosen_variant_with_its_held_out_scores(run, ensemble, tmp_path):
    detector = train(run.url, out=tmp_path)

    assert {path.name for path in tmp_path.iterdir()} == {"README.md", "detector.json", "weights.safetensors"}
    assert load_detector(tmp_path).id == detector.id
    assert (card(tmp_path)["variant"], detector.features.normalize) == ("noise-floor", "floor")
    assert [block["name"] for block in card(tmp_path)["blocks"]] == ["site-1", "site-2", "site-3"]
    wanted = "variant == 'noise-floor' and level == 'window' and scope == 'macro' and metric == 'ap'"
    text = (tmp_path / "README.md").read_text()
    assert f"| downsweep | macro | {run.summary.query(wanted)['mean'].item():.3f} |" in text
    assert "best of several" in text
    assert card(tmp_path)["validation"][0]["ap"] > 0.7


def test_an_ensemble_scores_the_mean_of_its_members(run, ensemble, recording, tmp_path):
    detector, alone = load_detector(ensemble), []
    for at, member in enumerate(detector.members):
        save_detector(replace(detector, members=(member,)), str(tmp_path / f"member-{at}"), {}, "")
        alone.append(
            predict(tmp_path / f"member-{at}", recording, out=tmp_path / f"out-{at}").scores["score"]
        )

    together = predict(ensemble, recording, out=tmp_path / "out").scores["score"]

    assert len(alone) == 2
    assert not np.allclose(*alone, atol=1e-3)
    np.testing.assert_allclose(together, np.mean(alone, axis=0), atol=1e-6)
    theirs = run.table("ensembles").query("variant == 'noise-floor' and level == 'window'")["ap"].mean()
    macro = next(
        row
        for row in card(ensemble)["held_out"]
        if (row["scope"], row["level"], row["metric"]) == ("macro", "window", "ap")
    )
    assert macro["mean"] == pytest.approx(theirs)


def test_another_aim_moves_the_threshold_and_trains_nothing(run, ensemble, tmp_path):
    before = trained(run)
    keen = train(run.url, out=tmp_path, ensemble=True, recall=0.99)
    assert card(tmp_path)["validation"][0]["recall"] >= 0.99
    wary = train(run.url, out=tmp_path, fp_per_hour=5)
    assert card(tmp_path)["validation"][0]["fp_per_hour"] <= 5
    assert keen.thresholds < wary.thresholds
    assert trained(run) == before
    assert [path.name for path in tmp_path.glob("weights*")] == ["weights.safetensors"]


def test_a_card_does_not_claim_the_scores_of_other_settings(run, tmp_path):
    train(
        run.url,
        "train.epochs=1",
        f"train.start={run.path('trials', run.trials['trial'].iloc[-1])}",
        out=tmp_path,
    )
    assert card(tmp_path)["held_out"] == []
    assert "not those that it scored" in (tmp_path / "README.md").read_text()


def test_an_experiment_of_one_site_with_a_search_needs_no_run(ray_running, tmp_path):
    search = "sweep={search: {train.lr: [0.01, 0.02]}, candidates: 2}"
    train(
        "demo",
        *TINY,
        "synthetic.sites=1",
        "train.epochs=1",
        search,
        variant="min-max",
        out=tmp_path / "model",
        work=tmp_path / "work",
    )
    assert card(tmp_path / "model")["settings"]["train"]["lr"] in (0.01, 0.02)
    assert "No finished run" in card(tmp_path / "model")["held_out_note"]


def test_the_registry_holds_a_model_that_predict_and_mlflow_load(run, ensemble, recording, tmp_path):
    import mlflow

    uri = f"sqlite:///{run.path('mlflow.db')}"
    train(run.url, out=tmp_path / "model", ensemble=True, register="downsweeps")
    expected = predict(ensemble, recording, out=tmp_path / "direct").scores["score"]
    client = mlflow.MlflowClient(uri, uri)
    client.set_registered_model_alias("downsweeps", "best", "1")

    for at, address in enumerate(
        ["models:/downsweeps/1", "models:/downsweeps/latest", "models:/downsweeps@best"]
    ):
        assert (
            predict(address, recording, f"tracking.uri={uri}", out=tmp_path / str(at))
            .scores["score"]
            .equals(expected)
        )
    loaded = mlflow.pyfunc.load_model(client.get_model_version_download_uri("downsweeps", "1"))
    # With every thread of this process, sums are rounded in another order.
    np.testing.assert_allclose(loaded.predict([str(recording)])["score"], expected, atol=5e-3)
    with pytest.raises(UserError, match="Cannot load models:/downsweeps/9"):
        predict("models:/downsweeps/9", recording, f"tracking.uri={uri}", out=tmp_path / "none")


def test_mistakes_are_named_before_training(run, tmp_path):
    with pytest.raises(UserError, match="Did you mean 'noise-floor'"):
        train(run.url, out=tmp_path, variant="noisefloor")
    with pytest.raises(UserError, match="holds other files"):
        train(run.url, out=run.url)
