"""A table's words as further columns while it is fitted, and the way back to its own columns."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np

from normnet.fit.settings import Settings
from normnet.fit.vocabulary import with_words
from normnet.model import LabelledRows, Path, Predictor


class WordColumns:
    """Gives the learner one more column for each word, after the table's own and in its parent's group.

    The rows must be typed. The columns at the positions `excluded` offer no words.

    Attributes
    ----------
    rows : LabelledRows
        The rows to fit. They are the typed rows that were given, if those have no words.
    """

    def __init__(self, rows: LabelledRows, excluded: Container[int] = ()) -> None:
        self.rows, self._n_own, own = rows, rows.table.shape[1], rows.table.learnt or ()
        self._parent = np.arange(self._n_own)
        self._columns = with_words(rows, excluded)
        if self._columns != own:
            self._parent = np.array([column.position for column in self._columns])
            numbered = tuple(replace(column, position=j) for j, column in enumerate(self._columns))
            self.rows = replace(rows, table=rows.table.widened(numbered, self._parent))

    def settings(self, settings: Settings) -> Settings:
        """With each word following its parent. A forced text's words are penalised, or they would overfit."""
        parent = self._parent
        factor = settings.factor[parent]
        factor[self._n_own :][factor[self._n_own :] == 0] = 1
        group, direction = (
            settings.group[parent],
            settings.direction[parent] * (parent == np.arange(len(parent))),
        )
        score = settings.scorer
        scorer = score and (lambda fitted, rows: score(self.predictor(fitted), rows))
        return replace(
            settings, parent=parent, group=group, factor=factor, direction=direction, scorer=scorer
        )

    def predictor(self, fitted: Predictor, importances: np.ndarray | None = None) -> Predictor:
        """For the table's own columns, with only the words in use, and the most important of them first."""
        if fitted.n_columns == self._n_own:
            return fitted
        listed = np.array([column.position for column in fitted.columns], np.int64)
        parent, is_read = self._parent[listed], np.isin(np.arange(len(listed)), fitted.features.source)
        kept = np.flatnonzero(is_read | ((listed == parent) & ~np.isin(parent, parent[is_read])))
        sizes = np.zeros(len(kept)) if importances is None else importances[listed[kept]]
        kept = kept[np.lexsort((-sizes, parent[kept]))]
        place = np.zeros(len(listed), np.int64)
        place[kept] = np.arange(len(kept))
        return replace(
            fitted,
            columns=tuple(self._columns[j] for j in listed[kept]),
            features=replace(fitted.features, source=place[fitted.features.source]),
            n_columns=self._n_own,
        )

    def path(self, path: Path) -> Path:
        """A text's importance adds those of its words in quadrature, as if they were independent."""
        if len(self._parent) == self._n_own:
            return path
        sizes = np.sqrt([np.bincount(self._parent, np.square(own)) for own in path.importances])
        return replace(
            path,
            predictors=tuple(map(self.predictor, path.predictors, path.importances)),
            importances=sizes / sizes.sum(axis=1, keepdims=True).clip(1e-300),
        )

    def parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """`best_params_`, with the selection in the table's own columns."""
        if not isinstance(selection := parameters.get("selection"), tuple):
            return parameters
        return {**parameters, "selection": tuple(np.unique(self._parent[list(selection)]).tolist())}
