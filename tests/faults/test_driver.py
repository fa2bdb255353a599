"""One run that is interrupted, joined by a second driver, killed, and then left to finish."""

import os
import signal
from types import SimpleNamespace

import pytest
from pandas.testing import assert_frame_equal

import soundfold
from soundfold.results.folder import RunFolder
from tests.cluster.services import is_alive, title, wait_for
from tests.faults.runs import check_mlflow, diary, experiment, scores, start
from tests.support import command

SITES = ("site-1", "site-2", "site-3")


def finished(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("trials/*/result.json")}


def ray_processes(driver):
    """But for Ray's idle agents, which take a minute to leave."""
    return [process for process in driver.family() if "Agent" not in title(process)]


@pytest.fixture(scope="module")
def story(ray_running, tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    out, told = folder / "out", SimpleNamespace()
    arguments = [*experiment(folder, SITES, pause_s=0.3), "cluster.trials_at_once=2", "--out", out]

    (folder / "hold-2").touch()
    with start(folder, *arguments) as driver:
        driver.until(lambda: (diary(folder)["epoch"] == 2).any(), "a second epoch")
        told.second = command("run", *arguments)
        family = ray_processes(driver)
        os.killpg(driver.process.pid, signal.SIGINT)  # As a terminal does.
        told.interrupted = driver.wait(60), driver.output
        wait_for(lambda: not any(map(is_alive, family)), "Ray to end after Ctrl-C", 30)
    (folder / "hold-2").unlink()

    with start(folder, *arguments) as driver:
        driver.until(lambda: len(finished(out)) >= 2, "two finished trials")
        family = ray_processes(driver)
        driver.process.kill()
        told.finished_before = finished(out)
        wait_for(lambda: not any(map(is_alive, family)), "Ray to end with its driver", 30)
    told.trained_before = {path: path.stat().st_mtime_ns for path in out.glob("trials/*/training.json")}

    told.run = soundfold.run(*arguments[:-2], out=out)
    told.diary, told.out = diary(folder), out
    told.unbroken = soundfold.run(*experiment(folder / "unbroken", SITES), out=folder / "unbroken" / "out")
    return told


def test_a_second_driver_is_turned_away(story):
    assert story.second.returncode == 2
    assert "Another run (process" in story.second.stderr
    assert "Traceback" not in story.second.stderr


def test_ctrl_c_ends_the_run_with_a_message(story):
    status, output = story.interrupted
    assert status == 130
    assert output.strip().endswith("the same command carries on.")
    assert "Traceback" not in output


def test_a_killed_run_ends_with_the_numbers_of_an_unbroken_one(story):
    assert_frame_equal(scores(story.run), scores(story.unbroken), check_exact=True)
    assert_frame_equal(story.run.summary, story.unbroken.summary, check_exact=True)


def test_no_finished_trial_is_repeated(story):
    assert 2 <= len(story.finished_before) < 6
    assert story.finished_before.items() <= finished(story.out).items()
    assert all(path.stat().st_mtime_ns == written for path, written in story.trained_before.items())


def test_only_the_epochs_that_were_under_way_are_repeated(story):
    begun = story.diary.groupby("trial")["epoch"].agg(list)
    assert all(epochs == sorted(epochs) for epochs in begun)
    assert 6 * 3 < len(story.diary) <= 6 * 3 + 2 * 2  # Two trials were running at each of two stops.


def test_mlflow_has_no_duplicate_or_dangling_run(story):
    check_mlflow(f"sqlite:///{story.out}/mlflow.db", RunFolder.open(story.out))
