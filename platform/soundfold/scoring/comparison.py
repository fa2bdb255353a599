"""Whether one variant is better than another: on the sites that were tested, and at a new one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold.scoring.headline import Floats, Headline, known_mean
from soundfold.scoring.intervals import Part, Uncertainty, uncertainty
from soundfold.scoring.resampling import Resampled, shared_variance

THESE_SITES, NEW_SITE = QUESTIONS = ("on these sites", "at a new site")
BETTER, WORSE, CANNOT_TELL = "better", "worse", "cannot tell"

ANSWER_COLUMNS = [
    *("question", "ap", "reference_ap", "difference", "low", "high", "p_value", "smallest_effect"),
    *("verdict", "blocks", "sites", "like_for_like", "note"),
]

MIN_GROUPS = 4
"""With its positives in fewer effective groups of recordings, a block's jackknife is too erratic to trust."""

Resamples = Mapping[tuple[str, str], Resampled]
"""`resampled_ap`'s result for each (variant, test block) without a failed trial."""

Pairs = Sequence[tuple[int, int]]
"""Places in `Headline.variants`: a variant, and the one that it is measured against."""


def compare(
    trials: pd.DataFrame, reference: str, sites: Mapping[str, str], resampled: Resamples | None
) -> pd.DataFrame:
    """Each other variant against the reference: a row for each of the two `QUESTIONS`.

    `sites` gives each block's site. With `resampled` None the recordings are taken as fixed, and "on these
    sites" allows for training noise alone.
    """
    headline = Headline.of(trials)
    base = headline.index(reference)
    judge = Judge(headline, sites, resampled, comparisons=len(headline.variants) - 1)
    rows = [
        {"variant": variant, "reference": reference, **answer}
        for place, variant in enumerate(headline.variants)
        if place != base
        for answer in judge.answers([(place, base)])
    ]
    return pd.DataFrame(rows, columns=["variant", "reference", *ANSWER_COLUMNS])


@dataclass(frozen=True)
class Judge:
    """Answers both questions for any one of a family of `comparisons` that share an error rate."""

    headline: Headline
    sites: Mapping[str, str]
    resampled: Resamples | None
    comparisons: int

    def answers(self, pairs: Pairs) -> list[dict[str, object]]:
        """Two rows of `ANSWER_COLUMNS` on the mean difference within the pairs, fold by fold."""
        headline = self.headline
        first, second = map(list, zip(*pairs, strict=True))
        like_for_like = headline.like_for_like(first, second)
        ours, theirs = headline.ap[first].mean(axis=0), headline.ap[second].mean(axis=0)
        scored = np.isfinite(ours - theirs).any(axis=1)
        failed = [headline.variants[place] for place in first + second if headline.failed[place].any()]
        if failed or not scored.any():
            why = f"trials of {failed[0]} failed or are missing" if failed else "no block has an AP"
            empty = {"verdict": CANNOT_TELL, "blocks": 0, "sites": 0, "like_for_like": like_for_like}
            return [{"question": question, **empty, "note": why} for question in QUESTIONS]

        blocks = [block for block, kept in zip(headline.blocks, scored, strict=True) if kept]
        folds = (ours - theirs)[scored]
        block_ap = known_mean(np.where(np.isfinite(folds), np.stack([ours, theirs])[:, scored], np.nan))
        differences = block_ap[0] - block_ap[1]
        noise = [self._noise(pairs, block, row) for block, row in zip(blocks, folds, strict=True)]
        _, site, years = np.unique(
            [self.sites[block] for block in blocks], return_inverse=True, return_counts=True
        )
        by_block, by_site = np.full(len(blocks), 1 / len(blocks)), 1 / years[site] / len(years)
        here = self._on_these_sites(differences, noise, by_block)
        there = self._at_a_new_site(differences, noise, by_site, site)
        head_starts = np.stack([headline.head_start(first, second), headline.head_start(second, first)])
        common = {"blocks": len(blocks), "sites": len(years), "like_for_like": like_for_like}
        return [
            {"question": question, **_answer(block_ap @ w, head_starts[:, scored] @ w, *found), **common}
            for question, w, found in zip(QUESTIONS, (by_block, by_site), (here, there), strict=True)
        ]

    def _on_these_sites(
        self, differences: Floats, noise: list[list[Part]], weights: Floats
    ) -> tuple[Uncertainty, str]:
        """The uncertainty of a weighted mean of the blocks' differences, from the noise within each."""
        parts = [
            part._replace(variance=part.variance * weight**2)
            for block, weight in zip(noise, weights, strict=True)
            for part in block
        ]
        blocks, unmeasured = len(noise), np.array([not block for block in noise])
        note = ""
        if blocks == 1 and noise[0] and noise[0][0].degrees_of_freedom < 2:
            # Two trials often agree by luck, and then the recordings' small variance would pass for all of it.
            return Uncertainty(), "two trials in one block are too few to measure training noise"
        if unmeasured.any():
            note = f"too few trials or recordings with calls in {unmeasured.sum()} of {blocks} blocks"
            if blocks == 1:
                return Uncertainty(), note
            # A block's distance from the others holds all of its noise, and its site's effect on top.
            distances = (weights * (differences - differences.mean()))[unmeasured]
            parts.append(Part((distances**2).sum() * blocks / (blocks - 1), blocks - 1))
            note += ": the spread between blocks stands in for their noise"
        return uncertainty(float(differences @ weights), parts, self.comparisons), note

    def _noise(self, pairs: Pairs, block: str, folds: Floats) -> list[Part]:
        """The variance of a block's mean difference from training and recordings; empty if unmeasurable."""
        folds = folds[np.isfinite(folds)]
        if len(folds) < 2:
            return []
        training = Part(folds.var(ddof=1) / len(folds), len(folds) - 1)
        if self.resampled is None:
            return [training]
        names = self.headline.variants
        results = [(self.resampled[names[a], block], self.resampled[names[b], block]) for a, b in pairs]
        groups = min(result.effective_groups for pair in results for result in pair)
        if groups < MIN_GROUPS:
            return []
        replicates = np.mean([ours.ap - theirs.ap for ours, theirs in results], axis=0)
        return [training, Part(shared_variance(replicates), groups - 1)]

    def _at_a_new_site(
        self, differences: Floats, noise: list[list[Part]], weights: Floats, site: NDArray[np.intp]
    ) -> tuple[Uncertainty, str]:
        """The uncertainty of the mean over sites, from the spread between them."""
        by_site = np.bincount(site, differences) / np.bincount(site)
        if len(by_site) == 1:
            return Uncertainty(), "one site says nothing of others"
        between = Part(by_site.var(ddof=1) / len(by_site), len(by_site) - 1)
        there = uncertainty(by_site.mean(), [between], self.comparisons)
        # A few sites can agree by luck, but a new site is never surer than the ones that were tested.
        here, _ = self._on_these_sites(differences, noise, weights)
        return Uncertainty(*np.fmax(there, here)), ""


def _answer(ap: Floats, head_start: Floats, noise: Uncertainty, note: str) -> dict[str, object]:
    """A verdict from the AP and the head start of the variant and its reference, in that order."""
    difference = ap[0] - ap[1]
    low, high = difference - noise.margin, difference + noise.margin
    verdict = BETTER if low > head_start[0] else WORSE if high < -head_start[1] else CANNOT_TELL
    if verdict == CANNOT_TELL and (low > 0 or high < 0):
        owed = head_start[0 if low > 0 else 1]
        note = f"the side with the higher AP has more positive windows, which alone could give it {owed:.3f}"
    return {
        "ap": ap[0],
        "reference_ap": ap[1],
        "difference": difference,
        "low": np.clip(low, -1, 1),  # No two APs differ by more.
        "high": np.clip(high, -1, 1),
        "p_value": noise.p_value,
        "smallest_effect": noise.smallest_effect,
        "verdict": verdict,
        "note": note or ("the differences show no noise to judge by" if np.isnan(noise.margin) else ""),
    }
