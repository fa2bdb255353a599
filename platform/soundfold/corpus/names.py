"""How names that people type are compared, and what the names of folders say."""

import re
import unicodedata
from functools import lru_cache

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}

_ATBFL_SITES = (
    "BallenyIslands",
    "Casey",
    "ElephantIsland",
    "Greenwich",
    "Greenwich64S",
    "Kerguelen",
    "MaudRise",
    "RossSea",
)
"""Their folders come in several cases, and are spelled as the papers do."""
_SITE_YEAR = re.compile(r"(.*?)(?<!\d)(19[89]\d|20[0-4]\d)(?:[01]\d)?(?!\d)(?:[^\W_]*)(.*)")
_CONTAINER = re.compile(
    r"(raw|all)?(audio|wave?|flac|aiff?|mp3|sound|soundscape|recording|clip|data|dataset|raw|file"
    r"|annotation|table|selection|label|raven)s?(files|data|tables)?"
)
_DATE = re.compile(r"(19[89]|20[0-4])\d([-_.]?[01]\d([-_.]?[0-3]\d)?)?")


@lru_cache(maxsize=1 << 16)
def fold(name: str) -> str:
    """A name without its case, spaces and punctuation; one that is all punctuation stays as it is.

    >>> fold("Begin Time (s)"), fold("?")
    ('begintimes', '?')
    """
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", plain) or plain.strip()


def path_parts(path: str) -> list[str]:
    """The steps of a path from any system, in one case and one Unicode form."""
    steps = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return [step for step in steps if step not in ("", ".")]


def folder_of(file: str) -> str:
    """With its closing slash, so that it is a prefix of what it holds. The root is empty text."""
    return file[: file.rfind("/") + 1]


def name_of(file: str) -> str:
    return file.rpartition("/")[2]


def stem_of(file: str) -> str:
    return name_of(file).rpartition(".")[0]


def is_container(folder: str) -> bool:
    """Whether a folder's name, such as `wav` or `train`, says nothing of where its audio is from."""
    return fold(folder) in SPLITS or bool(_CONTAINER.fullmatch(fold(folder)))


def is_date(folder: str) -> bool:
    return bool(_DATE.fullmatch(folder))


def split_site_year(name: str) -> tuple[str, str]:
    """A folder's site, and the name of its site-year if it has a year.

    >>> split_site_year("kerguelen2015"), split_site_year("ElephantIsland2013Aural"), split_site_year("DiLane")
    (('Kerguelen', 'Kerguelen2015'), ('ElephantIsland', 'ElephantIsland2013Aural'), ('DiLane', ''))
    """
    found = _SITE_YEAR.fullmatch(name)
    site = (found[1].rstrip("-_. ") + found[3]).strip("-_. ") if found else ""
    if not site:
        return name, ""
    spelled = next((known for known in _ATBFL_SITES if fold(known) == fold(site)), site)
    return spelled, name.replace(site, spelled, 1)


def mentioned(folder: str) -> set[str]:
    """The folded names by which a folder can be excluded: any run of its steps, or a step's site."""
    steps = folder.split("/")
    runs = ("".join(steps[first:stop]) for stop in range(len(steps) + 1) for first in range(stop))
    return {*map(fold, runs), *(fold(split_site_year(step)[0]) for step in steps)} - {""}


def captured(pattern: str, text: str) -> str:
    """What the brackets of a user's pattern match, or empty text."""
    found = re.search(pattern, text)
    return "-".join(filter(None, found.groups())) if found else ""


def some(names: list[str], most: int = 5) -> str:
    """A short list for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
