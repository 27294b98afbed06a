"""One cell's text as a date, under a stated order of day, month and year."""

import re
from contextlib import suppress
from datetime import datetime

from normnet.model import cells
from normnet.model.typer.spellings import MARKS, fold, read_clock

ZONED = "a time zone"  # the unit of a date that has one

_LANGUAGES = [
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
]
_MONTHS = {x[:n]: i for names in _LANGUAGES for i, x in enumerate(names.split(), 1) for n in (3, 4, 5, 9)}
_MONTHS |= {"mrz": 3, "mrt": 3, "jui": 0, "q1": 1, "q2": 4, "q3": 7, "q4": 10}  # jui could be June or July
# Hours ahead of UTC: RFC 822's names, and western Europe's.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "est": -5, "edt": -4}
_ZONES |= {"cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_DAY, _NAME = r"(?P<d>\d\d?)(?:st|nd|rd|th|er)?", r"(?P<m>[^\W\d_]{3,9})\.?"
_YEAR, _FULL_YEAR = r"(?P<y>\d{4}|\d\d)", r"(?P<y>(?:1[89]|20)\d\d)"
_PERIODS = [  # a month or a quarter, which stands for its first day
    rf"{_NAME},?[- /]{_FULL_YEAR}",
    rf"{_FULL_YEAR}[- ]{_NAME}",
    rf"{_FULL_YEAR}[-/m](?P<m>\d\d)",
    rf"(?P<m>\d\d?(?=/)|\d\d)[-/.]{_FULL_YEAR}",
    rf"{_FULL_YEAR}[- ]?(?P<m>q[1-4])",
    rf"(?P<m>q[1-4])[- /]?{_FULL_YEAR}",
    # Excel's Mar-21. Mar-30 and Mar-31 do not fit, so that a column of days is not taken for years.
    r"(?P<m>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-(?P<y>(?!3[01])\d\d)",
]
_DAYS = [
    r"(?P<y>\d{4})(?P<s>[-/._ ]|\. )(?P<m>\d\d?|[a-z]{3})(?P=s)(?P<d>\d\d?)\.?",
    r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
    rf"{_DAY}\.?(?: de | of |[- /])?{_NAME},?(?: de |[- /])?{_YEAR}",
    rf"{_NAME}[- /]{_DAY}(?:, ?|[- /]){_YEAR}",
]
_DOTTED = [
    r"(?P<{0}>\d\d?)\. ?(?P<{1}>\d\d?)\. ?(?P<y>\d\d\d\d)\.?",
    r"(?P<{0}>\d\d)\.(?P<{1}>\d\d)\.(?P<y>\d\d)",
]
_IN_ANY_ORDER = [*(shape.format("d", "m") for shape in _DOTTED), *_DAYS, *_PERIODS]
_BY_ORDER = {
    "dmy": [rf"(?P<d>\d\d?)(?P<s>[-/])(?P<m>\d\d?)(?P=s){_YEAR}", *_IN_ANY_ORDER],
    "mdy": [rf"(?P<m>\d\d?)(?P<s>[-/])(?P<d>\d\d?)(?P=s){_YEAR}", *_IN_ANY_ORDER],
    "m.d.y": [shape.format("m", "d") for shape in _DOTTED],
    "ymd": [r"(?P<y>\d\d)(?P<s>[-/.])(?P<m>\d\d)(?P=s)(?P<d>\d\d)"],
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_SHAPES = {order: [re.compile(_WEEKDAY + x) for x in shapes] for order, shapes in _BY_ORDER.items()}
# A clock with colons may stand anywhere. One with dots looks like a date, so it must follow a year or a day.
_TIME = re.compile(
    r"(?:(?:^|,?(?: at| -)?[ t:_])(?=\d\d?(?::| ?[ap]\.?m))|(?<=\d),?[ t])"
    r"(?P<clock>\d\d?(?:[:.h]\d[\d:.]*(?:,\d+)?|(?= ?[ap]\.?m))(?: ?[ap]\.? ?m\.?)?)"
    rf"(?: ?(?P<name>{'|'.join(_ZONES)}))?(?: ?(?P<offset>[-+]\d\d(?::?\d\d)?))?(?:,? |$)"
)
_COMPACT = re.compile(r"\d{8}[T ]\d\d:?\d\d")


def read_date(text: str, order: str) -> tuple[float, str] | None:
    """Seconds since 1970 in UTC and ZONED or "", or None. `order` settles dates like 01/02/2024."""
    # ISO 8601 would read 18.30 as a fraction of an hour.
    if order in ("dmy", "mdy") and ((text[4:5] == "-" and "." not in text[:17]) or _COMPACT.match(text)):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return cells.seconds(moment), ZONED if moment.tzinfo else ""
    text = fold(text.translate(MARKS))
    clock: float | None = 0.0
    zone = ""
    if time := _TIME.search(text):
        text = f"{text[: time.start()]} {text[time.end() :]}".strip()
        clock = read_clock(time["clock"])
        zone = time["offset"] or (f"{_ZONES[time['name']]:+03}" if time["name"] else "")
    parts = _parts(text, order)
    if parts is None or clock is None or clock > 86400:
        return None
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 1900 if year >= 30 else 2000  # Excel's rule
    try:
        day = datetime(year, _MONTHS.get(parts["m"]) or int(parts["m"]), int(parts.get("d", 1)))
        return cells.seconds(day.isoformat() + zone) + clock, ZONED if zone else ""
    except ValueError:
        return None


def is_period(text: str) -> bool:
    """Whether text is shaped like a month or a quarter, with no day."""
    parts = _parts(fold(text), "dmy")
    return parts is not None and "d" not in parts


def _parts(text: str, order: str) -> dict[str, str] | None:
    return next((match.groupdict() for shape in _SHAPES[order] if (match := shape.fullmatch(text))), None)
