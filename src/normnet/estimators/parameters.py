"""An estimator's parameters, checked and resolved against the table's columns."""

import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from normnet import checks
from normnet.estimators.columns import Names, read_directions, read_factors, read_groups, read_selection
from normnet.fit.members import KINDS
from normnet.fit.plan import Term
from normnet.fit.policy import hidden_for
from normnet.fit.settings import Settings
from normnet.model import Table
from normnet.model.families import REGRESSION_LOSSES, Family, Quantile, Tweedie

_MOST_KNOTS = 1000
# The least value of each number in `training` and in a member. Where it is an int, the number must be whole.
_LEAST = {"steps": 1, "size": 1, "seed": 0, "point": 0, "copies": 1, "knots": 0}
_LEAST_REAL = {"ridge": 0.0, "temperature": 1e-3, "price": 0.0, "tolerance": 0.0, "weight": 0.0, "alpha": 0.0}
_TRAINING = [
    "steps",
    "ridge",
    "temperature",
    "size",
    "relaxed",
    "seed",
    "sparse",
    "teacher",
    "price",
    "tolerance",
    "shift",
    "point",
    "words",
]


def read_family(p: dict[str, Any]) -> Family:
    """Return the family that a regressor's `loss`, `power` and `quantile` name."""
    loss = p["loss"]
    checks.check_choice("loss", loss, tuple(REGRESSION_LOSSES))
    if loss == "tweedie":
        if checks.check_number("power", p["power"], 1) > 2:
            raise ValueError(f"power must be from 1 (Poisson) to 2 (gamma), not {p['power']!r}")
        return Tweedie(float(p["power"]))
    if loss == "quantile":
        levels = np.atleast_1d(checks.check_finite("quantile", p["quantile"]))
        if levels.ndim != 1 or not len(levels) or (np.diff([0, *levels, 1]) <= 0).any():
            raise ValueError(
                f"quantile must be a number between 0 and 1, or an increasing list, not {p['quantile']!r}"
            )
        return Quantile(tuple(levels.tolist()))
    return REGRESSION_LOSSES[loss]()


def read_settings(p: dict[str, Any], table: Table, family: Family | None, n_outputs: int) -> Settings:
    """Check the parameters from `get_params`, and return them as settings without splits or a scorer."""
    alpha, theory = p["alpha"], isinstance(p["alpha"], str) and p["alpha"] == "theory"
    if isinstance(alpha, str):
        checks.check_choice("alpha, if not a number,", alpha, ("cv", "noise", "theory"))
    else:
        alpha = float(checks.check_number("alpha", alpha))
    if not checks.check_number("false_alarm", p["false_alarm"], 1e-4) < 1:
        raise ValueError(f"false_alarm must be below 1, not {p['false_alarm']!r}")
    if p["n_jobs"] is not None and (np.asarray(p["n_jobs"]).dtype.kind != "i" or p["n_jobs"] == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {p['n_jobs']!r}")
    for name, default, loss in (("power", 1.5, "tweedie"), ("quantile", 0.5, "quantile")):
        if name in p and p["loss"] != loss and not np.array_equal(p[name], default):
            warnings.warn(f"{name} has no effect, since loss is {p['loss']!r} and not {loss!r}", stacklevel=3)
    names = Names(table)
    selects, columns = read_selection(p["selection"], names)
    training, max_weights = _training(p["training"]), _limit("max_weights", p["max_weights"], n_outputs)
    if "size" in training:
        max_weights = int(min(max(training["size"], n_outputs), max_weights or np.inf))
    if isinstance(alpha, str) and alpha != "cv" and not (p["cv"] is None and p["scoring"] is None):
        raise ValueError(f"alpha={alpha!r} validates nothing, so cv and scoring must be None")
    settings = Settings(
        alpha=alpha,
        alphas=_grid(p["alphas"]),
        penalty=p["penalty"],
        architecture=p["architecture"],
        activation=p["activation"],
        family=family,
        hidden=None if _is_auto(p["hidden"]) else checks.check_hidden(p["hidden"]),
        knots=0 if theory else _knots(p["knots"]),
        standardize=_flag("standardize", p["standardize"]) and not theory,
        selects=selects and not theory,
        columns=columns,
        max_features=_limit("max_features", p["max_features"], 1),
        max_weights=max_weights,
        group=read_groups(p["feature_groups"], names),
        factor=read_factors(p["penalty_factor"], names),
        direction=read_directions(
            p["monotonic_cst"], names, n_outputs if family is None else family.n_targets(n_outputs)
        ),
        parent=np.arange(names.count),
        teacher=training.pop("teacher", None),
        effort=_effort(p["effort"]),
        false_alarm=float(p["false_alarm"]),
        noise_level=p.get("noise_level"),
        seed=training.pop("seed") if "seed" in training else checks.draw_seed(p["random_state"]),
        training=training,
        n_jobs=p["n_jobs"],
    )
    if not isinstance(settings.penalty, str | list | tuple):
        raise ValueError(f"penalty must be a name or a list of names, not {settings.penalty!r}")
    if not isinstance(settings.activation, str | list | tuple):
        raise ValueError(f"activation must be a name or a list of names, not {settings.activation!r}")
    settings.shape(hidden_for(settings, (1,)))
    if alpha == 0 and settings.hidden == () and columns is None and settings.teacher is None:
        # A linear model without a penalty has nothing to select columns or to smooth knots with.
        textbook = replace(settings, knots=settings.knots or 0, selects=False)
        settings = textbook if textbook.exact else settings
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
    if s.teacher is not None:
        _check_teacher(s)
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
    if (s.family and not s.family.is_quadratic) or (isinstance(s.penalty, str) and s.penalty not in covered):
        raise ValueError(
            f"alpha='theory' for a {s.architecture} network needs loss 'squared' and a penalty in {covered}"
        )
    if s.max_features or s.max_weights or (s.factor != 1).any() or s.direction.any():
        raise ValueError(
            "no theorem covers max_features, max_weights, penalty_factor or monotonic_cst: use another alpha"
        )


def _check_teacher(s: Settings) -> None:
    """Refuse a teacher from `best_params_` that the other parameters contradict."""
    conflicts = {
        "alpha, which must be a number": isinstance(s.alpha, str),
        "alphas": s.alphas is not None,
        "standardize=False": not s.standardize,
        "an exact solution, without selection and knots": s.exact,
    }
    for name, conflict in conflicts.items():
        if conflict:
            raise ValueError(
                f"training['teacher'] is a whole plan, and conflicts with {name}: remove one of them"
            )


def _effort(value: Any) -> float:
    if not checks.check_number("effort", value) > 0:
        raise ValueError(f"effort must be a positive number, not {value!r}")
    return float(value)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _limit(name: str, value: Any, least: int) -> int | None:
    return None if value is None else int(checks.check_number(name, value, least, whole=True))


def _knots(value: Any) -> int | None:
    if _is_auto(value) or value is True:
        return None
    count = (
        0
        if value is None or value is False
        else checks.check_number("knots, if not 'auto',", value, whole=True)
    )
    if count > _MOST_KNOTS:
        raise ValueError(f"knots must be at most {_MOST_KNOTS}, not {count}")
    return int(count)


def _grid(values: Any) -> np.ndarray | None:
    if values is None:
        return None
    grid = checks.check_finite("alphas", values)
    if grid.ndim != 1 or not len(grid) or grid.min() < 0:
        raise ValueError(f"alphas must be a list of at least one number, none negative, not {values!r}")
    return np.unique(grid)


def _training(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping) and (old := {"members", "twins"} & set(value)):
        raise ValueError(
            f"training no longer takes {old.pop()!r}, which `best_params_` held before normnet 0.3: fit "
            "again without those parameters to tune anew, and keep `selection` if you want the same columns"
        )
    given = _entries("training", value, _TRAINING)
    if "teacher" in given:
        if not isinstance(given["teacher"], list | tuple):
            raise ValueError("training['teacher'] must be a list of dicts, as `best_params_` gives it")
        given["teacher"] = tuple(map(_term, given["teacher"]))
    return given


def _term(value: Any) -> Term:
    kind = str(value.get("kind")) if isinstance(value, Mapping) else ""
    checks.check_choice("the 'kind' in each dict of training['teacher']", kind, tuple(KINDS))
    given = _entries("a member", value, ["kind", "columns", *(field.name for field in fields(KINDS[kind]))])
    kind, columns = given.pop("kind"), given.pop("columns", None)
    return Term(KINDS[kind](**given), columns)


def _entries(name: str, value: Any, keys: list[str]) -> dict[str, Any]:
    """The entries of a dict, checked, without those that are None."""
    if value is not None and not (isinstance(value, Mapping) and set(value) <= set(keys)):
        raise ValueError(f"{name} must be a dict with keys among {keys}, not {value!r}")
    given = {key: entry for key, entry in (value or {}).items() if entry is not None}
    for key, entry in given.items():
        label = f"{name}[{key!r}]"
        if key in _LEAST | _LEAST_REAL:
            checks.check_number(label, entry, (_LEAST | _LEAST_REAL)[key], whole=key in _LEAST)
        elif key in ("relaxed", "sparse", "boosted"):
            _flag(label, entry)
        elif key == "hidden":
            given[key] = checks.check_hidden(entry)
        elif key == "columns":
            given[key] = tuple(checks.check_number(label, j, whole=True) for j in np.ravel(entry).tolist())
        elif key == "shift":
            given[key] = tuple(checks.check_finite(label, entry).ravel().tolist())
    if given.get("knots", 0) > _MOST_KNOTS:
        raise ValueError(f"{name}['knots'] must be at most {_MOST_KNOTS}, not {given['knots']}")
    return given
