"""SPSS, Stata and SAS files, through pyreadstat, which turns their declared gaps into nulls."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normnet.extras import needs_extra


class Format(NamedTuple):
    program: str
    reader: str  # pyreadstat's function
    suffix: str
    opening: bytes  # a pattern for the first bytes, since a pipe has no suffix


_FORMATS = (
    Format("an SPSS", "read_sav", ".sav", rb"\$FL[23]@"),
    Format("an SPSS", "read_por", ".por", rb".{40}ASCII SPSS PORT FILE"),
    Format("a Stata", "read_dta", ".dta", rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\x00"),
    Format("a SAS", "read_sas7bdat", ".sas7bdat", rb"\x00{12}\xc2\xea\x81\x60"),
    Format("a SAS", "read_xport", ".xpt", rb"HEADER RECORD\*{7}LIB"),
)
# Display formats that mark dates and moments. pyreadstat knows only the commonest of their many variants.
_DATES = re.compile(
    r"%-?t?d.*|(?:[AEJS]?DATE|MOYR|QYR|WKYR|(?:YYMMDD|DDMMYY|MMDDYY|YYMM|MMYY|YYQ)[BCDNPS]?"
    r"|MONYY|W(?:ORD|EEK)DAT[EX]|[BE]8601DA)[\d.]*"
)
_MOMENTS = re.compile(r"%-?t[cC].*|(?:DATETIME|YMDHMS|DATEAMPM|[BE]8601DT)[\d.]*")
_MOST_CODES = 100  # of one range of missing values, which may have no end
_MONTHS = {"%tm": 1, "%tq": 3, "%th": 6}  # Stata's periods, which it counts from 1960


def find_format(path: Path, opening: bytes) -> Format | None:
    """The file's format, by its first bytes or else by its suffix."""
    by_opening = (x for x in _FORMATS if re.match(x.opening, opening, re.DOTALL))
    return next(by_opening, next((x for x in _FORMATS if path.suffix.lower() == x.suffix), None))


class StatisticalFile:
    """A file's column names, value labels and codes for gaps, and its cells as they are stored."""

    def __init__(self, path: Path, kind: Format, encoding: str | None) -> None:
        try:
            with needs_extra("pyreadstat"):
                import pyreadstat
        except ModuleNotFoundError as error:
            raise ValueError(f"it is {kind.program} file, and {error}") from None
        self._library, self._path, self._kind = pyreadstat, path, kind
        self._options = {"encoding": encoding} if encoding and kind.reader != "read_por" else {}
        declared = {"user_missing": True} if kind.reader == "read_sav" else {}
        about = self._read(kind.reader, path, metadataonly=True, **declared)[1]
        self._displays = {name: x or "" for name, x in about.original_variable_types.items()}
        self.names: list[str] = about.column_names
        self.value_labels: dict[str, dict[Any, str]] = about.variable_value_labels
        self.gaps = {
            name: [code for x in ranges for code in _codes(x["lo"], x["hi"], self.value_labels.get(name, ()))]
            for name, ranges in about.missing_ranges.items()
        }
        self.ordinal = [name for name, x in about.variable_measure.items() if x == "ordinal"]
        # SAS keeps its labels in a catalogue beside the data.
        catalogues = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if kind.program == "a SAS" and (catalogue := next(filter(Path.is_file, catalogues), None)):
            labels = self._read("read_sas7bcat", catalogue)[1].value_labels
            self.value_labels = {
                name: labels[x] for name, x in about.variable_to_label.items() if x in labels
            }

    def columns(self, names: list[str]) -> pa.RecordBatch:
        displays = sorted(set(self._displays.values()))
        cells = self._read(
            self._kind.reader,
            self._path,
            usecols=names,
            extra_date_formats=list(filter(_DATES.fullmatch, displays)),
            extra_datetime_formats=list(filter(_MOMENTS.fullmatch, displays)),
        )[0]
        return pa.record_batch({x: _as_array(cells.pop(x), self._displays.get(x, "")) for x in names})

    def _read(self, reader: str, path: Path, **options: Any) -> Any:
        try:
            return getattr(self._library, reader)(path, output_format="dict", **self._options, **options)
        except (self._library.ReadstatError, self._library.PyreadstatError, UnicodeError) as error:
            hint = "; name its --encoding" if re.search("encod|decod|charset", str(error)) else ""
            raise ValueError(f"it cannot be read as {self._kind.program} file: {error}{hint}") from None


def _codes(low: Any, high: Any, labelled: Iterable[Any]) -> list[Any]:
    """The codes that a range of missing values is likely to hold."""
    if isinstance(low, str):
        return [low, high]
    whole = np.arange(np.ceil(low), np.floor(high) + 1).tolist() if high - low <= _MOST_CODES else []
    return [x for x in (low, high, *whole, *labelled) if low <= x <= high and np.isfinite(x)]


def _as_array(cells: Any, display: str) -> pa.Array:
    """The cells, with whole numbers as integers, since these formats store even an ID as a float."""
    if months := _MONTHS.get(display[:3]):
        since = (months * np.array(cells, np.float64)).astype("timedelta64[M]")
        cells = (np.datetime64("1960-01") + since).astype("datetime64[D]")
    array = pa.array(cells, from_pandas=True)
    if pa.types.is_floating(array.type) and pc.all(pc.equal(array, pc.round(array))).as_py():
        return array.cast(pa.int64()) if pc.max(pc.abs(array)).as_py() < 2**53 else array
    return array
