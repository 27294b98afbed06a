"""Read the parameters that name columns, such as `penalty_factor`, by the table's names or positions."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from normnet import checks
from normnet.model import Table
from normnet.wording import nearest


class Names:
    """Finds columns by name or by position."""

    def __init__(self, table: Table) -> None:
        self.count = table.shape[1]
        self._places = {name: j for j, name in enumerate(table.names or ())}

    def find(self, parameter: str, key: Any) -> int:
        if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < self.count:
            return int(key)
        if str(key) in self._places:
            return self._places[str(key)]
        hint = nearest(str(key), list(self._places))
        raise ValueError(f"{parameter} names {key!r}, which is not a column of X{hint}")


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _keyed(value: Any) -> Any:
    """Return a pandas Series as a dict by its index, and a list or an array unchanged."""
    return dict(value.items()) if hasattr(value, "items") else value


def read_selection(value: Any, names: Names) -> tuple[bool, np.ndarray | None]:
    """Return whether selection is on, and the positions of the columns to offer if they are given."""
    if _is_list(value):
        if np.asarray(value).dtype == bool and len(value) == names.count:
            value = np.flatnonzero(value)
        return True, np.unique(np.array([names.find("selection", key) for key in value], np.int64))
    if isinstance(value, str):
        checks.check_choice("selection, if not a flag or a list of columns,", value, ("auto", "all"))
        return True, None if value == "auto" else np.arange(names.count)
    if value is not None and not isinstance(value, bool | np.bool_):
        raise ValueError(f"selection must be True or False, 'all' or a list of columns, not {value!r}")
    return bool(value), None


def read_groups(value: Any, names: Names) -> np.ndarray:
    """Return each column's group number, from a label per column or from lists of columns."""
    group = np.arange(names.count)
    if value is None:
        return group
    value = _keyed(value)
    if isinstance(value, Mapping) and not any(map(_is_list, value.values())):
        value = [[key for key in value if value[key] == label] for label in dict.fromkeys(value.values())]
    listed: Any = value.values() if isinstance(value, Mapping) else value
    members: list[Any] = list(listed) if _is_list(value) else [None]
    if not all(map(_is_list, members)):
        if len(members) != names.count or not _is_list(value) or any(map(_is_list, members)):
            raise ValueError(
                f"feature_groups must be lists of columns, or a label for each of {names.count} columns"
            )
        return np.unique([str(label) for label in members], return_inverse=True)[1]
    for k, member in enumerate(members):
        places = [names.find("feature_groups", key) for key in member]
        if (group[places] >= names.count).any():
            raise ValueError(
                f"feature_groups must not overlap, but {member!r} shares a column with an earlier group"
            )
        group[places] = names.count + k
    return np.unique(group, return_inverse=True)[1]


def read_factors(value: Any, names: Names) -> np.ndarray:
    """Return each column's penalty factor, from a number per column or a dict by column."""
    factor, value = np.ones(names.count), _keyed(value)
    try:
        if isinstance(value, Mapping):
            factor[[names.find("penalty_factor", key) for key in value]] = list(value.values())
        elif value is not None:
            factor = np.array(value, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"penalty_factor must give columns their numbers: {error}") from None
    if factor.shape != (names.count,) or not (factor >= 0).all():
        raise ValueError(f"penalty_factor must hold a number of at least 0 for each of {names.count} columns")
    return factor


def read_directions(value: Any, names: Names, n_outputs: int) -> np.ndarray:
    """Return 1, -1 or 0 for each column, from `monotonic_cst`."""
    direction, value = np.zeros(names.count, np.int64), _keyed(value)
    if value is None:
        return direction
    if not isinstance(value, Mapping):
        if not _is_list(value) or len(value) != names.count:
            raise ValueError(
                f"monotonic_cst must be a dict by column, or 1, -1 or 0 for each of {names.count} columns"
            )
        value = dict(enumerate(value))
    for key, sign in value.items():
        if not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst[{key!r}] must be 1 (rising), -1 (falling) or 0, not {sign!r}")
        j = names.find("monotonic_cst", key)
        if direction[j] not in (0, sign):
            raise ValueError(f"monotonic_cst gives the column {key!r} two directions")
        direction[j] = float(sign)
    if direction.any() and n_outputs > 1:
        raise ValueError(
            f"monotonic_cst needs a model with one score, but this one has {n_outputs}: "
            "it takes one target, its quantiles, or two classes"
        )
    return direction
