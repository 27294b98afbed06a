"""The loss, and the columns that are an exposure, offset, weight, entry or event, or that act one way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from normnet.cli import terminal
from normnet.cli.options import Roles
from normnet.cli.survival import Event, refuse_beside_event
from normnet.model import Column, cells
from normnet.model.families import REGRESSION_LOSSES
from normnet.model.survival import as_records
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import GAPS, respace
from normnet.wording import listed, plural

PER_ROW = ("exposure", "offset", "weight", "entry")
_SPELLING = ("convention", "unit", "gaps")  # what a model remembers of how such a column was written
_SUGGESTED = 20  # rows that an error offers to skip


@dataclass(frozen=True)
class RoleColumns:
    """The columns that give each row an exposure, offset, weight, entry or event, keyed by the role."""

    rules: dict[str, Column] = field(default_factory=dict)
    values: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def read(cls, rules: dict[str, Column], typed: Mapping[str, Source], rows: np.ndarray) -> Self:
        """Take each role's numbers from the typed cells. `rows` are the rows' numbers in their file."""
        values = {}
        for role, column in rules.items():
            x = typed[column.name].array
            if column.kind != "number" or x is None:
                found = "dates" if column.kind == "date" else "labels"
                raise ValueError(f"the {role} {column.name!r} must hold numbers, but it holds {found}")
            _refuse(np.isnan(x), rows, f"the {role} {column.name!r} is missing")
            if role != "offset":
                _refuse(x < 0, rows, f"the {role} {column.name!r} is negative")
            values[role] = x
        return cls(rules, values)

    def with_event(self, event: Event, column: Column, found: np.ndarray, rows: np.ndarray) -> Self:
        """Return a copy that also holds the events, read from the values `found` in their column."""
        flags = event.flags(found)
        # Leaving these rows out would bias the model where a gap means that nothing happened.
        _refuse(np.isnan(flags), rows, f"the event {column.name!r} is missing")
        return replace(self, rules={**self.rules, "event": column}, values={**self.values, "event": flags})

    def take(self, which: np.ndarray) -> Self:
        return replace(self, values={role: x[which] for role, x in self.values.items()})

    @property
    def weights(self) -> np.ndarray | None:
        return self.values.get("weight")

    @property
    def events(self) -> np.ndarray | None:
        return self.values.get("event")

    @property
    def offset(self) -> np.ndarray | None:
        """The offset column plus the logarithm of the exposure, or None if there is neither."""
        if "exposure" not in self.values:
            return self.values.get("offset")
        with np.errstate(divide="ignore"):
            return np.log(self.values["exposure"]) + self.values.get("offset", 0.0)

    def target(self, y: np.ndarray) -> np.ndarray:
        """Return y as it is or, if it holds censored times, with their events and any entries."""
        return y if self.events is None else as_records(y.ravel(), self.events, self.values.get("entry"))

    def spellings(self) -> dict[str, dict[str, Any]]:
        """How each column was written, as `offset_columns` reads it from a model's notes."""
        return {role: {key: getattr(x, key) for key in _SPELLING} for role, x in self.rules.items()}


def _refuse(is_bad: np.ndarray, rows: np.ndarray, problem: str) -> None:
    """Raise `ValueError` with the problem and the first row that has it, if any has."""
    bad = rows[is_bad]
    if not len(bad):
        return
    more = f" (and in {plural(len(bad) - 1, 'more row')})" if len(bad) > 1 else ""
    skip = f", or add {terminal.option('--skip-row', map(str, bad))}" if len(bad) <= _SUGGESTED else ""
    raise ValueError(f"row {bad[0]}: {problem}{more}; correct the file{skip}")


def labels_of(source: Source, column: Column) -> np.ndarray:
    """Each row's label as text, or None for a gap."""
    different, codes = source.distinct
    texts, gaps = [respace(cells.label(cell) or "") for cell in different], {*GAPS, *column.gaps}
    return np.array([None if text in gaps else text for text in texts], object)[codes]


def loss_parameters(roles: Roles) -> dict[str, Any]:
    """Return the regressor's `loss`, `power` and `quantile`, as far as the options give or imply them."""
    loss, parameters = roles.loss, dict[str, Any]()
    if roles.event is not None:
        options = {"--task": roles.task, "--loss": loss, "--power": roles.power, "--exposure": roles.exposure}
        refuse_beside_event({**options, "--quantile": roles.quantiles or None})
    elif roles.entry is not None or roles.strata:
        raise ValueError("--entry and --strata are for censored times: name the event's column with --event")
    if loss is not None and loss not in REGRESSION_LOSSES:
        raise ValueError(f"--loss must be one of {', '.join(REGRESSION_LOSSES)}, not {loss!r}")
    if roles.power is not None:
        if not 1 <= roles.power <= 2:
            raise ValueError(f"--power runs from 1 (Poisson) to 2 (gamma), and cannot be {roles.power:g}")
        loss, parameters["power"] = loss or "tweedie", roles.power
    if roles.quantiles:
        levels = _levels(roles.quantiles)
        loss, parameters["quantile"] = loss or "quantile", levels if len(levels) > 1 else levels[0]
    if roles.exposure is not None:
        loss = loss or "poisson"
        if not REGRESSION_LOSSES[loss].link.takes_exposure:
            raise ValueError(
                f"--exposure multiplies the prediction, so it needs --loss poisson, gamma or tweedie, and "
                f"not {loss}; --offset adds a column to it"
            )
    for name, own_loss in (("power", "tweedie"), ("quantile", "quantile")):
        if name in parameters and loss != own_loss:
            raise ValueError(f"--{name} is for --loss {own_loss}, and not {loss}")
    if loss is None:
        return {}
    if roles.task == "classification":
        raise ValueError(f"the {loss} loss is for a regression, so it cannot go with --task classification")
    return {"loss": loss, **parameters}


def _levels(given: Sequence[str]) -> list[float]:
    try:
        levels = sorted({float(level) for entry in given for level in entry.split(",")})
    except ValueError:
        levels = [np.nan]
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"--quantile takes levels between 0 and 1, such as 0.9, not {listed(given)}")
    return levels


def informative_rows(
    numbers: RoleColumns, target: str, y: np.ndarray, loss: dict[str, Any], rows: np.ndarray
) -> np.ndarray:
    """Return a mask without the rows of zero weight or exposure. Refuse a target that the loss rules out."""
    kept = np.ones(len(y), bool) if numbers.weights is None else numbers.weights > 0
    name = loss.get("loss", "squared")
    if REGRESSION_LOSSES[name].link.takes_exposure:
        _refuse(kept & (y < 0), rows, f"the {name} loss allows no negative value, but {target!r} has one")
    if numbers.events is not None:
        _refuse(kept & (y < 0), rows, f"the time {target!r} is negative")
    if "entry" in numbers.values:
        problem = f"the entry {numbers.rules['entry'].name!r} is not before the time {target!r}"
        _refuse(kept & (numbers.values["entry"] >= y), rows, problem)
    if "exposure" in numbers.values:
        unexposed = numbers.values["exposure"] == 0
        problem = f"the exposure {numbers.rules['exposure'].name!r} is zero, but {target!r} is not"
        _refuse(kept & unexposed & (y > 0), rows, problem)
        kept &= ~unexposed
    if name == "gamma" or loss.get("power") == 2:
        problem = f"the gamma loss allows no zero, as --loss tweedie does, but {target!r} has one"
        _refuse(kept & (y == 0), rows, problem)
    return kept


def sentences(remembered: Mapping[str, Any]) -> list[str]:
    """Say what the columns' roles are, from the dict that a model keeps in its notes."""
    said = [
        f"{role.capitalize()}: {remembered[role]}." for role in (*PER_ROW, "event") if remembered.get(role)
    ]
    if remembered.get("strata"):
        said.append(f"Strata, with a baseline hazard each: {listed(remembered['strata'])}.")
    if "positive" in remembered:
        said.append(f"Probabilities, effects and reasons are about the class {remembered['positive']}.")
    what = "Its probability" if "positive" in remembered else "The score"
    for role, verb in (("increasing", "falls"), ("decreasing", "rises")):
        if remembered.get(role):
            said.append(f"{what} never {verb} with {listed(remembered[role])}.")
    return said


def offset_columns(notes: Mapping[str, Any], given: Mapping[str, str | None]) -> dict[str, Column]:
    """Return the exposure and offset columns that a model remembers, or those `given` by the options."""
    columns = {}
    for role, name in given.items():
        remembered = notes.get("roles", {}).get(role)
        if name or remembered:
            spelling = notes.get("spelling", {}).get("roles", {}).get(role, {})
            columns[role] = Column(name or remembered, 0, **spelling)
    return columns
