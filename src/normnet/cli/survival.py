"""The command line's `--event` column, and what `predict` reads from survival curves."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from normnet.certify.sample import NOT_FOR_SURVIVAL
from normnet.cli import terminal
from normnet.cli.files import Sheet
from normnet.cli.options import Curves
from normnet.model import Predictor, Table, cells
from normnet.model.typer.labels import label_key
from normnet.wording import listed


class Event(NamedTuple):
    """The column that says whether each row's event happened, and any value that is named to mean so."""

    name: str
    value: str | None
    must_occur: bool = True  # a block of a file may have no event

    @classmethod
    def find(cls, sheet: Sheet, given: str) -> Self:
        """Read `--event`, which is COLUMN or COLUMN=VALUE."""
        name, equals, value = given.rpartition("=")
        if not equals or sheet.match(given) is not None:
            name, value = given, ""
        name, value = sheet.find(name), value.strip()
        labels = sheet.value_labels.pop(name, {})
        if value not in labels:  # it may be a code's label, which by default is "yes"
            value = next(
                (code for code, x in labels.items() if label_key(x) == label_key(value or "yes")), value
            )
        if (code := value or "1") in labels:
            sheet.note(f"The event is {name} = {code}, labelled {labels[code]!r}.")
        return cls(name, value or None)

    def flags(self, values: np.ndarray) -> np.ndarray:
        """Return 1 for an event, 0 for a censored row and NaN for a gap, from numbers or labels."""
        different, codes = cells.distinct(values)
        labels = [cells.label(cell) for cell in different]
        keys = {label: label_key(label) for label in labels if label is not None}  # yes and true are 1
        found, wanted = listed(map(repr, sorted(keys))), label_key("1" if self.value is None else self.value)
        if self.value is None and not set(keys.values()) <= {"0", "1"}:
            example = terminal.option("--event", [f"{self.name}={max(keys)}"])
            raise ValueError(
                f"the event {self.name!r} holds {found}, and not only 0 and 1; "
                f"name the value that means an event, as in {example}"
            )
        if self.must_occur and wanted not in keys.values():
            raise ValueError(
                f"there are no events: {self.name!r} holds {found or 'nothing'}, and never {wanted!r}"
            )
        return np.array([np.nan if x is None else keys[x] == wanted for x in labels], np.float64)[codes]


def refuse_beside_event(options: Mapping[str, Any]) -> None:
    """Raise `ValueError` if any of these options, which make no sense for censored times, is not None."""
    if given := [flag for flag, value in options.items() if value is not None]:
        raise ValueError(f"--event fits Cox's model of the time in --target, so it takes no {listed(given)}")


def check_prediction(predictor: Predictor, asked: Curves, coverage: float | None) -> None:
    """Refuse what needs survival curves for a model without them, and `--coverage` for one with them."""
    flags = {"--at": asked.times, "--quantile": asked.levels, "--mean-until": asked.horizons}
    used = [flag for flag, values in flags.items() if values]
    if used and predictor.baseline is None:
        raise ValueError(f"{used[0]} is for a survival model, which `normnet fit --event` gives")
    if asked.given is not None and not used:
        raise ValueError("--given needs --at, --quantile or --mean-until")
    if not all(time >= 0 for time in asked.times):
        raise ValueError("--at takes a time of at least 0")
    if not all(0 < level < 1 for level in asked.levels):
        raise ValueError("--quantile takes a level between 0 and 1, such as 0.5 for the median")
    if not all(0 <= time < np.inf for time in asked.horizons):
        raise ValueError("--mean-until takes a finite time of at least 0")
    if coverage is not None and predictor.baseline is not None:
        raise ValueError(
            f"{NOT_FOR_SURVIVAL.partition('. ')[0]}; --at gives the chance of no event by a time"
        )


def survival_columns(
    predictor: Predictor, table: Table, rows: np.ndarray, scores: np.ndarray, asked: Curves, given: Any
) -> dict[str, Any]:
    """Return the columns of results that come from the rows' curves. `rows` are their numbers in the file."""
    if (baseline := predictor.baseline) is None:
        return {}
    strata = predictor.read_strata(table, numbers=rows)
    curves = baseline.survival(scores, asked.times, strata, given)
    results = {f"survival_{time:.15g}": column for time, column in zip(asked.times, curves.T, strict=True)}
    for level in asked.levels:
        times = baseline.quantile(scores, level, strata, given)
        results[f"time_{level:.15g}"] = pa.array(times, mask=np.isinf(times))
    means = {
        f"mean_until_{x:.15g}": baseline.restricted_mean(scores, x, strata, given) for x in asked.horizons
    }
    return results | means
