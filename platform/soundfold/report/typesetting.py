"""Tables of formatted cells as Markdown and as LaTeX. All of their text is escaped here, and only here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

PANELS_ACROSS = 3
ROWS_A_PAGE = 40
FLOATS_AT_ONCE = 10
"""LaTeX stops when too many tables wait for a page."""

_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "#$%&_{}"},
        # After the line break that ends a row, these would be read as its arguments.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    deviations: Sequence[str] | None = None
    """Beside each cell; empty where it has none."""


@dataclass(frozen=True)
class Table:
    """A row for each variant, and named panels of columns, such as one for each block."""

    title: str
    legend: str
    variants: Sequence[str]
    panels: dict[str, list[Column]]


def markdown(tables: Sequence[Table]) -> str:
    """Markdown has no headings that span columns, so panels come one below the other."""
    parts = []
    for table in tables:
        parts += [f"## {_markdown_text(table.title)}", _markdown_text(table.legend)]
        for name, columns in table.panels.items():
            if name:
                parts.append(f"### {_markdown_text(name)}")
            cells = [["Variant", *table.variants], *([c.heading, *_with_deviations(c)] for c in columns)]
            head, *body = (f"| {' | '.join(map(_markdown_text, row))} |" for row in zip(*cells, strict=True))
            parts.append("\n".join([head, "|---|" + "--:|" * len(columns), *body]))
    return "\n\n".join(parts) + "\n"


def _with_deviations(column: Column) -> Sequence[str]:
    if column.deviations is None:
        return column.cells
    return [" ± ".join(filter(None, pair)) for pair in zip(column.cells, column.deviations, strict=True)]


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=/)|(?<=www)\.", r"\\\g<0>", _one_line(text))


def latex(tables: Sequence[Table]) -> str:
    """Floats for `\\input`, with panels side by side. A table too wide or long for a page is continued."""
    floats = [
        _float(table, list(table.panels)[left : left + PANELS_ACROSS], top, continued=bool(left or top))
        for table in tables
        for left, top in product(
            range(0, len(table.panels), PANELS_ACROSS), range(0, len(table.variants), ROWS_A_PAGE)
        )
    ]
    batches = ("\n".join(floats[at : at + FLOATS_AT_ONCE]) for at in range(0, len(floats), FLOATS_AT_ONCE))
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "\\clearpage\n".join(batches)


def _float(table: Table, panels: list[str], top: int, *, continued: bool) -> str:
    rows = slice(top, top + ROWS_A_PAGE)
    cells = [["Variant", *map(_latex_text, table.variants[rows])]]
    spans, rules = [""], ""
    for name in panels:
        before = len(cells)
        for column in table.panels[name]:
            cells.append([_latex_text(text) for text in (column.heading, *column.cells[rows])])
            if column.deviations is not None:
                cells.append([r"$\sigma$", *(rf"\scriptsize {text}" for text in column.deviations[rows])])
        spans.append(rf"\multicolumn{{{len(cells) - before}}}{{c}}{{{_latex_text(name)}}}")
        rules += rf"\cmidrule(lr){{{before + 1}-{len(cells)}}}"
    head, *body = (" & ".join(row) + r" \\" for row in zip(*cells, strict=True))
    caption = f"{table.title}, continued." if continued else f"{table.title}. {table.legend}"
    lines = [
        r"\begin{table*}[tp]",
        r"\centering\small\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_latex_text(caption)}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(cells) - 1)}}}",
        r"\toprule",
        *([" & ".join(spans) + r" \\", rules] if any(panels) else []),
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _latex_text(text: str) -> str:
    # Two hyphens in a row would become a dash.
    return re.sub(r"-(?=-)", "-{}", _one_line(text).translate(_LATEX))


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text)
