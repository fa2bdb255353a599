"""How often each verdict finds a difference that is not there, and one of the size that it printed.

    python -m tests.benchmarks.verdict_rates [--runs 4000]

All runs are synthetic and seeded. The table is the one in docs/comparing.md.
"""

import argparse

from soundfold.scoring.comparison import QUESTIONS
from tests.scoring.simulated import DESIGNS, simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    runs = parser.parse_args().runs
    figures = ("false", "found", "found at median")
    print("| Design |", " | ".join(f"{q}: {figure}" for q in QUESTIONS for figure in figures), "|")
    print("|---" * 7 + "|")
    for name, design in DESIGNS.items():
        rates = [simulate(design, question, runs) for question in QUESTIONS]
        cells = (f"{r.false_findings:.1%} | {r.power:.0%} | {r.power_at_median:.0%}" for r in rates)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
