"""The exceptions that the command line turns into a message and an exit status."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad settings or data. The message names the file, row or key, and says how to mend it."""


class TrialsFailed(Exception):
    """Some trials failed. The run folder holds the results of all the others."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped word, or else lists some choices."""
    options = sorted(choices)
    by_lower_case = {option.lower(): option for option in options}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from: {', '.join(options[:20])}{', ...' if len(options) > 20 else ''}."
