"""A table's words as further columns while it is fitted, and the way back to its own columns."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np

from normnet.fit.data.vocabulary import with_words
from normnet.fit.settings import Settings
from normnet.model import LabelledRows, Path, Predictor


class WordColumns:
    """Gives the learner one more column for each word, after the table's own.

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
        """With each word following its parent, but selected by itself unless that is in a feature group."""
        parent, index = self._parent, np.arange(len(self._parent))
        if len(parent) == self._n_own:
            return settings
        is_word, factor, group = index != parent, settings.factor[parent], settings.group[parent]
        factor[is_word & (factor == 0)] = 1  # unpenalised words would memorise the rows
        is_free = is_word & (np.bincount(settings.group)[group] == 1)
        group[is_free] = group.max() + 1 + np.arange(is_free.sum())
        columns, score = settings.columns, settings.scorer
        if columns is not None:
            is_offered = np.isin(parent, columns)
            if (names := settings.training.get("words")) is not None:
                is_offered &= ~self._is_text | np.isin([x.name for x in self._columns], names)
            columns = np.flatnonzero(is_offered)
        return replace(
            settings,
            parent=parent,
            group=group,
            factor=factor,
            direction=settings.direction[parent] * ~is_word,
            columns=columns,
            scorer=score and (lambda fitted, rows: score(self.predictor(fitted), rows)),
        )

    @property
    def _is_text(self) -> np.ndarray:
        """Flags for the words, and for the columns that they come from."""
        return np.isin(self._parent, self._parent[self._n_own :])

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
        """`best_params_`, with `selection` in the table's own columns, and what it takes of each text."""
        if len(self._parent) == self._n_own or not isinstance(parameters["selection"], tuple):
            return parameters
        chosen = np.array(parameters["selection"], np.int64)
        names = tuple(self._columns[j].name for j in chosen[self._is_text[chosen]])
        selection = tuple(np.unique(self._parent[chosen]).tolist())
        return {**parameters, "selection": selection, "training": {**parameters["training"], "words": names}}
