import json

import pytest
import torch

import soundfold
from soundfold.errors import UserError
from soundfold.models.building import Architecture, measure
from soundfold.models.settings import ArpanSettings, TimmSettings
from tests.support import command

PUBLISHED = {
    "vanilla": 9_057_793,
    "s+d+k+b": 9_163_073,
    "rand-flip": 9_163_073,
    "all-m": 9_163_073,
    "all-k": 4_900_673,
    "all-d": 4_866_049,
    "all": 4_968_769,
    "all-g": 4_968_769,
    "all-s": 4_968_769,
    "crnn": 2_217_793,
    "cann": 2_218_817,
    "all+saf": 4_968_872,
    "all+sa": 4_969_387,
    "all+caf": 4_985_441,
    "all+ca": 5_000_353,
    "all+mpf": 4_985_544,
    "all+mp": 5_000_971,
}


def test_the_ablation_has_the_papers_parameter_counts():
    sizes = {
        size["variant"]: size
        for size in json.loads(command("models", "getnetupam-ablation", "--json").stdout)
    }
    assert {name: size["parameters_with_statistics"] for name, size in sizes.items()} == PUBLISHED
    assert 7.9 < sizes["all+sa"]["gflops"] < 8


def test_the_baselines_have_the_papers_sizes():
    sizes = {
        size["variant"]: size["parameters_with_statistics"]
        for size in soundfold.list_models("getnetupam-baselines")
    }
    assert len(sizes) == 12
    assert (sizes["4sARP-N"], sizes["ARPA-N"], sizes["ARPA-FN"]) == (1_167_681, 4_969_387, 4_968_872)
    assert sizes["4sSCNN"] == pytest.approx(9.9e6, rel=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (33, 47), (200, 130)])
@pytest.mark.parametrize(
    "options", [{"attention": "both"}, {"sequence": "gru"}, {"sequence": "transformer"}], ids=str
)
def test_arpan_takes_any_width_and_input(shape, options):
    model = Architecture(ArpanSettings(width=3, **options), shape, n_classes=2).build()
    output = model(torch.rand(3, 1, *shape))
    output.logits.sum().backward()
    assert (output.logits.shape, output.embedding.shape, len(output.maps)) == ((3, 2), (3, 256), 6)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_noise_and_dropout_act_in_training_alone():
    model, inputs = Architecture(ArpanSettings(width=4), (16, 16), 1).build(), torch.rand(4, 1, 16, 16)
    assert not torch.equal(model(inputs).logits, model(inputs).logits)
    assert torch.equal(model.eval()(inputs).logits, model(inputs).logits)


@pytest.mark.parametrize(
    "settings",
    [{"name": "test_vit"}, {"name": "test_vit", "size": (32, 48)}, {"name": "test_resnet"}],
    ids=str,
)
def test_timm_models_take_a_window_of_any_shape(settings):
    assert measure(Architecture(TimmSettings(**settings), (20, 70), n_classes=3)).gflops > 0


def test_a_frozen_backbone_keeps_its_weights_and_statistics():
    model = Architecture(TimmSettings(name="test_resnet", freeze=True), (32, 32), 1).build().train()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    model(torch.rand(4, 1, 32, 32)).logits.sum().backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    changed = {name for name, value in model.state_dict().items() if not torch.equal(value, before[name])}
    assert changed == {"classifier.weight", "classifier.bias"}


def test_a_mistyped_model_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean 'resnet18'"):
        soundfold.list_models("demo", "model.name=resnet_18")
