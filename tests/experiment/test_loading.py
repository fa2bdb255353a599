import pytest

from soundfold.errors import UserError
from soundfold.experiment.loading import dump, load, presets
from soundfold.experiment.variants import expand
from soundfold.hashing import digest

MANY = list(range(1, 300))


def loaded(tmp_path, text, *overrides):
    (tmp_path / "mine.yaml").write_text(text)
    return load(tmp_path / "mine.yaml", overrides)


@pytest.mark.parametrize("preset", presets())
def test_a_saved_experiment_reads_back_the_same(preset, tmp_path):
    experiment = load(preset)
    assert digest(loaded(tmp_path, dump(experiment)).model_dump()) == digest(experiment.model_dump())


def test_mappings_merge_key_by_key_through_files_and_overrides(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/base.yaml").write_text("extends: getnetupam\ndata: {root: audio}\ntrain: {epochs: 7}")
    experiment = loaded(tmp_path, "extends: base/base.yaml\ntrain.lr: 1e-4", "model.width=8")
    assert (experiment.train.epochs, experiment.train.lr, experiment.train.schedule) == (7, 1e-4, "halving")
    assert (experiment.model.width, experiment.name) == (8, "mine")
    assert experiment.data.root == str(tmp_path / "base/audio")


def test_a_new_name_drops_the_old_models_keys_and_the_same_name_keeps_them():
    assert load("getnetupam", ["model.name=cnn"]).model.model_dump() == {"name": "cnn", "width": 64}
    assert load("demo", ["model.name=arpan"]).model.width == 8


def test_a_folder_is_a_corpus_with_default_settings(tmp_path):
    assert load(tmp_path).data.root == str(tmp_path)


def test_overrides_alone_apply_to_the_demo():
    assert load("train.epochs=2").synthetic == load().synthetic is not None


def test_names_that_yaml_would_take_for_something_else_stay_text(tmp_path):
    experiment = loaded(tmp_path, "folds: {test: [NO, 2017, 2017-01-31]}", "name=take #2: birds")
    assert (experiment.folds.test, experiment.name) == (["NO", "2017", "2017-01-31"], "take #2: birds")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_reads(tmp_path, encoding):
    (tmp_path / "mine.YML").write_bytes("name: Ærø\r\ntrain:\r\n  epochs: 2\r\n".encode(encoding))
    experiment = load(tmp_path / "mine.YML")
    assert (experiment.name, experiment.train.epochs) == ("Ærø", 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", "train: unknown key 'epoch'. Did you mean 'epochs'"),
        ("modle: {}", "Did you mean 'model'"),
        ("model: {name: resnet18, width: 3}", "unknown key 'width'"),
        ("train: {epochs: many}", "train.epochs: input should be a valid integer.*'many'"),
        ("train: {lr: .nan}", "train.lr"),
        ("seed: 1\nseed: 2", "mine.yaml, line 2.*duplicate key"),
        ("train:\n\tepochs: 3", "mine.yaml, line 2"),
        ("- train", "key: value"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: getnetupan", "Did you mean 'getnetupam'"),
        ("name: !!python/name:os.getcwd", "cannot read this as YAML"),
        ("sweep: {search: {train.lr: {log: [0, 1]}}}", "starts above zero"),
        (
            "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases expand",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_in_a_file_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        loaded(tmp_path, text)


def test_a_grid_is_crossed_with_the_variants():
    variants = expand(
        load("demo", ["sweep.grid.model.width=[2, 4]", "sweep.variants.min-max.train.epochs=1"])
    )
    assert [(one.name, one.settings.model.width, one.settings.train.epochs) for one in variants[:2]] == [
        ("min-max,width=2", 2, 1),
        ("min-max,width=4", 4, 1),
    ]
    assert variants[3].axes == {"variant": "noise-floor", "model.width": 4}


def test_null_drops_an_inherited_variant_and_a_bare_name_is_a_variant(tmp_path):
    experiment = loaded(tmp_path, "extends: demo\nsweep:\n  variants:\n    min-max: null\n    as-is:\n")
    assert [variant.name for variant in expand(experiment)] == ["noise-floor", "as-is"]
    assert [variant.name for variant in expand(load("demo", ["sweep=null"]))] == ["default"]


def test_a_variant_that_sets_a_searched_key_is_not_searched():
    variants = expand(load("demo", ["sweep.search.train.lr=[0.1, 0.2]", "sweep.variants.min-max.train.lr=1"]))
    assert [list(variant.search) for variant in variants] == [[], ["train.lr"]]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epochs", "no override"),
        ("sweep.grid.folds.inner=[2, 3]", "sweep.grid cannot set folds.inner"),
        ("sweep.grid.model.widht=[2]", "Did you mean 'width'"),
        ("sweep.grid.model.width=[2, 2]", "Two variants"),
        ("sweep.grid.features.normalize=[floor]", "Keep one"),
        ("sweep.search.features.window_s=[4, 8]", "sweep.search cannot set"),
        ("sweep.search.model.width={integer: [0, 4]}", "model.width"),
        ("sweep.reference=minmax", "Did you mean 'min-max'"),
        (
            f"sweep.grid={{train.lr: {MANY}, train.epochs: {MANY}, model.width: {MANY}}}",
            "limit is 1,000",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_in_a_sweep_is_named(override, message):
    with pytest.raises(UserError, match=message):
        expand(load("demo", [override]))
