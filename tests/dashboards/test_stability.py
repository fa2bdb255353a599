"""The live page in headless Chromium, while a tracker writes to real MLflow."""

import pytest
from playwright.sync_api import expect

from soundfold.experiment.settings import TrackingSettings
from soundfold.experiment.trials import FoldKey
from soundfold.report.findings import Findings
from soundfold.tracking.database import Database
from soundfold.tracking.tracker import Tracker, root_key
from tests.cluster.services import wait_for
from tests.dashboards.browsing import MARKUP, dashboard, visiting
from tests.report.simulated import simulate

pytestmark = pytest.mark.slow


def test_the_page_follows_a_sweep_and_compares_it_with_another(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path, MARKUP[:2], ["site-1", "site-2"])
    tracker, first = Tracker(folder, TrackingSettings()), folder.trials.iloc[0]
    history = Findings(folder).result(first["trial"])["history"]
    tracker.progressed(FoldKey(MARKUP[0], "site-1", 0, 0), first["trial"], history[:5])
    wait_for(lambda: Database.of(folder).holds(root_key(folder)), "the run to be in MLflow")
    with dashboard("stability", folder.url, finished_run.url) as (_, url), visiting(url) as page:
        expect(page.locator(".run").first).to_contain_text("1 running, 7 pending of 8 trials")
        expect(page.locator(".run").last).to_contain_text("12 done of 12 trials")
        expect(page.get_by_role("heading", name="Training now")).to_be_visible()
        expect(page.get_by_text("These runs test different blocks")).to_be_visible()

        tracker.replay()
        assert tracker.close() is None
        expect(page.locator(".run").first).to_contain_text("8 done of 8 trials")
        figure = page.locator(".js-plotly-plot").first
        expect(figure).to_contain_text(f"1: {MARKUP[0]}")
        expect(figure).to_contain_text("2: noise-floor")
        assert page.evaluate("window.ran") is None

        page.locator("#runs").click()
        page.get_by_role("option", name="simulated").click()
        page.keyboard.press("Escape")
        expect(figure).to_contain_text("noise-floor (recommended)")
        page.locator("#measure").click()
        page.get_by_role("option", name="Call recall").click()
        expect(figure.locator(".xtitle")).to_have_text("Call recall")
