"""Which words of its text columns a table offers to the fit."""

from collections.abc import Container
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from normnet.model import Column, LabelledRows
from normnet.model.kinds import as_counts
from normnet.model.table import UNSEEN
from normnet.model.typer.sources import Source
from normnet.model.words import Occurrences, split

_PRIVATE = 5  # independent rows; what fewer of them share could identify one
_AMPLE = 20  # independent rows, from which a label's own effect is learnt without the help of its words
_SHORT = 3  # words; a longer label is a sentence
_LOOKED_UP = 0.1  # the share of the rows that a column's rare labels must fill to be worth saving
_MOST_WORDS = 512  # in a table; on tweets and remarks, twice as many add at most 0.01 to the AUC
_MOST_CELLS = 1 << 27  # rows times words, which is a gigabyte
_FREE_CELLS = 1 << 20  # rows times words that cost little time, and are offered without any evidence
_FALSE_DISCOVERIES = 0.1  # their share among the words that are picked for their evidence
_PER_DISCOVERY = 4  # words offered for each of those, since many weak words go with a few strong ones
_BINS = 12  # a target with more values is cut at its quartiles


class _Candidate(NamedTuple):
    parent: Column
    word: str
    n_rows: float  # the independent ones that hold it
    p_value: float  # of its having nothing to do with the target


def with_words(rows: LabelledRows, excluded: Container[int]) -> tuple[Column, ...]:
    """The typed rows' columns, and then one for each word that is offered from those not `excluded`.

    A word is a candidate if several thinly seen labels have it and several lack it, so that it says what
    the labels cannot. Levels that could identify a row are dropped from a column that has such words.
    """
    table, own, candidates = rows.table, list(rows.table.learnt or ()), []
    counts = as_counts(rows.row_weights * (1 if rows.class_weights is None else rows.class_weights > 0))
    for j, column in enumerate(own):
        if column.kind == "category" and j not in excluded and table.source(j).typed is None:
            labels = _Labels(table.source(j), counts, rows.groups)
            if found := labels.candidates(column, rows.y):
                own[j] = labels.without_rare_levels(column)
                candidates += found
    words = sorted(_offered(candidates, int(counts.sum())), key=lambda x: (x.parent.position, x.word))
    return (*own, *(x.parent.for_word(x.word) for x in words))


def _offered(candidates: list[_Candidate], n_rows: int) -> list[_Candidate]:
    """The words whose evidence passes Benjamini and Hochberg's test, and then the commonest.

    The folds share this choice. It takes the target's side only where noise could hardly pass, and
    otherwise ignores it, so that validation stays honest.
    """
    p_values = np.sort([x.p_value for x in candidates])
    passed = p_values[p_values * len(p_values) <= _FALSE_DISCOVERIES * np.arange(1, len(p_values) + 1)]
    limit = passed.max(initial=-1)
    size = min(_FREE_CELLS // n_rows + _PER_DISCOVERY * len(passed), _MOST_WORDS, _MOST_CELLS // n_rows)
    return sorted(candidates, key=lambda x: (x.p_value if x.p_value <= limit else 1, -x.n_rows, x.word))[
        :size
    ]


class _Labels:
    """One column's different cells, and the rows that have each."""

    def __init__(self, source: Source, counts: np.ndarray, groups: np.ndarray | None) -> None:
        self._source, self._counts, self._totals = source, counts, source.totals(counts)
        self._codes = source.distinct[1] % len(self._totals)
        self._in_group = None  # (labels, groups)
        self._sizes = self._totals  # each label's independent rows
        if groups is not None:
            rows, shape = counts > 0, (len(self._totals), groups.max() + 1)
            self._in_group = csr_array((counts[rows], (self._codes[rows], groups[rows])), shape)
            self._sizes = np.diff(self._in_group.indptr)

    def candidates(self, column: Column, y: np.ndarray) -> list[_Candidate]:
        is_seen = self._sizes > 0
        is_thin = is_seen & (self._sizes < _AMPLE)
        if is_thin.sum() < 2 * _PRIVATE:
            return []
        numbers, words, starts = Occurrences.of(self._source, column.gaps)
        holders = csr_array((np.ones(len(words), np.float32), words, starts), (len(is_thin), len(numbers))).T
        common = np.flatnonzero(holders @ is_thin >= _PRIVATE)
        holders = holders[:, is_seen].tocsr()[common]
        n_labels = counts = np.diff(holders.indptr)
        if self._in_group is not None:
            counts = np.minimum(n_labels, np.diff((holders @ self._in_group[is_seen]).indptr))
        is_kept = (counts >= _PRIVATE) & (n_labels <= is_seen.sum() - _PRIVATE)
        if not is_kept.any():
            return []
        p_values, spelt = self._p_values(holders, counts, y), list(numbers)
        return [_Candidate(column, spelt[common[i]], counts[i], p_values[i]) for i in np.flatnonzero(is_kept)]

    def _p_values(self, holders: Any, counts: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For each word, Chernoff's bound on the chance that its labels fill one bin of y so unusually.

        Unlike a z-score, the bound holds for a rare word in a rare class.
        """
        is_seen, evidence, n_tests = self._sizes > 0, np.zeros(len(counts)), 0
        for output in y.reshape(len(y), -1).T:
            values = np.unique(output[self._counts > 0])
            if len(values) > _BINS:
                edges = np.quantile(np.repeat(output, self._counts.astype(int)), [0.25, 0.5, 0.75])
                bins = [output > edge for edge in edges]
            else:
                bins = [output == value for value in values[len(values) == 2 :]]
            for in_bin in bins:
                shares = self._source.totals(self._counts * in_bin)[is_seen] / self._totals[is_seen]
                own, usual = (holders @ shares / np.diff(holders.indptr)).clip(0, 1), shares.mean()
                divergence = rel_entr(own, usual) + rel_entr(1 - own, 1 - usual)
                evidence, n_tests = np.maximum(evidence, counts * divergence), n_tests + 1
        # Rounded, so that the order of the rows cannot break a tie.
        return np.minimum(n_tests * np.exp(-evidence.round(6)), 1)

    def without_rare_levels(self, column: Column) -> Column:
        """The column without its rare sentences, and without any rare label if few rows have one."""
        codes = column.matcher.codes(self._source.distinct[0])
        is_level = codes >= 0
        level = codes[is_level].astype(int)
        sizes, totals = (
            np.bincount(level, x[is_level], len(column.levels)) for x in (self._sizes, self._totals)
        )
        is_rare = sizes < _PRIVATE
        is_name = is_rare & np.array([sum(map(str.isalnum, split(x))) <= _SHORT for x in column.levels], bool)
        is_kept = ~is_rare | (is_name & (totals[is_name].sum() >= _LOOKED_UP * self._totals.sum()))
        kept = replace(column, levels=tuple(compress(column.levels, is_kept)))
        is_known = kept.matcher.codes(list(column.spellings)) != UNSEEN
        return replace(kept, spellings=tuple(compress(column.spellings, is_known)))
