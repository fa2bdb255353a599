"""An analyst's session in headless Chromium, from real detections to the next run."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import soundfold
from tests.dashboards.browsing import dashboard, visiting
from tests.report.predicted import predicted

pytestmark = pytest.mark.slow


def press(page, key, progress):
    expect(page.locator("#yes")).to_be_enabled()
    page.keyboard.press(key)
    expect(page.locator("#progress")).to_contain_text(progress)


def test_a_review_by_keyboard_survives_being_killed(finished_run, tmp_path):
    folder, _ = predicted(finished_run, tmp_path)
    best = folder.detections.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def shows(page, at):
        expect(page.locator("#about")).to_contain_text(f"{best['file'][at]}, {best['start_s'][at]:.1f} to")

    with dashboard("review", folder.url) as (server, url), visiting(url) as page:
        shows(page, 0)
        expect(page.locator("#clip image")).to_have_count(2)
        page.keyboard.press("Space")
        page.wait_for_function("document.querySelector('audio').played.length > 0")
        box = page.locator("#clip").bounding_box()
        page.mouse.move(box["x"] + 0.45 * box["width"], box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.55 * box["width"], box["y"] + 100, steps=5)
        page.mouse.up()
        expect(page.locator("#clip .selectionlayer > path").first).to_be_attached()
        press(page, "a", "1 accepted")
        shows(page, 1)
        expect(page.locator("#clip .selectionlayer > path")).to_have_count(0)
        press(page, "a", "2 accepted")
        press(page, "r", "1 rejected")
        press(page, "u", "1 unsure")
        server.kill()

    saved = pd.read_csv(folder.path("verdicts.csv"))
    assert saved["present"].tolist() == ["yes", "yes", "no", "unsure"]
    shares = (saved["end_s"] - saved["start_s"]) / (best["end_s"] - best["start_s"])
    assert shares[0] < 0.3 < 0.9 < shares[1]

    with dashboard("review", folder.url) as (_, url), visiting(url) as page:
        expect(page.locator("#progress")).to_contain_text("2 accepted, 1 rejected, 1 unsure")
        shows(page, 4)
        press(page, "z", "0 unsure")
        shows(page, 3)
        page.get_by_text("Each day's best").click()
        expect(page.locator("#progress")).not_to_contain_text(f" {len(best) - 3} waiting")
        assert page.request.get(url, headers={"Host": "elsewhere.test"}).status == 400


def test_the_next_run_trains_on_the_verdicts(finished_run, tmp_path):
    from soundfold.detect.bundle import load_detector
    from soundfold.report.reviewing import Review

    folder, model = predicted(finished_run, tmp_path)
    review = Review(folder, load_detector(model))
    for place in review.detections.index:
        review.judge(place, "yes" if place % 2 else "no")
    run = soundfold.run(
        folder.path("verdicts.yaml"),
        "folds.inner=2",
        "model.width=4",
        "train.epochs=1",
        out=tmp_path / "next",
    )
    assert set(run.trials["status"]) == {"done"}
    labels = pd.read_parquet(run.path("trials", run.trials["trial"][0], "predictions.parquet"))["label"]
    assert {0, 1} == set(labels.dropna())
    assert labels.isna().mean() > 0.3
