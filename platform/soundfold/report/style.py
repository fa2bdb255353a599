"""What the figures share: colours, safe text and a grid of panels.

A figure is Plotly's JSON as plain dicts. Its classes would check every value, which takes longer than all the
rest of a report; the tests put each figure through them.
"""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Figure = dict[str, Any]

BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
)
"""Okabe and Ito's colours, which stay apart in each kind of colour blindness. None is the only cue."""
INK, GREY, PALE = "#1c232b", "#68727d", "#e3e7eb"
DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
FONT = {"family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif", "size": 13, "color": INK}
CHARACTER_PX = 7.4
WIDTH_PX = 1080
"""What a figure gets on a laptop. Figures stretch, and only their spacing is worked out for this width."""
LONGEST_NAME = 56

CONFIG = {
    "responsive": True,
    "displaylogo": False,
    "modeBarButtons": [["toImage", "resetScale2d"]],  # Plotly's own set has a button that uploads the data.
    "toImageButtonOptions": {"format": "svg"},
}


@dataclass(frozen=True)
class Roles:
    """The variants that stand out. A run can have more variants than there are colours to tell apart."""

    recommended: str | None = None
    reference: str | None = None

    def colour(self, variant: str) -> str:
        return BLUE if variant == self.recommended else VERMILION if variant == self.reference else GREY

    def of(self, variant: str) -> str:
        named = (("recommended", self.recommended), ("reference", self.reference))
        return ", ".join(role for role, holder in named if holder == variant)

    def label(self, variant: str) -> str:
        return shortened(variant) + (f" ({role})" if (role := self.of(variant)) else "")


def shortened(name: str, most: int = LONGEST_NAME) -> str:
    """Keeps both ends, since the names of a grid differ at either.

    >>> shortened("width=8,attention=spatial", 16)
    'width=8…=spatial'
    """
    return name if len(name) <= most else f"{name[: (most - 1) // 2]}…{name[-(most // 2) :]}"


def text(*lines: object) -> str:
    """Lines that Plotly shows as they are. It would otherwise read tags and links in them."""
    return "<br>".join(html.escape(str(line), quote=False) for line in lines)


def name_axis(names: Sequence[str]) -> dict[str, Any]:
    """Names at 0, 1, 2 from the top. Given the names themselves, Plotly takes some for numbers or dates."""
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [text(name) for name in names],
        "range": [len(names) - 0.4, -0.6],
        "fixedrange": True,
        "automargin": True,
    }


def margin_for(names: Sequence[str]) -> int:
    return round(CHARACTER_PX * max(map(len, names), default=0)) + 16


@dataclass
class Panels:
    """Titled panels with the same axes, in rows of equal length."""

    titles: Sequence[str]
    x_axis: dict[str, Any]
    y_axis: dict[str, Any]
    height_px: int = 260
    most_across: int = 4
    left_px: int = 64
    legend: bool = False
    same_x: bool = True
    traces: list[dict[str, Any]] = field(default_factory=list)

    def add(self, panel: int, **trace: Any) -> None:
        number = panel + 1 if panel else ""
        defaults = {
            "type": "scatter",
            "showlegend": False,
            "hoverinfo": "text" if "hovertext" in trace else "skip",
        }
        self.traces.append(defaults | {"xaxis": f"x{number}", "yaxis": f"y{number}"} | trace)

    def figure(self) -> Figure:
        rows = math.ceil(len(self.titles) / self.most_across)
        across = math.ceil(len(self.titles) / rows)
        between_px, gap, top_px = 62, 0.03, 64 if self.legend else 34
        inner_px = rows * self.height_px + (rows - 1) * between_px
        width = (1 - gap * (across - 1)) / across
        layout: dict[str, Any] = {
            "height": inner_px + top_px + 52,
            "margin": {"l": self.left_px, "r": 20, "t": top_px, "b": 52},
            "font": FONT,
            "hovermode": "closest",
            "showlegend": self.legend,
            "legend": {"orientation": "h", "x": 0, "y": 1 + 28 / inner_px, "yanchor": "bottom"},
            "annotations": [],
        }
        longest = round((WIDTH_PX - self.left_px) * width / (CHARACTER_PX + 0.6))
        plain = {
            "gridcolor": PALE,
            "zeroline": False,
            "showline": True,
            "ticklabelstandoff": 4,
            "linecolor": GREY,
        }
        for panel, title in enumerate(self.titles):
            (row, column), number = divmod(panel, across), panel + 1 if panel else ""
            left, top = column * (width + gap), 1 - row * (self.height_px + between_px) / inner_px
            x: dict[str, Any] = {"domain": [left, min(left + width, 1)], "anchor": f"y{number}"}
            y: dict[str, Any] = {
                "domain": [max(top - self.height_px / inner_px, 0), top],
                "anchor": f"x{number}",
            }
            if panel:
                x["matches"], y["matches"] = "x" if self.same_x else None, "y"
            if row < rows - 1:
                x["title"] = None
            if column:
                y |= {"title": None, "showticklabels": False}
            layout[f"xaxis{number}"], layout[f"yaxis{number}"] = (
                plain | self.x_axis | x,
                plain | self.y_axis | y,
            )
            layout["annotations"].append(
                {"text": f"<b>{text(shortened(title, longest))}</b>", "showarrow": False, "yanchor": "bottom"}
                | {"x": left + width / 2, "y": top, "xref": "paper", "yref": "paper", "xanchor": "center"}
            )
        return {"data": self.traces, "layout": layout}


def titled(title: str, **axis: Any) -> dict[str, Any]:
    return {"title": {"text": text(title), "standoff": 8}} | axis
