"""The result of `discover`, and the sentences that print it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import false_discovery_control

from normnet.wording import listed, paragraph, paragraphs, plural, printable


@dataclass(frozen=True, eq=False, repr=False)
class Discovery:
    """The result of `normnet.discover`. Printing it gives the list and the assumptions behind it.

    Attributes
    ----------
    support : ndarray of bool, one per input column
        True for the columns of each cluster that is on the list.
    p_values : ndarray of float, one per input column
        For the hypothesis that the column's cluster says nothing about y that the other columns do not.
    q_values : ndarray of float, one per input column
        The least `fdr` at which the column would be on the list.
    clusters : ndarray of int, one per input column
        Cluster numbers, from 0 in the order of the columns. Near copies share one.
    tested : ndarray of bool, one per input column
        False for a constant, empty or ID-like column, whose p-value is 1 and which is not counted.
    feature_names : tuple of str
    fdr : float
    task : "regression" or "classification"
    n_rows, n_groups : int
        The different rows with a positive weight, and their groups; `n_groups` is None without groups.
    is_weighted : bool

    Examples
    --------
    >>> import numpy as np, normnet
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> found = normnet.discover(X, np.abs(X[:, 2]) + X[:, 3] / 100)
    >>> bool(found.q_values[2] < 0.001)
    True
    """

    p_values: np.ndarray
    clusters: np.ndarray
    tested: np.ndarray
    feature_names: tuple[str, ...]
    fdr: float
    task: str
    n_rows: int
    n_groups: int | None
    is_weighted: bool

    @cached_property
    def q_values(self) -> np.ndarray:
        """Benjamini and Hochberg's adjusted p-values, with each tested cluster counted once."""
        _, first, place = np.unique(self.clusters[self.tested], return_index=True, return_inverse=True)
        q_values = np.ones(len(self.p_values))
        if len(first):
            q_values[self.tested] = np.atleast_1d(false_discovery_control(self.p_values[self.tested][first]))[
                place
            ]
        return q_values

    @property
    def support(self) -> np.ndarray:
        return self.q_values <= self.fdr

    @property
    def discoveries(self) -> list[np.ndarray]:
        """The positions of each listed cluster's columns, from the least p-value up."""
        found = np.flatnonzero(self.support)
        found = found[np.lexsort((self.clusters[found], self.p_values[found]))]
        return np.split(found, np.flatnonzero(np.diff(self.clusters[found])) + 1) if len(found) else []

    @property
    def assumptions(self) -> list[str]:
        """What the false discovery rate rests on, in sentences."""
        if self.n_groups is None:
            units = f"The {self.n_rows:,} rows are independent. Rows of one patient or site need groups."
        else:
            units = f"The {self.n_groups:,} groups are independent; the rows within one need not be."
        if self.is_weighted:
            units += " A weight sets a row's importance, and does not count as more rows."
        return [
            f"There are enough {'rows' if self.n_groups is None else 'groups'} for a normal approximation. "
            "The level is asymptotic, not exact.",
            units,
            "Two regressions are good: of the target on the other columns, and of the tested column on "
            "them. A column can be listed falsely if it stands in for an effect that both of them miss.",
            "The clusters' p-values are independent or positively dependent, as the Benjamini-Hochberg "
            "rule requires.",
        ]

    def __str__(self) -> str:
        lines = [self._headline(), *self._table(), ""]
        if not self.tested.all():
            names = listed(self.feature_names[j] for j in np.flatnonzero(~self.tested))
            lines += [*paragraph(f"Not tested, being constant, empty or like an ID: {names}."), ""]
        meaning = (
            "A listed column says something about the target that the other columns do not, which need not "
            f"make it a cause. On average at most {100 * self.fdr:g}% of such a list is false, if these "
            "assumptions hold:"
        )
        return "\n".join([*lines, *paragraph(meaning), *paragraphs(self.assumptions, "  - ")])

    __repr__ = __str__

    def _headline(self) -> str:
        count, n_columns = len(np.unique(self.clusters[self.tested])), int(self.tested.sum())
        among = plural(count, "column")
        if count < n_columns:
            among = f"{plural(count, 'cluster')} of {n_columns:,} columns"
        level = f"at a false discovery rate of {100 * self.fdr:g}% ({self.task})"
        if not self.support.any():
            return f"No discovery among {among} {level}.\nA weak effect may need more rows to show."
        return f"Discovered {len(self.discoveries):,} of {among} {level}:"

    def _table(self) -> list[str]:
        lines = ["   p-value   q-value  column"] if self.support.any() else []
        for cluster in self.discoveries:
            names = listed(printable(self.feature_names[j]) for j in cluster)
            if len(cluster) > 1:
                names += " (at least one of these; they cannot be told apart)"
            lines.append(
                f"  {_chance(self.p_values[cluster[0]])}  {_chance(self.q_values[cluster[0]])}  {names}"
            )
        return lines


def _chance(p: float) -> str:
    """Format a chance in eight characters. A tiny one gets no digits, since they would not be accurate."""
    return f"{'<1e-12' if p < 1e-12 else format(p, '.2g'):>8}"
