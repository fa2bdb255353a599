"""The report in headless Chromium, with no network."""

import itertools
from pathlib import Path

import pytest
from playwright.sync_api import expect

from soundfold.commands.report import report
from tests.dashboards.browsing import MARKUP, visiting
from tests.report.simulated import ABLATION, simulate


def test_the_report_draws_its_figures_and_answers_the_reader(finished_run):
    with visiting(Path(finished_run.path("report.html")).as_uri()) as page:
        expect(page.locator("figure:visible .cartesianlayer")).to_have_count(7)
        assert page.locator("img").evaluate_all(
            "images => images.length && images.every(one => one.naturalWidth)"
        )
        page.get_by_role("link", name="Every fold").click()
        page.get_by_label("Measure").select_option("Call recall")
        figure = page.locator("#every-fold figure:visible")
        expect(figure.locator(".xtitle")).to_have_text("Call recall")
        figure.locator(".scatterlayer .point").last.hover(force=True)
        expect(figure.locator(".hoverlayer")).to_contain_text("±")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_names_with_markup_stay_text(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path, MARKUP[:2], MARKUP[1:3], classes=MARKUP[2:])
    with visiting(Path(report(folder)).as_uri()) as page:
        assert page.evaluate("window.ran") is None
        expect(page.locator("main :is(i, b, svg a, img:not([src^='data:']))")).to_have_count(0)
        for name in MARKUP[:2]:
            expect(page.locator("#verdict table")).to_contain_text(name)
            expect(page.locator("#every-fold figure:visible")).to_contain_text(name)
        for name in MARKUP[2:]:
            expect(page.locator("#classes figure")).to_contain_text(name)
            expect(page.locator("#methods")).to_contain_text(name)
        expect(page.locator("#worst-mistakes")).to_contain_text("recording <i>")


@pytest.mark.slow
def test_255_trials_stay_small_and_no_name_covers_another(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path, ABLATION, ["north", "east", "south"], folds=5, windows=21_600)
    path = Path(report(folder))
    assert path.stat().st_size < 15e6
    with visiting(path.as_uri()) as page:
        for section in ("mean-against-deviation", "cost"):
            names = page.locator(f"#{section} figure:visible .annotation-text")
            expect(names).to_have_count(17)
            for first, second in itertools.combinations([name.bounding_box() for name in names.all()], 2):
                assert any(
                    first[at] + first[size] <= second[at] or second[at] + second[size] <= first[at]
                    for at, size in (("x", "width"), ("y", "height"))
                )
