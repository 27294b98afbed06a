"""An estimator's parameters, checked and resolved against the table's columns."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np

from normnet.fit.policy import hidden_for
from normnet.fit.settings import Member, Settings
from normnet.model import Table
from normnet.model.families import FAMILIES
from normnet.solver import checks

_MOST_KNOTS = 1000
# The least value of each number in `training`. Where it is an int, the number must be whole.
_LEAST = {
    "steps": 1,
    "size": 1,
    "seed": 0,
    "knots": 0,
    "copies": 1,
    "ridge": 0.0,
    "temperature": 1e-3,
    "weight": 0.0,
    "alpha_ratio": 0.0,
}


def read_settings(p: dict[str, Any], table: Table, n_outputs: int) -> Settings:
    """From `get_params`. The splits and the scorer are added by the caller."""
    alpha, theory = p["alpha"], isinstance(p["alpha"], str) and p["alpha"] == "theory"
    if isinstance(alpha, str):
        checks.check_choice("alpha, if not a number,", alpha, ("cv", "noise", "theory"))
    else:
        alpha = float(checks.check_number("alpha", alpha))
    checks.check_choice("loss", p.get("loss", "squared"), ("squared", "huber", "poisson"))
    if not checks.check_number("false_alarm", p["false_alarm"], 1e-4) < 1:
        raise ValueError(f"false_alarm must be below 1, not {p['false_alarm']!r}")
    if p["n_jobs"] is not None and (np.asarray(p["n_jobs"]).dtype.kind != "i" or p["n_jobs"] == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {p['n_jobs']!r}")
    names = _Names(table)
    selects, columns = _selection(p["selection"], names)
    training, max_weights = _training(p["training"]), _limit("max_weights", p["max_weights"], n_outputs)
    if max_weights is not None and "size" in training:
        training["size"] = min(training["size"], max_weights)
    if max_weights is not None and "members" in training:
        training["members"] = tuple(
            replace(x, size=min(x.size or max_weights, max_weights)) for x in training["members"]
        )
    if isinstance(alpha, str) and alpha != "cv" and not (p["cv"] is None and p["scoring"] is None):
        raise ValueError(f"alpha={alpha!r} validates nothing, so cv and scoring must be None")
    settings = Settings(
        alpha=alpha,
        alphas=_grid(p["alphas"]),
        penalty=p["penalty"],
        architecture=p["architecture"],
        activation=p["activation"],
        family=FAMILIES[p["loss"]]() if "loss" in p else None,
        hidden=None if _is_auto(p["hidden"]) else checks.check_hidden(p["hidden"]),
        knots=0 if theory else _knots(p["knots"], table),
        standardize=_flag("standardize", p["standardize"]) and not theory,
        selects=selects and not theory,
        columns=columns,
        max_features=_limit("max_features", p["max_features"], 1),
        max_weights=max_weights,
        group=_groups(p["feature_groups"], names),
        factor=_factors(p["penalty_factor"], names),
        direction=np.zeros(names.count, np.int64),
        members=training.pop("members", ()),
        false_alarm=float(p["false_alarm"]),
        noise_level=p.get("noise_level"),
        seed=training.pop("seed") if "seed" in training else checks.draw_seed(p["random_state"]),
        training=training,
        n_jobs=p["n_jobs"],
    )
    if not isinstance(settings.penalty, str | list | tuple):
        raise ValueError(f"penalty must be a name or a list of names, not {settings.penalty!r}")
    settings.shape(hidden_for(settings, (1,)))
    _check_together(settings)
    return settings


def _check_together(s: Settings) -> None:
    forced = int(s.with_groups().sum())
    if s.max_features is not None and forced > s.max_features:
        raise ValueError(
            f"penalty_factor forces {forced} columns in, more than max_features={s.max_features}"
        )
    if s.max_features is not None and (largest := np.bincount(s.group).max()) > s.max_features:
        raise ValueError(f"a feature group has {largest} columns, more than max_features={s.max_features}")
    if s.members:
        _check_members(s)
    if s.alpha != "theory":
        if s.noise_level is not None:
            raise ValueError("noise_level is used only with alpha='theory'; alpha='noise' estimates it")
        return
    checks.check_number("with alpha='theory', noise_level (the noise's standard deviation)", s.noise_level)
    covered = (
        ("weighted_path",)
        if s.architecture == "residual"
        else ("path", "connection", "connection_product", "node")
    )
    if (s.family and s.family.name != "squared") or (isinstance(s.penalty, str) and s.penalty not in covered):
        raise ValueError(
            f"alpha='theory' for a {s.architecture} network needs loss 'squared' and a penalty in {covered}"
        )
    if s.max_features or s.max_weights or (s.factor != 1).any():
        raise ValueError("no theorem covers max_features, max_weights or penalty_factor: use another alpha")


def _check_members(s: Settings) -> None:
    """Refuse a plan from `best_params_` that the other parameters contradict."""
    lead, networks = s.members[0], [x for x in s.members if x.kind != "additive"]
    n_offered = len(s.factor) if s.columns is None else len(s.columns)
    conflicts = {
        "alpha, which must be a number": isinstance(s.alpha, str),
        "hidden": s.hidden is not None and any(x.hidden != s.hidden for x in networks),
        "knots": s.knots is not None and any(x.knots not in (s.knots, 0) for x in networks),
        "selection": not s.selects,
        "max_features": s.max_features is not None
        and min(n_offered, np.isfinite(s.factor).sum()) > s.max_features
        and s.columns is not None
        and len(s.columns) < len(s.factor),
        "the other keys of training": bool(s.training),
        "a network that cannot be a sum": (len(s.members) > 1 or lead.copies > 1)
        and not replace(s, hidden=s.hidden or None).can_sum
        and s.hidden != (),
    }
    for name, conflict in conflicts.items():
        if conflict:
            raise ValueError(
                f"training['members'] is a whole plan, and conflicts with {name}: remove one of them"
            )


class _Names:
    """Finds columns by name or by position."""

    def __init__(self, table: Table) -> None:
        self.count = table.shape[1]
        self._places = {name: j for j, name in enumerate(table.names or ())}

    def find(self, parameter: str, key: Any) -> int:
        if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < self.count:
            return int(key)
        if str(key) in self._places:
            return self._places[str(key)]
        near = get_close_matches(str(key), self._places)
        raise ValueError(
            f"{parameter} names {key!r}, which is not a column of X" + f"; the nearest: {near}" * bool(near)
        )


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _keyed(value: Any) -> Any:
    """A pandas Series is read by its index, as a dict is."""
    return dict(value.items()) if hasattr(value, "items") else value


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _limit(name: str, value: Any, least: int) -> int | None:
    return None if value is None else int(checks.check_number(name, value, least, whole=True))


def _knots(value: Any, table: Table) -> int | None:
    if _is_auto(value) or value is True:
        return None
    count = (
        0
        if value is None or value is False
        else checks.check_number("knots, if not 'auto',", value, whole=True)
    )
    if count > _MOST_KNOTS:
        raise ValueError(f"knots must be at most {_MOST_KNOTS}, not {count}")
    if count and table.is_sparse:
        raise ValueError("knots would make a sparse X dense: pass a dense X, or leave knots at 'auto'")
    return int(count)


def _selection(value: Any, names: _Names) -> tuple[bool, np.ndarray | None]:
    if _is_list(value):
        if np.asarray(value).dtype == bool and len(value) == names.count:
            value = np.flatnonzero(value)
        return True, np.unique(np.array([names.find("selection", key) for key in value], np.int64))
    if isinstance(value, str):
        checks.check_choice("selection, if not a flag or a list of columns,", value, ("auto", "all"))
        return True, None if value == "auto" else np.arange(names.count)
    return value is not None and _flag("selection", value), None


def _grid(values: Any) -> np.ndarray | None:
    if values is None:
        return None
    grid = checks.check_finite("alphas", values)
    if grid.ndim != 1 or not len(grid) or grid.min() < 0:
        raise ValueError(f"alphas must be a list of at least one number, none negative, not {values!r}")
    return np.unique(grid)


def _groups(value: Any, names: _Names) -> np.ndarray:
    """From a label per column (in order, or by column), or from lists of columns (alone, or by label)."""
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


def _factors(value: Any, names: _Names) -> np.ndarray:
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


def _training(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping) and "twins" in value:
        raise ValueError(
            "training no longer takes 'twins', which `best_params_` of normnet 0.1 held: delete that key "
            "to fit one network with the other settings, or fit again with the defaults to tune anew"
        )
    given = _fields(
        "training", value, ["steps", "ridge", "temperature", "size", "relaxed", "seed", "members"]
    )
    if "members" in given:
        if not isinstance(given["members"], list | tuple) or not given["members"]:
            raise ValueError("training['members'] must be a list of dicts, as `best_params_` gives it")
        given["members"] = tuple(
            Member(**_fields("a member", x, list(vars(Member())))) for x in given["members"]
        )
        if given["members"][0].kind != "network":
            raise ValueError("the first of training['members'] must be a network")
    return given


def _fields(name: str, value: Any, keys: list[str]) -> dict[str, Any]:
    """The entries of a dict that fixes fields of a `Member`, checked, without those that are None."""
    if value is not None and not (isinstance(value, Mapping) and set(value) <= set(keys)):
        raise ValueError(f"{name} must be a dict with keys among {keys}, not {value!r}")
    given = {key: entry for key, entry in (value or {}).items() if entry is not None}
    for key, entry in given.items():
        label = f"{name}[{key!r}]"
        if key in _LEAST:
            checks.check_number(label, entry, _LEAST[key], whole=isinstance(_LEAST[key], int))
        elif key == "relaxed":
            _flag(label, entry)
        elif key == "kind":
            checks.check_choice(label, entry, ("network", "additive", "boosted"))
        elif key == "hidden":
            given[key] = checks.check_hidden(entry)
        elif key == "columns":
            given[key] = tuple(checks.check_number(label, j, whole=True) for j in entry)
    return given
