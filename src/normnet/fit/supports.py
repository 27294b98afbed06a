"""The columns that each way of selecting leaves, on each fold and on all rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import delayed, effective_n_jobs

from normnet.fit.data import Data
from normnet.fit.elimination import eliminate
from normnet.fit.selection import concave_selection, universal_threshold, with_companions
from normnet.solver.parallel import run_jobs


class Selection(NamedTuple):
    method: str
    extent: int = 0  # elimination's columns; 1 adds the concave penalty's runners-up


ALL, CONCAVE, GENEROUS = Selection("all"), Selection("concave"), Selection("concave", 1)


def offered(data: Data) -> np.ndarray:
    """The columns to choose from."""
    given = data.settings.columns
    return data.usable if given is None else with_companions(data, given)


def within_limit(data: Data, columns: np.ndarray) -> np.ndarray:
    limit = data.settings.max_features
    return columns if limit is None else eliminate(data, columns, [limit])[0]


def select(data: Data, selection: Selection, counts: Sequence[int]) -> dict[Selection, np.ndarray]:
    """The columns for `selection`, and for the others that the same run passes through."""
    if selection.method == "concave":
        found = concave_selection(data, universal_threshold(data))
        return {CONCAVE: within_limit(data, found.columns), GENEROUS: within_limit(data, found.generous)}
    kept = eliminate(data, offered(data), counts)
    return {Selection("elimination", count): columns for count, columns in zip(counts, kept, strict=True)}


class Supports:
    """Selects within each of `parts`, once, so that validation rows never inform the columns they judge."""

    def __init__(self, parts: list[Data], counts: Sequence[int]) -> None:
        self.parts, self.counts = parts, counts
        self._found: list[dict[Selection, np.ndarray]] = [{} for _ in parts]

    def __call__(self, k: int, selection: Selection) -> np.ndarray:
        self.prepare([k], [selection])
        return self._found[k][selection]

    def prepare(self, which: Sequence[int], selections: Sequence[Selection]) -> None:
        for k in which:
            if ALL in selections:
                self._found[k][ALL] = offered(self.parts[k])
        wanted = {
            (k, s.method): (k, s) for k in which for s in reversed(selections) if s not in self._found[k]
        }
        runs: list[tuple[int, Selection]] = list(wanted.values())
        if len(runs) % effective_n_jobs(self.parts[0].settings.n_jobs) and CONCAVE in selections:
            # A worker would idle, so it selects on all rows, which the final fit is likely to need.
            last = len(self.parts) - 1
            runs += [(last, CONCAVE)] * (CONCAVE not in self._found[last] and (last, CONCAVE) not in runs)
        jobs = [delayed(select)(self.parts[k], selection, self.counts) for k, selection in runs]
        for (k, _), found in zip(runs, run_jobs(jobs, self.parts[0].settings.n_jobs), strict=True):
            self._found[k].update(found)
