import pickle

import pytest

from soundfold import plugins
from soundfold.errors import UserError
from tests.training.in_process import Bench

MODEL = """
from torch import nn
from sizes import HIDDEN

def net(shape, n_classes, bias=True):
    return nn.Sequential(nn.Flatten(), nn.Linear(shape[0] * shape[1], HIDDEN), nn.Linear(HIDDEN, n_classes, bias))

class Hinge(nn.Module):
    def __init__(self, training_set):
        super().__init__()

    def forward(self, output, batch):
        return ((1 - output.logits * (2 * batch.labels - 1)).relu() * (batch.labels >= 0)).mean() + 100
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    (tmp_path / "sizes.py").write_text("HIDDEN = 3\n")
    return tmp_path / "mine.py"


def test_a_users_model_and_loss_train(source, tmp_path):
    bench = Bench(tmp_path, f"model.name={source}:net", "model.bias=false", f"loss.name={source}:Hinge")
    result, weights, _ = bench.run()
    assert set(weights) == {"network.1.weight", "network.1.bias", "network.2.weight"}
    assert result["history"][0]["train_loss"] > 100


def test_editing_the_source_or_what_it_imports_changes_the_trial(source, tmp_path):
    def trial_id():
        return Bench(tmp_path, f"model.name={source}:net").plan().id

    ids = [trial_id(), trial_id()]
    source.write_text(MODEL.replace("bias=True", "bias=False"))
    ids.append(trial_id())
    source.with_name("sizes.py").write_text("HIDDEN = 44\n")
    assert ids[0] == ids[1]
    assert len({*ids, trial_id()}) == 3


def test_the_source_travels_to_a_node_that_lacks_it(source):
    sent = pickle.dumps(plugins.find(f"{source}:net"))
    source.unlink()
    source.with_name("sizes.py").unlink()
    assert pickle.loads(sent).build((2, 2), 5)[2].in_features == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.name={}:missing"], "no class or function called 'missing'"),
        (["model.name=no_such_package:net"], "Cannot import"),
        (["model.name={}:net", "model.bais=false"], "unexpected keyword argument 'bais'"),
    ],
)
def test_a_mistake_in_naming_a_model_is_explained(source, tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        Bench(tmp_path, *(override.format(source) for override in overrides)).plan()
