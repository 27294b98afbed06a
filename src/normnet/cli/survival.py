"""The command line's `--event` column, and the times of `predict --at`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from normnet.certify.sample import NOT_FOR_SURVIVAL
from normnet.cli import terminal
from normnet.cli.files import Sheet
from normnet.model import Predictor, cells
from normnet.model.typer.labels import label_key
from normnet.report.words import listed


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
            return cls(sheet.find(given), None)
        return cls(sheet.find(name), value.strip())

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


def check_prediction(predictor: Predictor, times: Sequence[float], coverage: float | None) -> None:
    """Refuse `--at` for a model without survival curves, and `--coverage` for one with them."""
    if times and predictor.baseline is None:
        raise ValueError("--at is for a survival model, which `normnet fit --event` gives")
    if not all(time >= 0 for time in times):
        raise ValueError("--at takes a time of at least 0")
    if coverage is not None and predictor.baseline is not None:
        raise ValueError(
            f"{NOT_FOR_SURVIVAL.partition('. ')[0]}; --at gives the chance of no event by a time"
        )


def survival_columns(
    predictor: Predictor, scores: np.ndarray, times: Sequence[float]
) -> dict[str, np.ndarray]:
    """Return a column of results for each time: the chance of no event by then."""
    if predictor.baseline is None:
        return {}
    curves = predictor.baseline.survival(scores[:, 0], times)
    return {f"survival_{time:.15g}": column for time, column in zip(times, curves.T, strict=True)}
