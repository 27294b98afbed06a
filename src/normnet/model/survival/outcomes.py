"""A user's survival target, read as a matrix."""

from typing import Any, NamedTuple, Self

import numpy as np

FROM_THE_START = -1.0  # the entry of a row that is at risk at time 0 too
_FORMS = 'a record array as scikit-survival makes it, or a frame or dict with "time" and "event"'


class Outcomes(NamedTuple):
    """The columns of y. A row is at risk after its entry, up to and including its time."""

    time: np.ndarray
    event: np.ndarray  # 1 if it happened at that time, and 0 if the row was censored
    entry: np.ndarray  # FROM_THE_START, if y has no such column
    stratum: np.ndarray  # an index, and 0 if y has no such column

    @classmethod
    def of(cls, y: np.ndarray) -> Self:
        entry = y[:, 2] if y.shape[1] > 2 else np.full(len(y), FROM_THE_START)
        stratum = y[:, 3].astype(np.int64) if y.shape[1] > 3 else np.zeros(len(y), np.int64)
        return cls(y[:, 0], y[:, 1], entry, stratum)


def in_order(strata: Any, values: Any) -> np.ndarray:
    """Return keys that sort by stratum and then by value, as NumPy sorts complex numbers."""
    keys = np.empty(np.broadcast(strata, values).shape, np.complex128)
    keys.real, keys.imag = strata, values
    return keys


def read_outcomes(y: Any, strata: np.ndarray | None = None) -> np.ndarray:
    """Return a user's survival target, and any strata, as the matrix y. Raise `ValueError` if it is wrong."""
    fields = {name: as_numbers(f"y's {name}", column) for name, column in _by_role(y).items()}
    time, event, entry = fields["time"], fields["event"], fields.get("entry")
    if time.ndim != 1 or any(x.shape != time.shape for x in fields.values()):
        shapes = " and ".join(str(x.shape) for x in fields.values())
        raise ValueError(f"y needs one {' and one '.join(fields)} per row, not shapes {shapes}")
    for name in sorted(fields.keys() - {"event"}):
        _check(f"{name} must be a finite number", fields[name], np.isfinite(fields[name]))
        _check(f"{name} cannot be negative", fields[name], fields[name] >= 0)
    rule = "event must be True or 1 where it happened, and False or 0 where the row was censored"
    _check(rule, event, (event == 0) | (event == 1))
    if entry is not None:
        _check("entry must come before its time", entry, entry < time)
    matrix = np.column_stack(list(fields.values())) + 0.0  # adding 0 turns -0.0 into 0.0
    if strata is not None and len(strata) != len(time):
        raise ValueError(f"X has {len(strata)} rows, but y has {len(time)}")
    return matrix if strata is None else np.column_stack([*Outcomes.of(matrix)[:3], strata])


def _check(rule: str, values: np.ndarray, is_valid: np.ndarray) -> None:
    if not is_valid.all():
        row = int(np.argmin(is_valid))
        raise ValueError(f"y's {rule}, but row {row} (from 0) has {values[row]:g}")


def is_censored(y: Any) -> bool:
    """Whether y looks like a survival target: it has a time and an event, or is a pair of records."""
    fields = _fields(y)
    return bool(_time_and_event(fields)) or (isinstance(y, np.ndarray) and len(fields) == 2)


def _fields(y: Any) -> dict[Any, np.ndarray]:
    """Return the columns of a record array, a frame or a dict by name, and none of anything else."""
    if isinstance(y, np.ndarray):
        return {name: y[name] for name in y.dtype.names or ()}
    return {name: np.asarray(y[name]) for name in (y if isinstance(y, dict) else getattr(y, "columns", ()))}


def _time_and_event(fields: dict[Any, np.ndarray]) -> list[Any]:
    """Their names: "time" and "event" or, of two columns beside any entry, the Boolean one last."""
    if "time" in fields and "event" in fields:
        return ["time", "event"]
    names = sorted((name for name in fields if name != "entry"), key=lambda name: fields[name].dtype == bool)
    return names if [fields[name].dtype == bool for name in names] == [False, True] else []


def _by_role(y: Any) -> dict[str, np.ndarray]:
    fields = _fields(y)
    if not (names := _time_and_event(fields)):
        found = f"it has the columns {list(fields)[:10]}" if fields else f"it is a plain {type(y).__name__}"
        raise ValueError(f'a survival target y must be {_FORMS}, and may have "entry", but {found}')
    roles = dict(zip(("time", "event", "entry"), (*names, "entry"), strict=True))
    if unknown := [name for name in fields if name not in roles.values()]:
        raise ValueError(
            f'y has the unknown fields {unknown[:10]}. Beside the time and the event it takes only "entry", '
            "the time at which a row came under observation. Subjects go in groups=, weights in "
            "sample_weight=, and a stratum in a column of X that strata= names"
        )
    return {role: fields[name] for role, name in roles.items() if name in fields}


def as_numbers(name: str, values: Any) -> np.ndarray:
    """Return times as floats, or raise `ValueError` about `name`."""
    array = np.asarray(values)
    if array.dtype.kind in "mMc":
        raise ValueError(f"{name} holds {array.dtype}: give plain numbers, such as a count of days")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold a number in every row: {error}") from None


def as_records(time: Any, event: Any, entry: Any = None) -> np.ndarray:
    """Return a target as a record array, which `read_outcomes` takes and rows can be picked from."""
    fields = {"event": np.asarray(event, bool), "time": np.asarray(time, np.float64)}
    if entry is not None:
        fields["entry"] = np.asarray(entry, np.float64)
    return records_of(fields)


def records_of(y: Any) -> np.ndarray:
    """Return a frame or a dict of columns as a record array."""
    fields = _fields(y)
    return np.asarray(
        np.rec.fromarrays(list(fields.values()), [(str(name), x.dtype) for name, x in fields.items()])
    )
