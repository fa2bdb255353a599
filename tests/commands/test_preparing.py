from soundfold.commands.preparing import _key, lay_out
from soundfold.experiment.loading import load
from soundfold.results.folder import RunFolder
from tests.features.stored import noise
from tests.support import write_corpus


def test_derived_features_are_kept_for_their_corpus_and_not_forced_on_another(tmp_path):
    for name, rate in (("whales", 250), ("birds", 8000)):
        files = [f"{site}/{index}.wav" for site in "ab" for index in range(4)]
        audio = {file: noise(20, rate, seed) for seed, file in enumerate(files)}
        write_corpus(tmp_path / name, audio, [(file, "call", 1, 2) for file in files], rate)
    whales, birds = (load(tmp_path / name, ["folds.inner=2"]) for name in ("whales", "birds"))
    folder = RunFolder(str(tmp_path / "run"))
    with folder.claimed():
        folder.remember(_key(whales), {"features": {"sample_rate": 100, "window_s": 5}})
    assert lay_out(whales, folder, None).experiment.features.sample_rate == 100
    assert lay_out(birds, folder, None).experiment.features.sample_rate == 8000
