"""The report as one HTML file that needs no network."""

from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.io.json import to_json_plotly

from soundfold import storage
from soundfold.errors import UserError
from soundfold.report.findings import Findings
from soundfold.report.sections import SECTIONS
from soundfold.report.style import CONFIG

REPORT = "report.html"


def stylesheet() -> str:
    return (files(__package__) / "templates" / "page.css").read_text("utf-8")


def write_page(run: Findings, url: str | None = None) -> str:
    """Writes the page, by default as `report.html` in the run folder, and gives its URL."""
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    # Plotly's encoder writes NaN as null, and escapes what could end the script that holds the JSON.
    templates.filters |= {"json": to_json_plotly, "kind": lambda part: type(part).__name__}
    page = templates.get_template("report.html.j2").render(
        run=run,
        sections={title: parts for title, section in SECTIONS.items() if (parts := section(run))},
        stylesheet=stylesheet(),
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        config=CONFIG,
    )
    try:
        storage.write(url := url or run.folder.path(REPORT), page)
    except OSError as error:
        raise UserError(f"Cannot write {url}: {error.strerror or error}. Give --out another file.") from None
    return url
