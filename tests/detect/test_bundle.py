import json

import pytest
import torch

from soundfold.detect.bundle import load_detector
from soundfold.detect.saliency import explain_inputs
from soundfold.errors import UserError
from tests.detect.loudness import loudness_bundle


@pytest.fixture
def bundle(tmp_path):
    return loudness_bundle(tmp_path / "model")


def test_own_source_travels_with_the_bundle_and_runs_only_if_trusted(bundle, tmp_path):
    source, witness = bundle / "source" / "loudness_model.py", tmp_path / "ran"
    source.write_text(source.read_text() + f"open({str(witness)!r}, 'w').close()\n")

    with pytest.raises(UserError, match="--trust"):
        load_detector(bundle)
    assert not witness.exists()
    assert load_detector(bundle, trust=True).build()(torch.ones(1, 1, 32, 40)).logits.item() == 3
    assert witness.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "newer soundfold"),
        ({"thresholds": []}, "threshold for each class"),
        ({"precision": "int4"}, "unfinished or damaged"),
        ({"members": ["gone.safetensors"]}, "gone.safetensors is missing"),
    ],
)
def test_a_bundle_that_cannot_be_used_says_why(bundle, change, message):
    description = bundle / "detector.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | change))
    with pytest.raises(UserError, match=message):
        load_detector(bundle, trust=True)


def test_what_is_no_model_is_named(bundle, tmp_path):
    for place in (tmp_path, bundle / "weights.safetensors"):
        with pytest.raises(UserError, match="is no model"):
            load_detector(place)


def test_saliency_lies_on_the_cell_that_decides_the_score(bundle):
    inputs = torch.zeros(9, 1, 32, 40)
    inputs[range(9), 0, range(9), 7] = 0.7

    explained = explain_inputs(load_detector(bundle, trust=True), inputs)

    assert (explained.saliency == (inputs[:, 0] > 0).numpy()).all()
    assert explained.scores == pytest.approx(0.5)
    assert explained.attention is None
