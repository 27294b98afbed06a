"""Each row's main reasons, in words and values, as `normnet predict --explain` writes them."""

from typing import Any

import numpy as np

from normnet.effects.cycles import SplitDates
from normnet.explain.explanation import cell_texts, statements
from normnet.explain.shapley import Shapley
from normnet.model import Predictor, dense
from normnet.report.words import number
from normnet.storage import SavedModel


class Reasons:
    """Finds the `count` columns with the largest Shapley values in each row, against the saved background.

    A date's trend and each of its cycles count as separate reasons.
    """

    def __init__(self, saved: SavedModel, count: int) -> None:
        if count < 1:
            raise ValueError(f"--explain takes the number of reasons for each row, such as 3, not {count}")
        self._dates = SplitDates(saved.predictor)
        self.predictor, self.count = self._dates.predictor, min(count, len(self._dates.parents))
        if saved.background is None or saved.background.read(saved.predictor) is None:
            raise ValueError(
                "--explain needs the summary of the training rows that this model file lacks: fit it again, "
                "or call explain(X, background=...) in Python"
            )
        self._positive = saved.positive
        self._shapley = Shapley(self.predictor, saved.background)

    def __call__(self, values: Any, response: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of results for rows as `predictor.read` gives them, and their predictions."""
        predictor, values = self.predictor, self._dates.widen(dense(values))
        shapley = self._shapley(values)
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
        ranked = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, : self.count]
        for rank, which in enumerate(ranked.T, 1):
            names, cells = np.array([x.header for x in columns], object)[which], np.empty(len(values), object)
            for k in np.unique(which):
                cells[which == k] = self._statements(k, values[which == k])
            sizes = effects[each, which]
            parts = zip(cells, subjects, sizes.tolist(), strict=True)
            words = [f"{cell} {self._change(subject, size)}" for cell, subject, size in parts]
            results[f"reason_{rank}{suffix}"] = np.array(words, object)
            results[f"reason_{rank}_column{suffix}"] = names
            results[f"reason_{rank}_effect{suffix}"] = sizes
        return results

    def _statements(self, k: int, values: np.ndarray) -> np.ndarray:
        column, cycle, cells = self.predictor.columns[k], self._dates.cycle(k, values), values[:, k]
        if column.kind != "date":
            return statements(column, cells)
        return f"{self._dates.title(k)} = " + (cycle.label(cells) if cycle else cell_texts(column, cells))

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
