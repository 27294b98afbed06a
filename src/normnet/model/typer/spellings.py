"""Tidy text, the words for a gap, and one cell's text as a number with its unit."""

import re
import unicodedata

# Booleans and times are read as numbers. These names serve as their units.
BOOLEAN, CLOCK = "true or false", "hours:minutes"
SHORT_CLOCK = "two-part clock"  # such as 56:10, until its column shows whether those are hours or minutes

PADDING = " \t\n\r\0\u00a0\u2009\u200b\u202f\u3000\ufeff"
GAPS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
# These could be real labels, so they are gaps only among numbers and dates.
NUMBER_GAPS = (
    *GAPS,
    *(case(word) for word in ("none", "null", "na", "nan", "n.a.") for case in (str, str.upper, str.title)),
    *("N/a", "-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "\u2026", "?", "#NV"),
    *("0000-00-00", "0000-00-00 00:00:00", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)

# Typographic and full-width marks, as their plain forms.
MARKS = str.maketrans(
    "\u2212\u2013\uff0d\uff0e\uff0c\u00a0\u202f\u2009\u2019\uff05\uffe5\uff04", "---.,   '%¥$"
)
GROUP_MARKS = " '\u00a0\u202f\u2009\u2019"  # that may stand between thousands, beside a comma or a point
_SIGNS = "$¢£¥฿\u20a0-\u20bf"  # the range is Unicode's block of currency symbols
_CODES = "USD EUR GBP CHF JPY CAD AUD NZD CNY HKD SGD INR AED ZAR BRL MXN SEK NOK DKK PLN CZK"
CURRENCY = rf"[A-Z]{{0,2}}[{_SIGNS}]|{'|'.join(_CODES.split())}|(?:Rs|Rp|kr)\.?"
# The currency letters R, RM and S/ count only before an amount with cents, since "R 12" may be a label.
_PREFIX = rf"{CURRENCY}|%|(?:RM?|S/)(?= ?[\d ,.]+[.,]\d\d$)"
_UNIT = rf"[%‰°℃{_SIGNS}]\D{{0,5}}?|/?[^\W\d_]\D{{0,11}}?[23]?"
_ACCOUNTS_ZERO = re.compile(rf"({CURRENCY}) *-+|-+ *({CURRENCY})")
_BRACKETS = re.compile(r"([^\d()]*)\(([^()]+)\)([^\d()]*)")  # an accountant's minus
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?|(-))?(.+)")  # as Python, pandas and spreadsheets print one
_CLOCK = re.compile(r"(\d+)(?::([0-5]\d)(?::([0-5]\d))?([.,]\d+)?)?(?: ?([ap])\.? ?m\.?)?", re.IGNORECASE)
_CLOCK_LIKE = re.compile(r".*:.*|(?:[01]?\d|2[0-4])\.\d\d\.\d\d|(?:0?\d|1[0-2])(?:\.\d\d)? ?(?:[ap]m|[AP]M)")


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
    whole = rf"(?:{grouped}|\d+){point}--?"  # a price such as 12,- has no cents, and is not negative
    digits = rf"{whole}|(?:{grouped})(?:{point}\d*)?|(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    return re.compile(
        rf"(?P<sign>[-+]?) ?(?P<prefix>{_PREFIX})? *(?P<inner>-?)(?P<digits>{digits})(?P<after>-?)"
        rf"(?: ?(?P<unit>{_UNIT}))?"
    )


_PLAIN = {mark: re.compile(rf"-?\d+(?:[{mark}]\d+)?") for mark in ".,"}  # the commonest spelling, for speed
_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", r"\.")}


def read_number(text: str, decimal: str) -> tuple[float, str] | None:
    """The value and its unit, or None. As in a spreadsheet, 12% is 0.12 and a time of day is a number."""
    if _PLAIN[decimal].fullmatch(text):
        return float(text.replace(",", ".")), ""
    text = text.translate(MARKS)
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true"), BOOLEAN
    if text.lower() in ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"):
        return float(text), ""
    if _CLOCK_LIKE.fullmatch(text):
        return _read_duration(text)
    brackets = _BRACKETS.fullmatch(text) if "(" in text else None
    match = _NUMBERS[decimal].fullmatch("".join(brackets.groups()) if brackets else text)
    if match is None:
        zero = _ACCOUNTS_ZERO.fullmatch(text)
        return None if zero is None else (0.0, zero[1] or zero[2])
    minuses = bool(brackets) + (match["sign"] + match["inner"] + match["after"]).count("-")
    if minuses > 1:
        return None
    digits = match["digits"].rstrip("-").replace("," if decimal == "." else ".", "").replace(",", ".")
    value = float(digits.replace(" ", "").replace("'", "")) * (-1 if minuses else 1)
    unit = (match["prefix"] or "") + (match["unit"] or "")
    return (value / 100 if unit == "%" else value), unit


def _read_duration(text: str) -> tuple[float, str] | None:
    """A time of day or a duration in seconds, and its unit."""
    days, minus, clock = _DURATION.findall(text)[0]
    seconds = read_clock(clock)
    if seconds is None:
        return None
    is_short = not days and clock.count(":") == 1 and clock[-3] == ":"
    return 86400 * int(days or 0) + (-seconds if minus else seconds), SHORT_CLOCK if is_short else CLOCK


def read_clock(text: str) -> float | None:
    """The seconds in a clock's text, such as 18:30, 18.30.00 or 6 pm; or None."""
    match = _CLOCK.fullmatch(text if ":" in text else re.sub(r"(?<=\d)[.h](?=\d)", ":", text, count=2))
    if match is None:
        return None
    hours, minutes, seconds, fraction, half = match.groups()
    if fraction and not seconds:  # only seconds have a fraction, as in the lap time 1:23.4
        hours, minutes, seconds = "0", hours, minutes
    hour = int(hours) if half is None else int(hours) % 12 + 12 * (half.lower() == "p")
    return 3600 * hour + 60 * int(minutes or 0) + float((seconds or "0") + (fraction or "").replace(",", "."))
