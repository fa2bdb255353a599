import socket
from pathlib import Path

import fsspec
import pytest
from playwright.sync_api import expect

from soundfold.commands.ui import ui
from soundfold.errors import UserError
from soundfold.results.folder import RunFolder
from soundfold.tracking.reading import Reader
from soundfold.tracking.viewing import opened
from tests.cluster.fixtures import s3, s3_server  # noqa: F401
from tests.dashboards.browsing import MARKUP, started, visiting
from tests.report.simulated import copied, simulate
from tests.support import COMMAND


def picture_of(database, run, folder):
    from mlflow import MlflowClient

    return Path(
        MlflowClient(database.uri).download_artifacts(run.run_id, "stability.png", folder)
    ).read_bytes()


def test_a_moved_folder_shows_its_own_artifacts(finished_run, tmp_path):
    folder = copied(finished_run, tmp_path / "moved")
    with opened(folder) as (database, run):
        Path(folder.path("mlartifacts", run.run_id, "artifacts", "stability.png")).write_bytes(b"its own")
        assert picture_of(database, run, tmp_path) == b"its own"


def test_a_run_at_a_url_without_a_database_is_rebuilt_and_left_as_it_was(finished_run, tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put(
        simulate(finished_run, tmp_path / "run").url, url := f"memory://{tmp_path.name}", recursive=True
    )
    before = memory.find(url)
    with opened(RunFolder.open(url)) as (database, run):
        assert Reader(database.uri).snapshot(run).places["status"].tolist() == ["done"] * 8
        assert picture_of(database, run, tmp_path).startswith(b"\x89PNG")
    assert memory.find(url) == before


@pytest.mark.slow
def test_a_run_in_s3_shows_the_artifacts_that_are_there(finished_run, s3, tmp_path):  # noqa: F811
    fsspec.filesystem("s3").put(finished_run.url, "whales/viewed", recursive=True, batch_size=1)
    with opened(RunFolder.open("s3://whales/viewed")) as (database, run):
        fsspec.filesystem("s3").pipe(
            f"whales/viewed/mlartifacts/{run.run_id}/artifacts/stability.png", b"in S3"
        )
        assert picture_of(database, run, tmp_path) == b"in S3"


def test_a_damaged_database_is_passed_over(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path, variants=["a"], blocks=["north"])
    Path(folder.path("mlflow.db")).write_bytes(b"cut off by a failed copy")
    with opened(folder) as (database, run):
        assert len(Reader(database.uri).snapshot(run).places) == 2


def test_a_port_that_is_taken_is_refused(finished_run):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="another --port"):
        ui(finished_run, port=taken.getsockname()[1])


def test_a_mistyped_database_is_not_created(tmp_path):
    with pytest.raises(UserError, match="no database"):
        Reader(f"sqlite:///{tmp_path}/mlflw.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_mlflows_pages_rank_compare_and_show_a_copied_run(finished_run, tmp_path):
    folder = copied(finished_run, tmp_path / "from the cluster")
    with started(*COMMAND, "ui", folder.url, "--port", 0) as (_, url), visiting(url, strict=False) as page:
        page.get_by_role("button", name="Close", exact=True).click()
        first = page.locator(".ag-row[row-index='0']")
        expect(first.first).to_contain_text("noise-floor")
        expect(first.filter(has_text="recommended")).to_contain_text(
            str(finished_run.table("choice")["ap"].iloc[-1])[:5]
        )
        page.locator(".ag-header input[type=checkbox]").first.click()
        page.get_by_role("button", name="Compare", exact=True).click()
        expect(page.get_by_text("features.normalize").first).to_be_visible()
        page.goto(url)
        page.reload()
        page.get_by_role("link", name="min-max").click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("stability.png").first.click()
        page.wait_for_function("[...document.images].some(image => image.naturalWidth > 1000)")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(url.split(":")[2].partition("/")[0])))


@pytest.mark.slow
def test_names_with_markup_stay_text_in_mlflow(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path, MARKUP[:2], MARKUP[1:3], classes=MARKUP[2:])
    with (
        started(*COMMAND, "ui", folder.url, "--port", 0) as (server, _),
        visiting(server.stdout.readline().split()[-1], strict=False) as page,
    ):
        expect(page.get_by_text(f"Use {MARKUP[1]}, the best on validation")).to_be_attached()
        expect(page.get_by_text(f"{MARKUP[0]}: ").first).to_be_attached()
        assert page.evaluate("window.ran") is None
