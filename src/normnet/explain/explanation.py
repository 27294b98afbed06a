"""Each column's share of each prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normnet.explain.shapley import Shapley
from normnet.model import Background, Column, Predictor, dense


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Shapley values of some rows, on the link's scale. `explanation[rows]` selects rows.

    Attributes
    ----------
    values : ndarray of shape (rows, input columns), or (rows, input columns, outputs)
        What each column adds to each row's score. A column that the model does not use has exactly 0.
        A text column's value includes those of its `words`.
    base_values : ndarray of shape (rows,) or (rows, outputs)
        The background's mean score, plus the row's offset. With the row's `values` it adds up to its score.
    feature_names : list of str
        A name for each input column.
    data : ndarray of shape (rows, input columns)
        The cells as the model reads them: a date is seconds since 1970, and a category is its level's
        number. A gap and a column that the model does not use are NaN.
    predictor : Predictor
        The model that is explained.
    terms, cells : ndarray
        `values` and `data` with an entry for each of `predictor.columns`, so that each word has its own.

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> line = Predictor.of_network(PlainNetwork([[[2.0, -1.0]]]))
    >>> explain(line, [[1.0, 1.0]], background=[[0.0, 4.0]]).values
    array([[2., 3.]])
    """

    values: np.ndarray
    base_values: np.ndarray
    feature_names: list[str]
    data: np.ndarray
    predictor: Predictor
    terms: np.ndarray
    cells: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Explanation":
        rows = np.atleast_1d(np.arange(len(self))[rows])
        by_row = ("values", "base_values", "data", "terms", "cells")
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})

    def __repr__(self) -> str:
        return f"Explanation(values of shape {self.values.shape})"

    @property
    def words(self) -> dict[str, np.ndarray]:
        """What having or lacking each word adds to each row's score, by a name like "note has 'late'"."""
        return {x.name: self.terms[:, k] for k, x in enumerate(self.predictor.columns) if x.word}

    @property
    def output_names(self) -> list[str] | None:
        """The class of each output: of two classes, only the second has one. None for a regression."""
        classes = self.predictor.classes
        return None if classes is None else [str(x) for x in classes[-self.predictor.network.n_outputs :]]

    def to_shap(self) -> Any:
        """The same values as a `shap.Explanation`, for the plots of the shap package, which it imports."""
        import shap

        shown = np.full(self.data.shape, "(unused)", object)
        shown[:, self.predictor.support] = "(text)"
        for column, cells in zip(self.predictor.columns, self.cells.T, strict=True):
            if not column.word:
                shown[:, column.position] = cells if column.kind == "number" else cell_texts(column, cells)
        names = self.output_names if self.values.ndim == 3 else None
        return shap.Explanation(
            self.values,
            self.base_values,
            self.data,
            shown,
            feature_names=self.feature_names,
            output_names=names,
        )


def cell_texts(column: Column, cells: np.ndarray) -> np.ndarray:
    """Cells, as `Predictor.read` gives them, in text: a number, a label, a date or "(missing)"."""
    different, inverse = np.unique(cells, return_inverse=True)
    return np.array([_cell_text(column, cell) for cell in different.tolist()], object)[inverse]


def statements(column: Column, cells: np.ndarray) -> np.ndarray:
    """Cells with their column's name, such as "age = 40" or "note lacks 'late'"."""
    if column.word:
        return np.array([f"{column.parent} lacks {column.word!r}", column.name], object)[cells.astype(int)]
    return f"{column.name} = " + cell_texts(column, cells)


def _cell_text(column: Column, cell: float) -> str:
    if cell != cell:
        return "(missing)"
    if column.word:
        return "yes" if cell else "no"
    if column.kind == "category":
        return column.levels[int(cell)] if cell >= 0 else "(any other)"
    if column.kind == "date":
        return str(np.datetime64(round(cell), "s")).removesuffix("T00:00:00").replace("T", " ")
    return f"{cell:,.0f}" if 1e4 <= abs(cell) < 1e15 else f"{cell:.5g}"


def _checked_background(predictor: Predictor, background: Any) -> Any:
    """A saved `Background` that serves the predictor, or a table as `predictor.read` gives it."""
    is_saved = isinstance(background, Background)
    if background is None or (is_saved and background.read(predictor) is None):
        raise ValueError(
            "this model has no saved background to compare rows with: pass background=, a table of typical "
            "rows such as a sample of the training rows"
        )
    if not is_saved and not (background := predictor.read(background)).shape[0]:
        raise ValueError("background has no rows")
    return background


def explain(
    predictor: Predictor,
    X: Any,
    background: Any,
    *,
    offset: Any = None,
    feature_names: Sequence[str] | None = None,
) -> Explanation:
    """Compute the interventional Shapley values of a predictor, as an estimator's `explain` does.

    Parameters
    ----------
    predictor : Predictor
    X : table
        The rows to explain.
    background : table or Background
        The rows to compare with, or the summary that was saved with the model.
    offset : array-like, optional
        Each row's offset, which is added to its base value.
    feature_names : sequence of str, optional
        The names of all the training columns. By default an unused one is called after its place, as "x3".

    Returns
    -------
    Explanation
    """
    shapley, cells = Shapley(predictor, _checked_background(predictor, background)), dense(predictor.read(X))
    n, terms = len(cells), shapley(cells)
    offset = predictor.read_offset(offset, n)
    base = shapley.base + (np.zeros((n, 1)) if offset is None else offset)
    values, data = (
        np.zeros((n, predictor.n_columns, len(shapley.base))),
        np.full((n, predictor.n_columns), np.nan),
    )
    for k, column in enumerate(predictor.columns):
        values[:, column.position] += terms[:, k]
        if not column.word:
            data[:, column.position] = cells[:, k]
    if feature_names is None:
        named = {column.position: column.header for column in predictor.columns}
        feature_names = [named.get(j, f"x{j}") for j in range(predictor.n_columns)]
    if len(shapley.base) == 1:
        values, terms, base = values[..., 0], terms[..., 0], base[:, 0]
    return Explanation(
        values, base, [str(name) for name in feature_names], data, predictor, terms, cells.copy()
    )
