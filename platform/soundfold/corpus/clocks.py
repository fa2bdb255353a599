"""Dates and times as file names and tables spell them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EPOCH = datetime(1970, 1, 1)

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+mp]?)(\d{1,2})(?::?(\d\d)|(\.\d+))?", re.IGNORECASE)
_ZONE_IN_NAME = re.compile(r"(?<![A-Za-z])(?:UTC|GMT)(z|[-+mp]\d{1,2}(?:[03]0|45)?(?!\d))?(?![A-Za-z])")
_IN_NAMES = tuple(
    re.compile(rf"(?<!\d)(?={pattern}(?!\d)(?P<z>Z|\+\d\d[034][05](?!\d))?)")
    for pattern in (
        r"(?P<Y>\d{4})-(?P<m>\d\d)-(?P<d>\d\d)T(?P<H>\d\d)-(?P<M>\d\d)-(?P<S>\d\d)_(?P<f>\d{3})",
        r"(?P<Y>(?:19|20)\d\d)[-_.]?(?P<m>\d\d)[-_.]?(?P<d>\d\d)[-_.T$ ]?"
        r"(?P<H>\d\d)[-_.:h]?(?P<M>\d\d)[-_.:m]?(?P<S>\d\d)",
        r"(?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)[-_T]?(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)",
        r"(?P<Y>(?:19|20)\d\d)-?(?P<m>\d\d)-?(?P<d>\d\d)[-_T ](?P<H>\d\d)-?(?P<M>\d\d)",
    )
)
_DIGITS = {"Y": "4", "j": "3", "f": "1,6", **dict.fromkeys("ymdHMS", "2")}

_TIME = (
    r"(?:[T_ ,]+(?P<H>\d{1,2}):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)? ?(?P<p>[AP]M)?"
    r"|[T_ ](?P<HMS>\d{6}))? ?(?P<z>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)?")
_YEAR_LAST = r"(?P<a>\d{1,2})(?P<mark>[-/.])(?P<b>\d{1,2})[-/.](?P<Y>\d{4})"
_IN_CELLS = tuple(
    re.compile(date + _TIME, re.IGNORECASE)
    for date in (
        r"(?P<Y>\d{4})[-/.](?P<m>\d{1,2})[-/.](?P<d>\d{1,2})",
        r"(?P<Y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
        _YEAR_LAST,
        r"(?P<d>\d{1,2})[- ](?P<month>[a-z]{3})[a-z]*[- ](?P<Y>\d{4})",
        r"(?P<month>[a-z]{3})[a-z]* (?P<d>\d{1,2}),? (?P<Y>\d{4})",
    )
)


@cache
def parse_zone(text: str) -> tzinfo:
    """A zone such as `UTC`, `-5`, `UTCm5`, `+05:30` or `Europe/Oslo`."""
    if text.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if found := _OFFSET.fullmatch(text.replace("\N{MINUS SIGN}", "-").replace(",", ".")):
        hours = int(found[2]) + int(found[3] or 0) / 60 + float(found[4] or 0)
        if hours <= 14:
            return timezone(timedelta(hours=-hours if found[1] in ("-", "m", "M") else hours))
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(text)
    raise ValueError(f"{text!r} is not a time zone such as UTC, -5, +05:30 or Europe/Oslo")


@cache
def format_pattern(time_format: str) -> re.Pattern[str]:
    """A pattern that finds a strptime format anywhere in a path."""
    codes = re.findall("%(.)", time_format)
    if set(codes) - set(_DIGITS) or len(set(codes)) < len(codes) or not {"Y", "y"} & set(codes):
        raise ValueError(f"{time_format!r} needs a year, and may use %Y %y %m %d %j %H %M %S %f once each")
    digits = re.sub("%(.)", lambda code: rf"(?P<{code[1]}>\d{{{_DIGITS[code[1]]}}})", re.escape(time_format))
    return re.compile(rf"(?<!\d)(?={digits})")


def time_in_name(file: str, time_format: str | None = None) -> datetime | None:
    """The start that a recording's name gives. It has a zone only if the name does.

    >>> str(time_in_name("wav/200_2013-12-25_06-00-00.wav")), str(time_in_name("M06_UTCm5_20161217_001500.aif"))
    ('2013-12-25 06:00:00', '2016-12-17 00:15:00-05:00')
    """
    name = file.rpartition("/")[2]
    for pattern in (format_pattern(time_format),) if time_format else _IN_NAMES:
        for found in pattern.finditer(file if time_format else name):
            fields = found.groupdict()
            if zone := _ZONE_IN_NAME.search(name):
                fields["z"] = zone[1] or "Z"
            with suppress(ValueError):
                return _assemble(fields)
    return None


def date_order(cells: Iterable[str]) -> str | None:
    """Whether a column's dates show that the day comes first (`dmy`) or the month (`mdy`)."""
    orders = set()
    for found in filter(None, map(re.compile(_YEAR_LAST).match, cells)):
        if int(found["a"]) > 12 or found["mark"] == ".":
            orders.add("dmy")
        if int(found["b"]) > 12:
            orders.add("mdy")
    return orders.pop() if len(orders) == 1 else None


def parse_datetime(text: str, order: str | None) -> datetime:
    """Raises a `ValueError` that completes the sentence "The cell ..."."""
    if _ISO.fullmatch(text):  # By far the most common spelling, for which Python has a fast parser.
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _IN_CELLS)), None)
    if found is None:
        raise ValueError("is not a date-time such as 2024-02-01 13:05:09.5")
    fields = found.groupdict()
    if "a" in fields:
        if order is None and int(fields["a"]) != int(fields["b"]):
            raise ValueError("may have the day or the month first; set data.date_order to dmy or mdy")
        fields["d"], fields["m"] = found.group("b", "a") if order == "mdy" else found.group("a", "b")
    if compact := fields["HMS"]:
        fields.update(H=compact[:2], M=compact[2:4], S=compact[4:])
    if half := fields["p"]:
        fields["H"] = str(int(fields["H"]) % 12 + 12 * (half.upper() == "PM"))
    try:
        if "month" in fields:
            fields["m"] = str(_MONTHS.index(fields["month"].lower()) + 1)
        return _assemble(fields)
    except ValueError as error:
        raise ValueError("is a date or time that does not exist") from error


def epoch_s(time: datetime) -> float:
    """Seconds since 1970: in UTC for a time with a zone, and on its own clock for one without."""
    return time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds()


def in_zone(clock_s: float, zone: tzinfo) -> float:
    """UTC seconds for seconds on a zone's clock."""
    return (_EPOCH + timedelta(seconds=clock_s)).replace(tzinfo=zone).timestamp()


def _assemble(fields: dict[str, str]) -> datetime:
    get = fields.get
    year = int(fields["Y"]) if get("Y") else 1970 + (int(fields["y"]) + 30) % 100
    time = datetime(
        year,
        int(get("m") or 1),
        int(get("d") or 1),
        int(get("H") or 0),
        int(get("M") or 0),
        int(get("S") or 0),
        int((get("f") or "").ljust(6, "0")[:6]),
        parse_zone(fields["z"]) if get("z") else None,
    )
    return time + timedelta(days=int(fields["j"]) - 1) if get("j") else time
