"""The texts by which an export, which cannot run normnet's reader, recognises a category's levels."""

from datetime import datetime, timedelta

import numpy as np

from normnet.model import Column
from normnet.model.table import UNSEEN
from normnet.model.typer.dates import ZONED
from normnet.model.typer.parsing import CONVENTIONS, parse
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import BOOLEAN, CLOCK, GAPS

_FALSE = dict.fromkeys(("false", "f", "no", "n", "off", "0"), ("false", "False", "0", "0.0"))
_TRUE = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), ("true", "True", "1", "1.0"))
_BOOLEANS = _FALSE | _TRUE  # the words that databases load as booleans, and how those are printed


class Labels:
    """A category's levels as they were spelt in training, and as they are printed once they have a type.

    A database may load "Yes" as TRUE, "1.50" as 1.5 and "2024-01-31" as a timestamp.

    Attributes
    ----------
    codes : dict
        The index of the level that each text stands for.
    gaps : list of str
        The texts that stand for a gap.
    kind : {"number", "date", "category"}
        What all the levels can be read as.
    """

    def __init__(self, column: Column) -> None:
        self._column, levels = column, column.levels
        spelt = [*levels, *column.spellings, *GAPS, *column.gaps, "true", "false", "1", "0"]
        codes = dict(zip(spelt, column.matcher.codes(spelt).tolist(), strict=True))
        self.gaps = [text for text, code in codes.items() if code != code]
        self.codes = {text: int(code) for text, code in codes.items() if code > UNSEEN}
        self.kind, printed = _printed(column)
        for code, texts in enumerate(printed):
            for text in texts:
                self.codes.setdefault(text, code)

    @property
    def are_caseless(self) -> bool:
        """Whether `predict` finds every level whatever its letter case and padding."""
        respelt = [f" {level.swapcase()} " for level in self._column.levels]
        return np.array_equal(self._column.matcher.codes(respelt), np.arange(len(respelt)))


def _printed(column: Column) -> tuple[str, list[tuple[str, ...]]]:
    """The kind that all the levels have, and each level's texts as a value of that kind."""
    levels = column.levels
    if all(level.strip().lower() in _BOOLEANS for level in levels):
        return "number", [_BOOLEANS[level.strip().lower()] for level in levels]
    source = Source(column.name, coded=(list(levels), np.arange(len(levels))))
    for kind, usual_texts in (("date", _date_texts), ("number", _number_texts)):
        for convention in CONVENTIONS[kind]:
            parsed = parse(source, kind, convention, (), None)
            if parsed and parsed.unit in (None, "", ZONED, CLOCK, BOOLEAN):
                texts = _clock_texts if parsed.unit == CLOCK else usual_texts
                return kind, [texts(x) if np.isfinite(x) else () for x in parsed.values.tolist()]
    return "category", [(f"{level}.0",) if level.lstrip("-").isdigit() else () for level in levels]


def _number_texts(value: float) -> tuple[str, ...]:
    short = f"{value:.15g}"  # SQLite prints so many digits, and always with a point
    texts = [repr(value), short, short if "." in short else short.replace("e", ".0e")]
    if value.is_integer():
        return (*texts, str(int(value))) if abs(value) < 2**53 else tuple(texts)  # or it may be a neighbour's
    if round(value, 2) == value:
        texts.append(f"{value:.2f}")
    if float(np.float32(value)) == value:
        texts.append(str(np.float32(value)))
    return tuple(texts)


def _clock_texts(seconds: float) -> tuple[str, ...]:
    span = timedelta(seconds=seconds)
    clock = (datetime.min + span % timedelta(days=1)).time().isoformat()
    days = f"{span.days} day{'s' * (span.days != 1)}"
    interval = f"{days} {clock}".removesuffix(" 00:00:00") if span.days else clock
    return interval, f"{interval}.000000", f"{span.days} days {clock}"


def _date_texts(seconds: float) -> tuple[str, ...]:
    """The moment in UTC, as the engines and pandas print it."""
    moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    text = moment.isoformat(" ")
    shortest = text.rstrip("0") if moment.microsecond else text.removesuffix(" 00:00:00")
    padded = [moment.isoformat(" ", digits) for digits in ("milliseconds", "microseconds")]
    return text, shortest, shortest.replace(" ", "T"), moment.isoformat(), f"{text}+00:00", *padded
