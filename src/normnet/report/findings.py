"""Find near-identical columns, columns used only for their gaps, and columns that give the target away.

These checks are heuristics. They add remarks to the summary, and change no model.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from normnet.explain.rows import scores_without_offset
from normnet.model import Column, LabelledRows, Predictor, dense
from normnet.report.evaluation import targets
from normnet.wording import listed

_TWIN_LIKENESS = 0.98  # the correlation, or share of agreeing labels, of near-identical columns
_EXCEPTIONS = 0.005  # the share of rows on which a give-away may fail
_FEWEST_ROWS = 20  # on fewer rows, any of these findings could arise by chance
_MOST_ROWS, _MOST_CELLS = 4000, 10**7
_PROBED_ROWS = 500
_FEW_VALUES = 20
_SUSPECTS = 50  # the likeliest twins of a column, which are checked row by row
_NEGLIGIBLE = 0.1  # less than this share of a column's effect hardly matters


def only_gaps(predictor: Predictor) -> np.ndarray:
    """For each of the predictor's columns, whether all that it reads there is whether a cell is missing."""
    features, columns = predictor.features, np.arange(len(predictor.columns))
    return np.isin(columns, features.source) & ~np.isin(columns, features.source[~features.is_flag])


class Survey:
    """A shuffled sample of the training rows, with every column as numbers."""

    def __init__(self, predictor: Predictor, rows: LabelledRows) -> None:
        from normnet.model.kinds import learn_columns

        table = rows.table
        n, d = table.shape
        self.columns = learn_columns(table, rows.row_weights)
        self.predictor = predictor
        self.places = table.locate(predictor.columns, predictor.by_name, predictor.n_columns)
        self.order = np.random.default_rng(0).permutation(n)[: min(_MOST_ROWS, max(_MOST_CELLS // d, 200))]
        if table.is_numeric_matrix:
            values = table.values(self.columns, list(range(d)))[self.order]
            self.values = dense(values)
        else:
            self.values = table.take(self.order).values(self.columns, list(range(d)))
        used = predictor.read(table)[self.order[:_PROBED_ROWS]]
        self.used = dense(used).copy()
        self.y = targets(predictor, rows)[self.order]
        self.is_category = np.array([column.kind == "category" for column in self.columns])

    def remarks(self, names: Collection[str]) -> dict[str, str]:
        """A remark, which may be empty, for each of the named columns that the model uses."""
        if len(self.y) < _FEWEST_ROWS:
            return {}
        asked = [k for k, x in enumerate(self.predictor.columns) if x.name in names and not x.word]
        z = _standardized(self.values)
        likeness = np.abs(z[:, [self.places[k] for k in asked]].T @ z)
        return {
            self.predictor.columns[k].name: self._remark(k, row)
            for k, row in zip(asked, likeness, strict=True)
        }

    def _remark(self, k: int, likeness: np.ndarray) -> str:
        if self._is_mostly_gaps(k):
            return "used almost only for its gaps"
        j = self.places[k]
        suspects = np.flatnonzero(self.is_category if self.is_category[j] else likeness > 0.8)
        suspects = suspects[np.argsort(-likeness[suspects], kind="stable")[:_SUSPECTS]]
        if twins := [i for i in suspects.tolist() if i != j and self._are_twins(j, i)]:
            names = listed((self.columns[i].name for i in twins), 3)
            return f"near-identical to {names}, {self._twins_clause(k, twins)}"
        if self._is_row_number(self.columns[j]):
            return "only numbers the rows, so their order tells the target"
        return ""

    def _twins_clause(self, k: int, twins: list[int]) -> str:
        """A clause on how the model treats used column k and its near copies, at the places `twins`."""
        if not set(twins) <= set(self.places):
            return "which would do as well"
        every, together = np.arange(len(self.used)), [k, *np.flatnonzero(np.isin(self.places, twins))]
        if self._swap_effect(every, together) < _NEGLIGIBLE * self._swap_effect(every, [k]):
            return "and their effects mostly cancel, so drop one before you read them"
        return "so they share the credit"

    def _swap_effect(self, rows: np.ndarray, columns: list[int]) -> float:
        """The sum of the squared changes in the scores when these rows swap their cells in these columns."""
        shuffled, cells = self.used.copy(), (rows[:, None], columns)
        shuffled[cells] = np.roll(self.used[cells], 1, axis=0)  # the rows are in random order
        before, after = (scores_without_offset(self.predictor, x) for x in (self.used, shuffled))
        return float(np.square(after - before).sum())

    def _is_mostly_gaps(self, k: int) -> bool:
        """Whether shuffling a used column moves the predictions far less if its gaps stay in place."""
        every, filled = np.arange(len(self.used)), np.flatnonzero(~np.isnan(self.used[:, k]))
        if len(filled) == len(every):
            return False
        return self._swap_effect(filled, [k]) < _NEGLIGIBLE * self._swap_effect(every, [k])

    def _are_twins(self, j: int, k: int) -> bool:
        pair = self.values[:, [j, k]]
        a, b = pair[~np.isnan(pair).any(axis=1)].T
        if (
            len(a) < _FEWEST_ROWS
            or min(_n_off_mode(a), _n_off_mode(b)) < 5
            or self.is_category[j] != self.is_category[k]
        ):
            return False
        if self.is_category[j]:
            worst = max(_n_unpredicted(a, b) / _n_off_mode(b), _n_unpredicted(b, a) / _n_off_mode(a))
            return worst <= 1 - _TWIN_LIKENESS
        return bool(abs(np.corrcoef(a, b)[0, 1]) >= _TWIN_LIKENESS)

    def _is_row_number(self, column: Column) -> bool:
        x = self.values[np.argsort(self.order), column.position]
        return column.kind == "number" and bool((np.diff(x) > 0).all() and (x == np.round(x)).all())

    def giveaways(self) -> list[str]:
        """Columns that alone fix the target, or, for classes, that the target fixes."""
        if len(self.y) < 2 * _FEWEST_ROWS:
            return []
        if self.y.dtype.kind != "f":
            return self._giveaways(np.unique(self.y.astype(str), return_inverse=True)[1], is_regression=False)
        found = self._giveaways(self.y[:, 0], is_regression=True)
        if self.predictor.family.is_censored:  # such as a cause of death, which tells the event
            found += self._giveaways(self.y[:, 1].astype(np.int64), is_regression=False)
        return list(dict.fromkeys(found))

    def _giveaways(self, y: np.ndarray, is_regression: bool) -> list[str]:
        if _n_off_mode(y) < _FEWEST_ROWS * 3 // 4:
            return []
        suspect = _is_monotone_copy(self.values, y) if is_regression else _separates_classes(self.values, y)
        suspect &= ~self.is_category
        values = np.nan_to_num(self.values, nan=np.inf)  # a gap is one more value
        ordered = np.sort(values, axis=0)
        n_values = 1 + (ordered[1:] != ordered[:-1]).sum(axis=0)
        for j in np.flatnonzero((self.is_category | (n_values <= _FEW_VALUES)) & (5 * n_values <= len(y))):
            suspect[j] |= _is_recoding(values[:, j], y, is_regression)
        return [self.columns[j].name for j in np.flatnonzero(suspect)]


def _standardized(values: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1, with 0 for a gap."""
    present = ~np.isnan(values)
    z = np.where(present, values, 0)
    z /= np.maximum(np.abs(z).max(axis=0), 1e-300)
    z -= z.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    z *= present
    return z / np.maximum(np.linalg.norm(z, axis=0), 1e-300)


def _n_off_mode(x: np.ndarray) -> int:
    """The number of rows that do not hold the commonest value."""
    return len(x) - int(np.unique(x, return_counts=True)[1].max())


def _n_unpredicted(known: np.ndarray, asked: np.ndarray) -> int:
    """How many rows' `asked` differs from the commonest among rows with the same `known`."""
    a, b = (np.unique(x, return_inverse=True)[1] for x in (known, asked))
    pairs, counts = np.unique(a * len(a) + b, return_counts=True)
    best = np.zeros(a.max() + 1, int)
    np.maximum.at(best, pairs // len(a), counts)
    return len(a) - int(best.sum())


def _is_recoding(x: np.ndarray, y: np.ndarray, is_regression: bool) -> bool:
    """Whether x fixes y in almost every row, or, for classes, y fixes x."""
    return _determines(x, y) or (not is_regression and _n_off_mode(x) >= _FEWEST_ROWS and _determines(y, x))


def _determines(known: np.ndarray, asked: np.ndarray) -> bool:
    return _n_unpredicted(known, asked) <= _EXCEPTIONS * _n_off_mode(asked)


def _separates_classes(values: np.ndarray, y: np.ndarray) -> Any:
    """For each column, whether sorting the (shuffled) rows by it puts the classes one after another."""
    in_order = y[np.argsort(values, axis=0, kind="stable")]
    return (np.diff(in_order, axis=0) != 0).sum(axis=0) <= y.max() + 2 * _EXCEPTIONS * _n_off_mode(y)


def _is_monotone_copy(values: np.ndarray, y: np.ndarray) -> Any:
    """For each column, whether its rank correlation with y is almost 1 or -1."""
    from scipy.stats import rankdata

    ranks = _standardized(rankdata(np.column_stack([y, values]), axis=0, nan_policy="omit"))
    return np.abs(ranks[:, 0] @ ranks[:, 1:]) >= 1 - _EXCEPTIONS / 5
