"""A run folder on a disk that fills up, and a checkpoint that was damaged."""

import subprocess

import pytest
from pandas.testing import assert_frame_equal

import soundfold
from tests.cluster.services import Program
from tests.faults.runs import diary, experiment, scores
from tests.support import COMMAND

ON_A_SMALL_DISK = """
disk=$1; shift
mount -t tmpfs -o size=64m tmpfs "$disk"
"$@" --out "$disk/out" & run=$!
until grep -qs '"epoch": 2' "$disk/../diary"; do kill -0 $run || exit; sleep 0.1; done
cat /dev/zero >"$disk/ballast" 2>/dev/null
rm "$disk/../hold-2"
wait $run; echo "status $?"
rm "$disk/ballast"
"$@" --out "$disk/out"; echo "status $?"
cp -r "$disk/out" "$disk/../kept"
"""
PRIVATE_MOUNTS = ["unshare", "--mount", "--map-root-user"]


@pytest.fixture(scope="module")
def unbroken(ray_running, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return soundfold.run(*experiment(folder), out=folder / "out")


@pytest.mark.slow
def test_a_full_disk_stops_the_run_with_a_message_and_it_carries_on_once_there_is_room(unbroken, tmp_path):
    if subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True).returncode:
        pytest.skip("A small disk cannot be mounted here")
    (tmp_path / "disk").mkdir()
    (tmp_path / "hold-2").touch()
    script = [
        "bash",
        "-c",
        ON_A_SMALL_DISK,
        "bash",
        tmp_path / "disk",
        *COMMAND,
        "run",
        *experiment(tmp_path),
    ]
    with Program([*PRIVATE_MOUNTS, *script], tmp_path / "log") as shell:
        shell.wait()
    full, _, afterwards = shell.output.partition("status 2\n")
    assert "Error: The disk is full" in full
    assert "Traceback" not in shell.output
    assert afterwards.endswith("status 0\n")
    assert_frame_equal(scores(type(unbroken).open(tmp_path / "kept")), scores(unbroken), check_exact=True)


def test_a_half_written_checkpoint_means_training_from_the_start_to_the_same_scores(unbroken, tmp_path):
    arguments = experiment(tmp_path, trouble="bug", epochs=[3])
    with pytest.raises(soundfold.TrialsFailed):
        soundfold.run(*arguments, out=tmp_path / "out")
    damaged, _ = tmp_path.glob("out/trials/*/checkpoint.safetensors")
    damaged.write_bytes(damaged.read_bytes()[: damaged.stat().st_size // 2])
    run = soundfold.run(*arguments, out=tmp_path / "out")
    assert sorted(diary(tmp_path).groupby("trial")["epoch"].agg(list)) == [[1, 2, 3, 1, 2, 3], [1, 2, 3, 3]]
    assert_frame_equal(scores(run), scores(unbroken), check_exact=True)
