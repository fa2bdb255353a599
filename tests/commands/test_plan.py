import json
from pathlib import Path

import soundfold
from tests.features.stored import noise
from tests.support import TINY, command, write_corpus

SITE_YEARS = (
    *("BallenyIslands2015", "Casey2014", "Casey2017", "ElephantIsland2013Aural", "ElephantIsland2014"),
    *("Greenwich64S2015", "Kerguelen2005", "Kerguelen2014", "Kerguelen2015", "MaudRise2014", "RossSea2014"),
)


def test_the_ablation_is_255_trials_on_the_papers_blocks(tmp_path):
    audio = {
        f"{name}/wav/{name[-4:] if name[-1].isdigit() else 2013}0101_000000.wav": noise(400, seed=at)
        for at, name in enumerate(SITE_YEARS)
    }
    write_corpus(tmp_path, audio, [(file, "BmD", 100, 104) for file in audio])
    done = command(
        "plan",
        "getnetupam-ablation",
        f"data.root={tmp_path}",
        "model.width=2",
        "train.batch_size=2",
        "--json",
    )
    plan = json.loads(done.stdout)
    assert (plan["trials"], len(plan["variants"]), len(plan["folds"])) == (255, 17, 15)
    assert plan["test_blocks"] == ["Kerguelen2015", "Casey2017", "BallenyIslands2015"]
    assert set(SITE_YEARS) - set(plan["blocks"]) == {"ElephantIsland2013Aural"}
    assert plan["estimated_s"] > 0


def test_a_plan_foretells_the_runs_windows_and_storage(finished_run, tmp_path):
    plan = soundfold.plan("demo", *TINY, out=tmp_path / "run")
    shards = Path(finished_run.url).glob("frames/*/*.f16")
    assert plan["frames_bytes"] == sum(shard.stat().st_size for shard in shards)
    assert plan["trials"] == finished_run.trials["trial"].nunique()
    assert plan["folds"][0]["test"] == finished_run.table("efficiency")["windows"].iloc[0]
    assert not (tmp_path / "run").exists()
