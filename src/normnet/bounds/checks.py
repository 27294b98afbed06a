"""Checks of the bounds' arguments. Each raises a `ValueError` that names the argument."""

from collections.abc import Collection


def at_least(least: float, **values: float) -> None:
    for name, value in values.items():
        if not value >= least:  # NaN fails too
            raise ValueError(f"{name} must be at least {least:.7g}, not {value!r}")


def probability(delta: float) -> None:
    if not 0 < delta < 1:
        raise ValueError(f"delta must lie strictly between 0 and 1, not {delta!r}")


def one_of(choices: Collection[str], **values: str) -> None:
    for name, value in values.items():
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
