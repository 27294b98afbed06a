"""Each row's main reasons, in words and values, as `normnet predict --explain` writes them."""

from typing import Any

import numpy as np

from normnet.effects.cycles import Cycle, SplitDates
from normnet.explain.explanation import statements
from normnet.explain.shapley import Shapley
from normnet.model import Predictor, dense
from normnet.storage import SavedModel
from normnet.wording import number


class Reasons:
    """Finds the `count` columns with the largest Shapley values in each row, against the saved background."""

    def __init__(self, saved: SavedModel, count: int) -> None:
        if count < 1:
            raise ValueError(f"--explain takes the number of reasons for each row, such as 3, not {count}")
        self.predictor, self.count = saved.predictor, min(count, len(saved.predictor.columns))
        if saved.background is None or saved.background.read(saved.predictor) is None:
            raise ValueError(
                "--explain needs the summary of the training rows that this model file lacks: fit it again, "
                "or call explain(X, background=...) in Python"
            )
        self._positive = saved.positive
        self._shapley, self._dates = Shapley(saved.predictor, saved.background), SplitDates(saved.predictor)
        self._by_cycle = (
            Shapley(self._dates.predictor, saved.background) if self._dates.periods.any() else None
        )

    def __call__(self, values: Any, response: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of results for rows as `predictor.read` gives them, and their predictions."""
        predictor, values = self.predictor, dense(values)
        # The first of these are the columns' values. Any others split each date among its trend and cycles.
        shapley = self._shapley(values)
        if self._by_cycle:
            shapley = np.hstack([shapley, self._by_cycle(self._dates.widen(values))])
        if predictor.family.link.is_relative:
            # Only differences between the classes' scores count.
            best = response.argmax(axis=1)
            effects = shapley[np.arange(len(values)), :, best] - shapley.mean(axis=2)
            subjects = np.array([f"the score of {name}" for name in np.asarray(predictor.classes)], object)
            return self._columns(values, effects, subjects[best], "")
        if predictor.classes is not None and self._positive == 0:
            shapley = 0 - shapley  # the score is the log odds of the second class
        results: dict[str, np.ndarray] = {}
        for j in range(shapley.shape[2]):
            subjects = np.full(len(values), _subject(predictor, j, self._positive), object)
            suffix = f"_{j + 1}" if shapley.shape[2] > 1 else ""
            results |= self._columns(values, shapley[..., j], subjects, suffix)
        return results

    def _columns(
        self, values: np.ndarray, effects: np.ndarray, subjects: np.ndarray, suffix: str
    ) -> dict[str, np.ndarray]:
        columns, results, each = self.predictor.columns, {}, np.arange(len(values))
        effects, parts = np.hsplit(effects, [len(columns)])
        ranked = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, : self.count]
        for rank, which in enumerate(ranked.T, 1):
            names, cells = np.array([x.header for x in columns], object)[which], np.empty(len(values), object)
            sizes, causes = effects[each, which], np.empty(len(values), object)
            for k in np.unique(which):
                rows = which == k
                cells[rows] = statements(columns[k], values[rows, k])
                causes[rows] = self._causes(k, values[rows, k], parts[rows] * sizes[rows, None])
            changes = map(self._change, subjects, sizes.tolist())
            words = [
                f"{cell} {change}{cause}" for cell, change, cause in zip(cells, changes, causes, strict=True)
            ]
            results[f"reason_{rank}{suffix}"] = np.array(words, object)
            results[f"reason_{rank}_column{suffix}"] = names
            results[f"reason_{rank}_effect{suffix}"] = sizes
        return results

    def _causes(self, k: int, cells: np.ndarray, pushes: np.ndarray) -> Any:
        """For a date with cycles, a clause naming the cycle, or the trend, that `pushes` its effect most."""
        own = np.flatnonzero(self._dates.parents == k)
        if len(own) == 1:
            return ""
        cycles = [Cycle.of(period, cells) for period in self._dates.periods[own[1:]]]
        clauses = [
            np.full(len(cells), "trend", object),
            *(f"{x.name} (" + x.label(cells) + ")" for x in cycles),
        ]
        return np.where(
            np.isnan(cells), "", ", mainly by its " + np.choose(pushes[:, own].argmax(axis=1), clauses)
        )

    def _change(self, subject: str, size: float) -> str:
        if size == 0:
            return f"leaves {subject} unchanged"
        if self.predictor.family.link.multiplies:
            return f"multiplies {subject} by {number(float(np.exp(size)))}"
        return f"{'raises' if size > 0 else 'lowers'} {subject} by {number(abs(size))}"


def _subject(predictor: Predictor, output: int, positive: int) -> str:
    if predictor.family.quantiles:
        return f"the {predictor.family.quantiles[output]:g} quantile"
    if predictor.classes is not None:
        return f"the log odds of {predictor.classes[positive]}"
    return predictor.family.link.multiplies or "the prediction"
