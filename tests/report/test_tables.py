import io
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from soundfold.corpus.writing import unguard
from soundfold.report.tables import UNDEFINED, paper_tables
from soundfold.scoring.stability import FOLD_KEYS, summarize

BLOCKS = {"Kerguelen": (1180, 0.857, 4.33), "Casey": (553, 0.744, 12.9), "Balleny": (47, 0.367, 1.72)}
ODD_NAMES = [
    *("=1+1", "<b>", "NA", "a|b", "*x* _y_ `z`", "[1](u)", "50% & $5 #1", r"\input{x}", "a--b~^", "Côte"),
    *("&amp;", "http://a.b", "ends\\"),
]


def trials(variants=("a", "b"), blocks=BLOCKS, classes=("dcall",)):
    """Synthetic: two folds either side of each block's given figures."""
    rows = []
    for variant in variants:
        for block, (calls, ap, alarms) in blocks.items():
            scored = 1 if calls else np.nan
            for fold, shift in enumerate((-0.01, 0.01)):
                window = {"ap": ap + shift, "chance_ap": 0.05, "recall": 0.5, "precision": 0.5, "f1": 0.5}
                window |= {f"fp_per_hour_r{r}": alarms * (r / 90 + shift) for r in (75, 80, 85, 90)}
                window = {key: value * scored for key, value in window.items()} | {"fp_per_hour": 2.5}
                call = {"recall": 0.9 * scored, "precision": 0.6 * scored, "f1": 0.72 * scored}
                for name in classes:
                    for level, metrics in (("window", window), ("call", call | {"time_flagged": 0.1})):
                        keys = zip(FOLD_KEYS, (variant, block, fold, 0, name, level), strict=True)
                        rows.append({**dict(keys), "calls": float(calls), **metrics})
    return pd.DataFrame(rows)


def tables_of(table):
    variants = table["variant"].unique()
    efficiency = pd.DataFrame(
        {
            "variant": variants,
            "parameters": 4_967_339,
            "parameters_with_statistics": 4_969_387,
            "gflops": 7.912,
            "block": table["test_block"].iloc[0],
            "windows": 22_048,
            "inference_s": 27.78,
            "inference_s_per_window": 0.00126,
            "peak_memory_mb": 1234.5,
            "device": "cpu",
        }
    )
    efficiency.loc[1:, "block":] = np.nan
    return paper_tables(summarize(table), efficiency)


def rendered(text):
    """{(title, panel): {variant: {heading: cell}}} as a Markdown reader sees it, which must be plain text."""
    tables, headings, row = {}, {}, []
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "inline":
            assert {child.type for child in token.children} <= {"text"}
            content = "".join(child.content for child in token.children)
            if before.type == "heading_open":
                headings[before.tag] = content
            elif before.tag in ("th", "td"):
                row.append(content)
        elif token.type == "tr_close":
            tables.setdefault((headings["h2"], headings.get("h3")), []).append(row)
            row = []
    return {
        key: {cells[0]: dict(zip(head[1:], cells[1:], strict=True)) for cells in body}
        for key, (head, *body) in tables.items()
    }


def csv(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])


def fail(table, rows):
    table.loc[rows, "calls":] = np.nan
    return table


def test_a_block_has_window_ap_and_call_level_scores_as_in_the_paper():
    files = tables_of(trials())
    assert rendered(files["performance.md"])["Performance by block: dcall", "Casey"]["b"] == {
        "AP": ".744 ± .010",
        "Chance": ".050",
        "Rec": ".900 ± .000",
        "Pre": ".600 ± .000",
        "F1": ".720 ± .000",
        "Flagged": ".100",
    }
    assert rendered(files["false_alarms.md"])["False alarms by block: dcall", "Casey"]["a"]["R90"] == (
        "12.9 ± 0.129"
    )
    assert r"a & .857 & \scriptsize .010 & .050 & .900" in files["performance.tex"]


def test_the_averages_are_the_papers():
    overall = rendered(tables_of(trials())["overall.md"])
    cells = [overall["All blocks: dcall", scope]["a"] for scope in ("micro", "macro")]
    assert [row[key].split()[0] for row in cells for key in ("AP", "R90")] == [".809", "6.92", ".656", "6.32"]


def test_csv_keeps_every_digit_and_names_the_level():
    row = csv(tables_of(trials())["overall.csv"]).set_index(["scope", "variant"]).loc["micro", "a"]
    assert row["window_ap"] == pytest.approx((0.857 * 1180 + 0.744 * 553 + 0.367 * 47) / 1780, abs=1e-12)
    assert (row["window_ap_std"], row["call_recall"]) == pytest.approx((0.01, 0.9))


def test_efficiency_shows_what_was_measured_and_dashes_for_the_rest():
    files = tables_of(trials())
    rows = rendered(files["efficiency.md"])["Efficiency", None]
    assert list(rows["a"].values()) == [
        *("4,967,339", "4,969,387", "7.91", "Kerguelen", "22,048", "27.8", "0.00126", "1,234", "cpu")
    ]
    assert list(rows["b"].values())[3:] == [UNDEFINED] * 6
    assert ",22048," in files["efficiency.csv"]


def test_a_block_without_calls_has_false_alarms_and_dashes():
    files = tables_of(trials(blocks=BLOCKS | {"Ross": (0, 0, 0)}))
    alarms = rendered(files["false_alarms.md"])["False alarms by block: dcall", "Ross"]["a"]
    assert (alarms["R90"], alarms["FP/h"]) == (UNDEFINED, "2.50 ± 0")
    assert rendered(files["performance.md"])["Performance by block: dcall", "Ross"]["a"]["AP"] == UNDEFINED
    assert not any(re.search(r"\bnan\b", text) for text in files.values())


def test_a_class_without_any_calls_is_no_failure():
    files = tables_of(trials(blocks={"Ross": (0, 0, 0)}))
    assert set(rendered(files["overall.md"])["All blocks: dcall", "micro"]["a"].values()) == {UNDEFINED}


def test_a_failed_trial_marks_its_block_and_the_averages_only():
    table = trials()
    files = tables_of(fail(table, table.eval("variant == 'b' and test_block == 'Casey' and inner_fold == 1")))
    both = pd.concat([csv(files["performance.csv"]), csv(files["overall.csv"])])
    assert both.loc[both["failed"], ["variant", "scope"]].to_numpy().tolist() == [
        ["b", scope] for scope in ("Casey", "micro", "macro")
    ]
    casey = rendered(files["performance.md"])["Performance by block: dcall", "Casey"]
    assert (casey["a"]["AP"], casey["b"]["AP"]) == (".744 ± .010", "failed")


def test_a_run_in_which_everything_failed_still_has_tables():
    assert csv(tables_of(fail(trials(), slice(None)))["overall.csv"])["failed"].tolist() == [True] * 4


def test_a_class_without_placed_calls_is_scored_over_windows():
    table = trials(classes=("placed", "weak"))
    text = tables_of(table[(table["class"] == "placed") | (table["level"] == "window")])["performance.md"]
    recall = [rendered(text)[f"Performance by block: {c}", "Casey"]["a"]["Rec"] for c in ("placed", "weak")]
    assert recall == [".900 ± .000", ".500 ± .000"]
    assert text.count("F1 are over windows") == 1


@pytest.fixture(scope="module")
def odd_files():
    return tables_of(trials(ODD_NAMES, dict.fromkeys(ODD_NAMES, (9, 0.5, 1000.0)), ("<i>&_%", "NA")))


def test_names_stay_text_in_markdown(odd_files):
    tables = rendered(odd_files["performance.md"])
    assert list(tables) == [(f"Performance by block: {c}", b) for c in ("<i>&_%", "NA") for b in ODD_NAMES]
    assert all(list(rows) == ODD_NAMES for rows in tables.values())


def test_names_stay_text_in_csv(odd_files):
    table = csv(odd_files["performance.csv"])
    assert table["variant"][0] == "'=1+1"
    assert list(unguard(table["variant"]).unique()) == list(unguard(table["scope"]).unique()) == ODD_NAMES


def test_names_stay_text_in_latex(odd_files):
    text = odd_files["efficiency.tex"]
    for escaped in (r"\textbackslash{}input\{x\}", r"50\% \& \$5 \#1", "{[}1{]}(u)", "a-{}-b"):
        assert f"\n{escaped}" in text


def test_a_line_break_in_a_name_does_not_end_the_row():
    assert list(rendered(tables_of(trials(["a\n\nb"]))["efficiency.md"])["Efficiency", None]) == ["a b"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("size", ["odd names", "many variants", "many classes"])
def test_latex_compiles_and_fits_the_page(size, odd_files, tmp_path):
    many = [f"name {index}" for index in range(60)]
    larger = {"many variants": {"variants": many}, "many classes": {"classes": many}}
    files = tables_of(trials(**larger[size])) if size in larger else odd_files
    body = "\\clearpage\n".join(text for name, text in files.items() if name.endswith(".tex"))
    source = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}" + f"\n{body}"
    (tmp_path / "paper.tex").write_text(source + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Float too large" not in done.stdout
