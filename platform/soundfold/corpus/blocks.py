"""Where each recording is from, and which block it is held out with."""

from collections.abc import Callable

import pandas as pd

from soundfold.corpus.deployments import to_utc
from soundfold.corpus.names import (
    SPLITS,
    captured,
    fold,
    is_container,
    is_date,
    mentioned,
    some,
    split_site_year,
)
from soundfold.corpus.problems import Problems
from soundfold.corpus.settings import DataSettings

ONLY_SITE = "site"
"""The name of a site that nothing names."""

_FEWEST_LABEL_FOLDERS = 3


def add_sites(
    files: pd.DataFrame, rows: pd.DataFrame, settings: DataSettings, problems: Problems
) -> pd.DataFrame:
    """Adds `site`, `site_year`, `date_folder`, `split` and `group` to files that `Deployments` has described.

    `rows.audio` points into `files`. The site is empty text where nothing names one.
    """
    labels = _label_folders(files, rows)
    if labels:
        message = f"The folders {some(sorted(labels))} are taken for labels, not sites."
        problems.note("folders are labels", message)

    def telling(name: str) -> str:
        return "" if name in labels or is_container(name) else name

    named = _from_folders(files, lambda name: "" if is_date(name) else telling(name))
    site, site_year = _sites(files, named, rows, settings, problems)
    place = site_year.mask(site_year == "", site)
    year = _from_folders(files, lambda name: name[:4] if is_date(name) else "")
    year = year.mask(year == "", to_utc(files["start_utc_s"]).dt.strftime("%Y")).fillna("")
    joined = site.str.replace(r"(\d)$", r"\1-", regex=True) + year
    return files.assign(
        site=site,
        site_year=site_year.mask(site_year == "", joined.mask(year == "", site)),
        date_folder=_from_folders(files, telling).where(named == "", ""),
        split=_splits(files, rows, problems),
        group=_groups(files, place, rows, settings, problems),
    )


def _from_folders(files: pd.DataFrame, pick: Callable[[str], str]) -> pd.Series:
    """What `pick` makes of the outermost folder of which it makes anything."""
    return _each(files["folder"], lambda folder: next(filter(None, map(pick, folder.split("/"))), ""))


def _each(names: pd.Series, change: Callable[[str], str]) -> pd.Series:
    return names.map({name: change(name) for name in sorted(names.unique())}).astype("str")


def _sites(
    files: pd.DataFrame, folders: pd.Series, rows: pd.DataFrame, settings: DataSettings, problems: Problems
) -> tuple[pd.Series, pd.Series]:
    """Each file's site, and its site-year where a name has one.

    A pattern overrules a column, a column a deployment, and a deployment the folder.
    """

    def parts(names: pd.Series) -> list[pd.Series]:
        return [
            _each(names, lambda name: split_site_year(name)[0]),
            _each(names, lambda name: split_site_year(name)[1]),
        ]

    from_folder, site_year = parts(folders)
    site = files["site"].mask(files["site"] == "", from_folder)
    stated = _stated(files, rows, "site", problems if settings.columns.site else Problems())
    own_year = pd.Series("", files.index, dtype="str")
    if settings.site_pattern:
        site = _from_pattern(files, "site", settings.site_pattern, problems)
    elif settings.columns.site or (stated != "").all():
        site, own_year = parts(stated)
        for file in files.loc[site == "", "file"] if (site != "").any() else ():
            problems.add("no site", "No row gives its site. Add one, or set data.site_pattern.", file)
    agrees = _each(site, fold) == _each(from_folder, fold)
    return _one_spelling(site), _one_spelling(own_year.mask((own_year == "") & agrees, site_year))


def _splits(files: pd.DataFrame, rows: pd.DataFrame, problems: Problems) -> pd.Series:
    def known(name: str) -> str:
        return SPLITS.get(fold(name), "")

    stated = _stated(files, rows, "split", problems, by_folder=False)
    if odd := sorted(name for name in stated.unique() if name and not known(name)):
        problems.note("unknown split", f"The splits {some(odd)} are not train, val or test, and are ignored.")
    split = _each(stated, known)
    return split.mask(split == "", _from_folders(files, known))


def _one_spelling(names: pd.Series) -> pd.Series:
    spellings: dict[str, str] = {}
    return _each(names, lambda name: spellings.setdefault(name.casefold(), name))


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
    # A site may happen to be called Seal.
    found = {name for name in found if len(found) > 1 or len(held[name]) == 1}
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
    """What the rows say of each recording in a column. `by_folder` extends that to neighbours without rows."""
    said = rows.loc[(rows[column] != "") & rows["audio"].isin(files.index)].drop_duplicates(["audio", column])
    for row in said[said.duplicated("audio")].itertuples():
        file = files.at[row.audio, "file"]
        message = f"It gives {file} the {column} {getattr(row, column)!r}, unlike an earlier row."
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


def _groups(
    files: pd.DataFrame, place: pd.Series, rows: pd.DataFrame, settings: DataSettings, problems: Problems
) -> pd.Series:
    """Each group is named for its first file. Clips that carry the start of one recording are one group."""
    group = files["file"]
    stated = _stated(files, rows, "group", problems, by_folder=False)
    if settings.group_pattern:
        stated = _from_pattern(files, "group", settings.group_pattern, problems)
    group = join_groups(group, [place, stated.where(stated != "")])
    return join_groups(group, [place, files["start_utc_s"]])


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
    """Adds `block`. With nothing else to hold out, it is the day, the split or the group."""
    if files.empty:
        return files.assign(block=files["site"])
    site = files["site"].replace("", ONLY_SITE)
    start = to_utc(files["start_utc_s"].groupby(files["group"]).transform("min"))
    if (files["site"] == "").any() and site.nunique() > 1 and not settings.site_pattern:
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
            ("splits", files["split"].replace("", None)),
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
    """Which paths have a folder, or a value in the columns, among the names; and the names that matched."""
    wanted = {fold(name): name for name in names}
    found, used = pd.Series(False, paths.index), set()
    for values in (paths.str.replace(r"[^/]*$", "", regex=True), *columns) if names else ():
        hits = {value: mentioned(value) & wanted.keys() for value in values.unique()}
        used |= {wanted[key] for keys in hits.values() for key in keys}
        found |= values.isin([value for value, keys in hits.items() if keys])
    return found, used
