"""A record of the training rows, of a fixed size, with which they are refused as a hold-out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from normnet.certify.loss import default_cap
from normnet.model import Column, LabelledRows, Predictor, Table, hash_rows
from normnet.model.hashing import scramble

_KEPT = 2048  # rows or groups whose hashes are kept
_FEW_COLUMNS, _COLUMNS = 3, 32
_FALSE_ALARM = 1e-4  # the chance, by each test, of refusing an honest hold-out


@dataclass(frozen=True, eq=False)
class Sketch:
    """Hashes of a fixed number of training rows, over y and some columns.

    Attributes
    ----------
    columns : tuple of Column, or None
        The columns that are hashed. None means all those of a numeric matrix.
    hashes, counts : ndarray
        The sorted hashes, and how many training rows have each.
    n_rows, equal_pairs : int
        The number of training rows, and of pairs among them that hash alike.
    is_exact : bool
        If false, cells are rounded before hashing, so that a copy in float32 or through text matches.

    Examples
    --------
    >>> sketch = Sketch.of(None, True, np.arange(100))
    >>> sketch.overlaps(np.arange(50)), sketch.overlaps(np.arange(100, 150))
    (True, False)
    """

    columns: tuple[Column, ...] | None
    hashes: np.ndarray
    counts: np.ndarray
    n_rows: int
    equal_pairs: int
    is_exact: bool = False

    @classmethod
    def of(cls, columns: tuple[Column, ...] | None, is_exact: bool, hashes: np.ndarray) -> Self:
        different, counts = np.unique(hashes, return_counts=True)
        kept = np.sort(hashes[_positions(len(hashes))])
        pairs = int((counts * (counts - 1) // 2).sum())
        copies = counts[np.searchsorted(different, kept)].astype(np.uint32)
        return cls(columns, kept, copies, len(hashes), pairs, is_exact)

    def overlaps(self, hashes: np.ndarray) -> bool:
        """Return whether these rows match more training rows than the duplicates in the data explain."""
        ordered = np.sort(hashes)
        starts = ordered.searchsorted(self.hashes)
        if (ordered.take(starts, mode="clip") != self.hashes).all():
            return False
        new = ordered.searchsorted(self.hashes, side="right") - starts
        first = np.unique(self.hashes, return_index=True)[1]
        old, new = self.counts[first].astype(np.int64), new[first]
        if len(hashes) == self.n_rows and (old == new).all():
            if old.max() == 1 and len(old) >= 5:
                return True  # the very same table, however small
            # Each value's copies fell exactly half on each side; one such split is implied by the rest.
            chance = -0.5 * np.log(np.pi * np.sort(old)[:-1]).sum()
        else:
            chance = self._log_chance_of_matches(old + new, int(np.count_nonzero(new)), len(hashes))
        return bool(chance < np.log(_FALSE_ALARM))

    def _log_chance_of_matches(self, copies: np.ndarray, matches: int, n_new: int) -> float:
        """Return the log of Chernoff's bound on so many matches, if `copies` were split at random."""
        trained, sampled = self.n_rows / (self.n_rows + n_new), min(1.0, _KEPT / self.n_rows)
        copies = copies[copies > 1]
        in_sketch = 1 - (1 - trained * sampled) ** copies
        matched = (1 - trained**copies * (1 - (1 - sampled) ** copies) / in_sketch).clip(0, 1)
        tilts = np.geomspace(0.02, 20, 30)
        return float((np.log1p(np.outer(np.expm1(tilts), matched)).sum(axis=1) - tilts * matches).min())

    def is_oversampled(self, hashes: np.ndarray) -> bool:
        """Return whether these rows repeat each other several times more often than the training rows did."""
        n = min(len(hashes), self.n_rows)
        some = hashes if n == len(hashes) else np.random.default_rng(0).choice(hashes, n, replace=False)
        expected = (self.equal_pairs + 5) * (n / self.n_rows) ** 2
        return bool(np.sum(np.diff(np.sort(some)) == 0) > 10 + 3 * expected)

    def is_tiled(self, hashes: np.ndarray) -> bool:
        """Return whether these rows are a table repeated whole: all their counts share a factor."""
        if 2 * self.equal_pairs < self.n_rows:
            return False  # the training rows were not tiled, so `is_oversampled` catches this
        counts = np.unique(hashes, return_counts=True)[1]
        return bool(0.5 ** (len(counts) - 2) < _FALSE_ALARM and np.gcd.reduce(counts) > 1)


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """What a fit remembers of its rows, for `certify` and `calibrate`.

    Attributes
    ----------
    sketches : tuple of Sketch
        Hashes over the model's columns, and then over more columns if those rows often tie.
    group_hashes : ndarray or None
        Hashes of a fixed number of the groups' names.
    is_weighted : bool
        Whether the rows had unequal weights.
    y_spread, y_width : float
        The targets' standard deviation, and their highest minus their lowest. Both are 0 for a classifier.
    y_ends : ndarray or None
        Each output's lowest and highest target, in shape (2, outputs), if they are known.
    loss_cap : float
        The cap for a certificate on the loss that was fitted, or 0 if there is none.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> model = Predictor.of_network(PlainNetwork([[[1.0]]]))
    >>> TrainingRows.of(model, [[0], [1], [2]], [3, 5, 4]).y_width
    2.0
    """

    sketches: tuple[Sketch, ...]
    group_hashes: np.ndarray | None
    is_weighted: bool
    y_spread: float
    y_width: float
    y_ends: np.ndarray | None = None
    loss_cap: float = 0.0

    @classmethod
    def of(cls, predictor: Predictor, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Return the record of the rows X, y that `predictor` was fitted to."""
        return cls.of_sample(predictor, LabelledRows.of(X, y, sample_weight, groups).coded(predictor))

    @classmethod
    def of_sample(cls, predictor: Predictor, sample: LabelledRows) -> Self:
        """Return the record of rows that have already been read."""
        weights = sample.row_weights
        used = weights > 0  # a row of weight 0 was not trained on
        sketches = _sketches(predictor, sample, used)
        group_hashes = None
        if sample.groups is not None:
            trained = np.unique(sample.groups[used])
            group_hashes = _hash_names([sample.group_names[g] for g in trained[_positions(len(trained))]])
        targets = sample.y[used] if predictor.classes is None else np.zeros(1)
        with np.errstate(over="ignore", invalid="ignore"):
            deviation, width = np.nan_to_num([targets.std(), np.ptp(targets)]).tolist()
        ends = np.array([targets.min(axis=0), targets.max(axis=0)]) if predictor.classes is None else None
        is_weighted, cap = bool(np.ptp(weights[used]) > 0), default_cap(predictor, sample)
        return cls(sketches, group_hashes, is_weighted, deviation, width, ends, cap)

    @property
    def has_repeats(self) -> bool:
        """Whether there was a pair of equal training rows for every hundred rows."""
        return any(100 * sketch.equal_pairs >= sketch.n_rows for sketch in self.sketches[-1:])

    def check(self, predictor: Predictor, sample: LabelledRows, held_out: bool) -> None:
        """Raise `ValueError` if the rows visibly are not independent or, if `held_out`, are not new."""
        if self.group_hashes is not None and sample.groups is None:
            raise ValueError(
                "the model was fitted with groups, so its rows are not independent: pass groups= here too"
            )
        if held_out:
            self._check_groups(sample)
        elif self.is_weighted and sample.weights is None:
            raise ValueError(
                "the model was fitted with sample weights, so its training rows are not plain independent "
                "draws: pass sample_weight= and max_weight= with method='occam', or certify held-out rows"
            )
        for sketch, hashes in self._hashed(predictor, sample):
            if held_out and sketch.overlaps(hashes):
                raise ValueError(
                    "these rows include training rows (more of them match than duplicates in the data "
                    "explain), so they are no hold-out: pass rows that fit never saw, or certify the "
                    "training rows with method='occam'"
                )
            is_widest = sketch is self.sketches[-1]
            if sample.groups is None and (
                sketch.is_oversampled(hashes) or (is_widest and sketch.is_tiled(hashes))
            ):
                raise ValueError(
                    "these rows repeat each other more than chance explains, as after oversampling, "
                    "so they are not independent: remove the copies, or pass groups="
                )

    def overlaps(self, predictor: Predictor, sample: LabelledRows) -> bool:
        """Return whether these rows visibly include training rows."""
        return any(sketch.overlaps(hashes) for sketch, hashes in self._hashed(predictor, sample))

    def _hashed(self, predictor: Predictor, sample: LabelledRows) -> Iterator[tuple[Sketch, np.ndarray]]:
        """Yield each sketch that can judge these rows, with their hashes."""
        for sketch in self.sketches:
            try:
                hashes = hash_sample(predictor, sketch.columns, sample, sketch.is_exact)
            except ValueError:
                continue  # the table may lack, or misspell, a column that the predictor does not read
            # Labels alone repeat, and a stratified split balances them.
            if sketch.columns != () or predictor.classes is None:
                yield sketch, hashes

    def _check_groups(self, sample: LabelledRows) -> None:
        if self.group_hashes is None:
            return
        shared = np.flatnonzero(np.isin(_hash_names(sample.group_names), self.group_hashes))
        if len(shared):
            raise ValueError(
                f"groups {[sample.group_names[g] for g in shared[:5]]} were also in training, so these rows "
                "are no hold-out: hold out whole groups, and give different groups different names"
            )


def check_rows(
    predictor: Predictor, sample: LabelledRows, training: TrainingRows | None, held_out: bool
) -> None:
    """Apply `TrainingRows.check` for the fit's rows, and for those that a stand-in was refitted on."""
    if training is not None:
        training.check(predictor, sample, held_out)
    if held_out:
        for rows in predictor.refitted_on:
            try:
                rows.check(predictor, sample, held_out)
            except ValueError as error:
                raise ValueError(f"Occam's stand-in was refitted on the rows it certified: {error}") from None


def _sketches(predictor: Predictor, sample: LabelledRows, used: np.ndarray) -> tuple[Sketch, ...]:
    """Return sketches of the `used` rows, over as few columns as tell the rows apart."""

    def over(columns: tuple[Column, ...] | None, is_exact: bool = False) -> Sketch:
        return Sketch.of(columns, is_exact, hash_sample(predictor, columns, sample, is_exact)[used])

    for most in (_FEW_COLUMNS, _COLUMNS):
        own = spread(predictor.columns, most)
        first = over(own)
        if first.equal_pairs < first.n_rows / 10:
            return (first,)
    unused = spread(np.flatnonzero(~predictor.support).tolist())
    wide = None if sample.table.is_sparse else own + numeric_columns(sample.table, unused)
    return first, over(wide, is_exact=True)


def _positions(n: int) -> np.ndarray:
    """Return the indices of _KEPT of n rows, repeated if there are fewer.

    The first and last rows are always among them, because passing X[:100] is a common mistake.
    """
    if n <= _KEPT:
        return np.arange(_KEPT) % n
    edge = _KEPT // 16
    middle = edge + np.random.default_rng(0).choice(n - 2 * edge, _KEPT - 2 * edge, replace=False)
    return np.concatenate([np.arange(edge), middle, np.arange(n - edge, n)])


def spread(items: Any, most: int = _COLUMNS) -> tuple[Any, ...]:
    """Return at most `most` of the items, evenly spaced."""
    return tuple(items[:: max(1, -(-len(items) // most))])


def numeric_columns(table: Table, places: Iterable[int]) -> tuple[Column, ...]:
    """Return those of the columns at `places` that hold numbers."""
    numeric = [j for j in places if table.is_numeric_matrix or table.raw(j).dtype.kind in "biuf"]
    return tuple(Column(table.names[j] if table.names else f"x{j}", j) for j in numeric)


def hash_sample(
    predictor: Predictor, columns: tuple[Column, ...] | None, sample: LabelledRows, is_exact: bool = True
) -> np.ndarray:
    """Return a hash per row of y and `columns`."""
    table, dtype = sample.table, np.float64 if is_exact else np.float32
    if columns is None:
        columns = tuple(Column("", j) for j in range(predictor.n_columns))
        places = table.locate(columns, False, predictor.n_columns)
    else:
        places = table.locate(columns, predictor.by_name, predictor.n_columns)
    # A few dense columns at a time bound the memory. Sparse ones, which may be many, take one pass.
    step = 8 if len(columns) <= 2 * _COLUMNS else len(columns)
    with np.errstate(over="ignore"):
        hashes = hash_rows(sample.y.astype(dtype))
        for j in range(0, len(columns), step):
            values = table.values(columns[j : j + step], places[j : j + step])
            hashes = scramble(hashes + np.uint64(1)) + hash_rows(values.astype(dtype))
    return hashes.astype(np.uint32)


def _hash_names(names: Any) -> np.ndarray:
    digests = (blake2b(name.encode(errors="replace"), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<i8")
