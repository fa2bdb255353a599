"""Where each recording is from, and which block it is held out with."""

import re
from collections.abc import Callable

import pandas as pd

from soundfold.corpus.atbfl import SITES
from soundfold.corpus.deployments import to_utc
from soundfold.corpus.names import SPLITS, captured, fold, is_container, is_date, some
from soundfold.corpus.problems import Problems
from soundfold.corpus.settings import DataSettings

ONLY_SITE = "site"
"""The name of a site that nothing names."""

_SITE_YEAR = re.compile(r"(.*?)(?<!\d)(19[89]\d|20[0-4]\d)(?:[01]\d)?(?!\d)(?:[^\W_]*)(.*)")
_SPELLINGS = {fold(site): site for site in SITES}
_FEWEST_LABEL_FOLDERS = 3


def split_site_year(name: str) -> tuple[str, str]:
    """A folder's site, and the name of its site-year if it has a year.

    >>> split_site_year("kerguelen2015"), split_site_year("ElephantIsland2013Aural"), split_site_year("DiLane")
    (('Kerguelen', 'Kerguelen2015'), ('ElephantIsland', 'ElephantIsland2013Aural'), ('DiLane', ''))
    """
    found = _SITE_YEAR.fullmatch(name)
    site = (found[1].rstrip("-_. ") + found[3]).strip("-_. ") if found else ""
    if not site:
        return name, ""
    spelled = _SPELLINGS.get(fold(site), site)
    return spelled, name.replace(site, spelled, 1)


def add_sites(
    files: pd.DataFrame, rows: pd.DataFrame, settings: DataSettings, problems: Problems
) -> pd.DataFrame:
    """Adds `site`, `site_year`, `split` and `group` to files that `Deployments` has described.

    `rows.audio` points into `files`. The site is empty text where nothing names one.
    """
    steps = {folder: folder.split("/")[:-1] for folder in files["folder"].unique()}
    labels = _label_folders(files, rows)
    if labels:
        problems.note(
            "folders are labels", f"The folders {some(sorted(labels))} are taken for labels, not sites."
        )

    def from_folders(pick: Callable[[str], str]) -> pd.Series:
        picked = {folder: next(filter(None, map(pick, names)), "") for folder, names in steps.items()}
        return files["folder"].map(picked).astype("str")

    named = from_folders(lambda name: "" if name in labels or is_container(name) or is_date(name) else name)
    site, site_year = (
        named.map({name: split_site_year(name)[part] for name in named.unique()}) for part in (0, 1)
    )
    site = files["site"].where(files["site"] != "", site)
    stated = _stated(files, rows, "site", problems if settings.columns.site else Problems())
    if settings.site_pattern:
        site = _from_pattern(files, "site", settings.site_pattern, problems)
        site_year = site_year.where(
            [fold(a).startswith(fold(b)) for a, b in zip(site_year, site, strict=True)], ""
        )
    elif settings.columns.site or (stated != "").all():
        # A recording without rows is at the site of the others in its folder.
        parts = {name: split_site_year(name) for name in stated.unique()}
        own_site, own_year = (
            stated.map({name: found[part] for name, found in parts.items()}) for part in (0, 1)
        )
        site_year = own_year.mask((own_year == "") & (own_site == site), site_year)
        site = own_site
        for file in files.loc[site == "", "file"] if (site != "").any() else ():
            problems.add("no site", "No row gives its site. Add one, or set data.site_pattern.", file)
    site = _one_spelling(site.astype("str"))
    year = from_folders(lambda name: name[:4] if is_date(name) else "")
    year = year.where(year != "", to_utc(files["start_utc_s"]).dt.strftime("%Y")).fillna("")
    joint = site.str.contains(r"\d$").map({True: "-", False: ""}).astype("str")
    site_year = site_year.astype("str").mask(site_year == "", (site + joint + year).where(year != "", site))

    split = _stated(files, rows, "split", problems, by_folder=False)
    if odd := sorted(name for name in split.unique() if name and fold(name) not in SPLITS):
        problems.note("unknown split", f"The splits {some(odd)} are not train, val or test, and are ignored.")
    split = split.map({name: SPLITS.get(fold(name), "") for name in split.unique()}).astype("str")
    split = split.where(split != "", from_folders(lambda name: SPLITS.get(fold(name), "")))
    dated = from_folders(lambda name: "" if name in labels or is_container(name) else name)
    files = files.assign(
        site=site, site_year=_one_spelling(site_year), split=split, date_folder=dated.where(named == "", "")
    )
    return files.assign(group=_groups(files, rows, settings, problems))


def _one_spelling(names: pd.Series) -> pd.Series:
    spellings: dict[str, str] = {}
    return names.map(
        {name: spellings.setdefault(name.casefold(), name) for name in sorted(names.unique())}
    ).astype("str")


def _label_folders(files: pd.DataFrame, rows: pd.DataFrame) -> set[str]:
    """The folders that stand for labels: those named as their label is, or with one each that no other has."""
    marked = rows.loc[(rows["label"] != "") & ((rows["status"] == "present") | rows["any_class"])]
    pairs = pd.DataFrame(
        {"folder": files["folder"].reindex(marked["audio"]).to_numpy(), "label": marked["label"].to_numpy()}
    )
    held: dict[str, set[str]] = {}
    for folder, label in pairs.dropna().drop_duplicates().to_numpy():
        for name in folder.split("/")[:-1]:
            held.setdefault(name, set()).add(fold(label))
    found = {name for name, labels in held.items() if fold(name) in labels}
    tops = {
        next((name for name in folder.split("/") if not is_container(name)), "")
        for folder in files["folder"].unique()
    }
    own = [held[name] for name in tops if name in held]
    distinct = all(len(labels) == 1 for labels in own) and len(set().union(*own)) == len(own)
    if distinct and (len(own) >= _FEWEST_LABEL_FOLDERS or found & tops):
        return found | (tops - {""})
    return found


def _stated(
    files: pd.DataFrame, rows: pd.DataFrame, column: str, problems: Problems, *, by_folder: bool = True
) -> pd.Series:
    """What the rows say of each recording in a column."""
    said = rows.loc[(rows[column] != "") & rows["audio"].isin(files.index)].drop_duplicates(["audio", column])
    for row in said[said.duplicated("audio")].itertuples():
        message = f"It gives {files.at[row.audio, 'file']} the {column} {getattr(row, column)!r}, unlike an earlier row."
        problems.add(f"two {column}s for one recording", message, row.table, row.row)
    values = said.drop_duplicates("audio").set_index("audio")[column].reindex(files.index)
    if by_folder:
        folders = values.groupby(files["folder"])
        values = values.fillna(folders.transform("first").where(folders.transform("nunique") == 1))
    return values.fillna("").astype("str")


def _from_pattern(files: pd.DataFrame, what: str, pattern: str, problems: Problems) -> pd.Series:
    found = pd.Series([captured(pattern, file) for file in files["file"]], files.index, dtype="str")
    for file in files.loc[found == "", "file"]:
        problems.add(f"no {what}", f"data.{what}_pattern {pattern!r} is not in its path.", file)
    return found


def _groups(files: pd.DataFrame, rows: pd.DataFrame, settings: DataSettings, problems: Problems) -> pd.Series:
    """Each group is named for its first file. Clips that carry the start of one recording are one group."""
    group = files["file"]
    stated = _stated(files, rows, "group", problems, by_folder=False)
    if settings.group_pattern:
        stated = _from_pattern(files, "group", settings.group_pattern, problems)
    group = join_groups(group, [files["site"], stated.where(stated != "")])
    return join_groups(group, [files["site"], files["start_utc_s"]])


def join_groups(group: pd.Series, keys: list[pd.Series]) -> pd.Series:
    """Makes one group of all those that have recordings with the same keys. NaN is no key."""
    codes, names = group.factorize(sort=True)
    joined = pd.Series(codes, group.index)
    while True:
        lowest = joined.groupby(keys).transform("min").fillna(joined).groupby(joined).transform("min")
        if (lowest == joined).all():
            return pd.Series(names[joined.to_numpy(int)], group.index)
        joined = lowest


def add_blocks(
    files: pd.DataFrame, settings: DataSettings, problems: Problems, *, split_one_site: bool
) -> pd.DataFrame:
    """Adds `block`. With nothing else to hold out, it is the day, or failing that the group."""
    if files.empty:
        return files.assign(block=files["site"])
    site = files["site"].replace("", ONLY_SITE)
    start = to_utc(files["start_utc_s"].groupby(files["group"]).transform("min"))
    if (files["site"] == "").any() and site.nunique() > 1:
        loose = list(files.loc[files["site"] == "", "file"])
        problems.note(
            "no site", f"No site's folder holds {some(loose, 3)}, so they form the site {ONLY_SITE!r}."
        )
    if settings.block_by in ("month", "day"):
        for file in files.loc[start.isna(), "file"]:
            message = f"Blocks are by {settings.block_by}, and its name gives no time. Set data.time_format."
            problems.add("no start time", message, file)
        period = start.dt.strftime("%Y-%m" if settings.block_by == "month" else "%Y-%m-%d").fillna("undated")
        block, unit = (site + "-" + period if site.nunique() > 1 else period), f"{settings.block_by}s"
    else:
        block, unit = (
            files["site_year" if settings.block_by == "site-year" else "site"].replace("", ONLY_SITE),
            "years",
        )
        # A recording that runs into the new year stays in one piece.
        block = block.groupby(files["group"]).transform("first")
    if site.nunique() == 1 and split_one_site:
        fallbacks = (
            ("folders", files["date_folder"].replace("", None)),
            ("days", start.dt.strftime("%Y-%m-%d")),
            ("recordings", files["group"]),
        )
        for name, fallback in fallbacks if settings.block_by in ("site", "site-year") else ():
            if block.nunique() == 1 and fallback.notna().all() and fallback.nunique() > 1:
                block, unit = fallback.groupby(files["group"]).transform("first"), name
        held = f"Blocks are its {unit}, so scores are" if block.nunique() > 1 else "No score from it is"
        claim = "not cross-site" if block.nunique() > 1 else "cross-site"
        problems.note(
            "one site",
            f"All recordings are from one site. {held} {claim}. If there are several, give each a folder, "
            "or set data.site_pattern or data.columns.site.",
        )
    return files.assign(site=site, block=block.astype("str"))


def excluded(names: tuple[str, ...], paths: pd.Series, *columns: pd.Series) -> tuple[pd.Series, set[str]]:
    """Which paths have a folder, or a value in the columns, among the names; and the names that did."""
    wanted = {fold(name): name for name in names}
    found, used = pd.Series(False, paths.index), set()
    for values in (paths.str.replace(r"[^/]*$", "", regex=True), *columns) if names else ():
        hits = {}
        for value in values.unique():
            steps = value.split("/")
            runs = {
                fold("".join(steps[first:stop])) for stop in range(len(steps) + 1) for first in range(stop)
            }
            hits[value] = runs & wanted.keys()
            used |= {wanted[key] for key in hits[value]}
        found |= values.isin([value for value, keys in hits.items() if keys])
    return found, used
