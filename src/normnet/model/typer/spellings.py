"""One cell's text as a number or a date, under a stated convention."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime

from normnet.model import cells

BOOLEAN, CLOCK = "true or false", "hours:minutes"  # numbers in other guises, which count as units
ZONED = "a time zone"  # the unit of a date that has one

PADDING = " \t\n\r\0\u00a0\u2009\u200b\u202f\u3000\ufeff"
GAPS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
# These could be real labels, so they are gaps only among numbers and dates.
NUMBER_GAPS = (
    *GAPS,
    *("None", "none", "na", "NAN", "n.a.", "-", "--", "\u2013", "\u2014", ".", "?", "#NV"),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)

_MARKS = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c\u00a0\u202f\u2009\u2019", "---.,   '")
CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY"
_UNIT = r"[%‰°℃$€£¥₹₩₽₺₪]\D{0,5}?|[^\W\d_]\D{0,11}?[23]?"
_DOTTED_CLOCK = re.compile(r"([01]?\d|2[0-4])\.([0-5]\d)\.([0-5]\d)")
_DURATION = re.compile(r"(-?\d+) days?,? \+?(.+)")  # as Python and pandas print one
_ACCOUNTS_ZERO = re.compile(rf"({CURRENCY}) *-+|-+ *({CURRENCY})")
_BRACKETS = re.compile(r"([^\d()]*)\(([^()]+)\)([^\d()]*)")  # an accountant's minus
_CLOCK = re.compile(r"(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])\.?m\.?)?", re.IGNORECASE)


def tidy(text: str) -> str:
    """Text without padding, and with one encoding of each accented letter."""
    return unicodedata.normalize("NFC", text).strip(PADDING)


def respace(text: str) -> str:
    """Tidy text with a single plain space between its words."""
    return " ".join((text if text.isascii() else tidy(text)).split())


def fold(text: str) -> str:
    """Text whatever its letter case and spacing."""
    return respace(text).casefold()


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    point = re.escape(decimal)
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+|[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}"
    digits = rf"(?:{grouped})(?:{point}\d*)?|(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    return re.compile(
        rf"(?P<sign>[-+]?) ?(?P<currency>{CURRENCY})? *(?P<inner>-?)(?P<digits>{digits})(?P<after>-?)"
        rf"(?: ?(?P<unit>{_UNIT}))?"
    )


_PLAIN = {mark: re.compile(rf"-?\d+(?:[{mark}]\d+)?") for mark in ".,"}  # the commonest spelling, for speed
_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", r"\.")}


def read_number(text: str, decimal: str) -> tuple[float, str] | None:
    """The value and its unit, or None. As in a spreadsheet, 12% is 0.12 and a time of day is a number."""
    if _PLAIN[decimal].fullmatch(text):
        return float(text.replace(",", ".")), ""
    text = text.translate(_MARKS)
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true"), BOOLEAN
    if text.lower() in ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"):
        return float(text), ""
    if ":" in text or _DOTTED_CLOCK.fullmatch(text):
        duration = _DURATION.fullmatch(text)
        days, clock = (int(duration[1]), _read_clock(duration[2])) if duration else (0, _read_clock(text))
        return None if clock is None else (86400 * days + clock, CLOCK)
    brackets = _BRACKETS.fullmatch(text) if "(" in text else None
    match = _NUMBERS[decimal].fullmatch("".join(brackets.groups()) if brackets else text)
    if match is None:
        zero = _ACCOUNTS_ZERO.fullmatch(text)
        return None if zero is None else (0.0, zero[1] or zero[2])
    minuses = bool(brackets) + (match["sign"] + match["inner"] + match["after"]).count("-")
    if minuses > 1:
        return None
    digits = match["digits"].replace("," if decimal == "." else ".", "").replace(",", ".")
    value = float(digits.replace(" ", "").replace("'", "")) * (-1 if minuses else 1)
    unit = (match["currency"] or "") + (match["unit"] or "")
    return (value / 100 if unit == "%" else value), unit


def _read_clock(text: str) -> float | None:
    """Seconds since midnight."""
    match = _CLOCK.fullmatch(text if ":" in text else text.replace(".", ":"))
    if match is None:
        return None
    hours, minutes, seconds, half = match.groups()
    hour = int(hours) if half is None else int(hours) % 12 + 12 * (half.lower() == "p")
    return 3600 * hour + 60 * int(minutes) + float(seconds or 0)


_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: i for i, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, 9)}
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
_PLAIN_DATES = [
    r"(?P<y>\d{4})(?P<s>[-/.])(?P<m>\d\d?|[a-z]{3})(?P=s)(?P<d>\d\d?)",
    r"(?P<y>\d{4})年(?P<m>\d\d?)月(?P<d>\d\d?)日",
    r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",  # with dots, the day is first everywhere
    r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
    rf"{_DAY}\.?[- /]?{_NAME},?[- /]?{_YEAR}",
    rf"{_NAME}[- /]{_DAY}(?:, ?|[- /]){_YEAR}",
    rf"{_NAME}[- ](?P<y>\d{{4}})",
    r"(?P<y>(?:19|20)\d\d)-(?P<m>\d\d)",
    r"(?P<m>0?[1-9]|1[0-2])/(?P<y>(?:19|20)\d\d)",
]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = r"(?:,?[ t](?P<clock>\d\d?[:.][\d:.]+(?: ?[ap]m)?) ?"
_TIME += r"(?P<utc>z|utc|gmt)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
_DATES = {
    order: [
        re.compile(_WEEKDAY + shape + _TIME)
        for shape in (rf"(?P<{order[0]}>\d\d?)(?P<s>[-/])(?P<{order[1]}>\d\d?)(?P=s){_YEAR}", *_PLAIN_DATES)
    ]
    for order in ("dmy", "mdy")
}


def read_date(text: str, order: str) -> tuple[float, str] | None:
    """Seconds since 1970 in UTC and ZONED or "", or None. `order` settles dates like 01/02/2024."""
    if text[4:5] == "-" and "." not in text[:17]:  # ISO 8601 would read 18.30 as a fraction of an hour
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return cells.seconds(moment), ZONED if moment.tzinfo else ""
    text = text.lower().translate(_MARKS)
    parts = next((match.groupdict() for shape in _DATES[order] if (match := shape.fullmatch(text))), None)
    if parts is None:
        return None
    year, clock = int(parts["y"]), _read_clock(parts["clock"] or "0:00")
    if len(parts["y"]) == 2:
        year += 1900 if year >= 30 else 2000  # Excel's rule
    try:
        day = datetime(year, _MONTHS.get(parts["m"]) or int(parts["m"]), int(parts.get("d", 1)))
        midnight = cells.seconds(day.isoformat() + (parts["zone"] or ""))
    except ValueError:
        return None
    if clock is None or clock > 86400:
        return None
    return midnight + clock, ZONED if parts["utc"] or parts["zone"] else ""
