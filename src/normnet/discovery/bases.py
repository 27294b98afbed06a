"""The functions of each column that are tested, and that stand for it when another column is tested."""

from typing import NamedTuple

import numpy as np

from normnet.fit.data import Data
from normnet.model import dense

DEGREE = 6  # of a number's polynomials: enough for two or three waves across its range
_DECAY = 1.5  # the polynomial of degree k has the prior variance k ** -_DECAY, so smooth effects count most
_LEVELS = 32  # a category's commonest; the effects of the rest are left to the learnt direction
_MOST_Z = 2.5  # standard deviations, beyond which only a number's rank still grows
_CYCLE_VARIANCE = 0.5  # the prior variance of a date's sine and cosine
_LEAST_NEW = 1e-6  # the share of a function's size that must be new for it to join a basis


class Basis(NamedTuple):
    """Functions of some columns, each with weighted mean 0 and variance 1. The first is the plainest."""

    functions: np.ndarray  # (rows, functions)
    variances: np.ndarray  # the prior variance of each one's coefficient
    is_main: np.ndarray  # lines, parabolas, dummies and flags, which stand for the column in regressions


class Bases:
    """Each usable column's basis. Columns are numbered by their place in `data.usable`."""

    def __init__(self, data: Data) -> None:
        self.data, self.shares = data, data.weights / data.weights.sum()
        self.values = data.values.tocsc() if hasattr(data.values, "tocsc") else data.values
        self.is_category = np.array([data.columns[j].kind == "category" for j in data.usable])
        main = []
        for column in range(len(data.usable)):
            basis = self.of(column, degree=2)
            main.append(basis.functions[:, basis.is_main].T.astype(np.float32))
        counts = [len(block) for block in main]
        self.main = np.vstack(main)  # (functions, rows): every column's main functions
        self.column = np.repeat(np.arange(len(main)), counts)  # that each of those belongs to
        self.starts = np.append(0, np.cumsum(counts))
        # A number's first function, and a category's dummies.
        self.is_plain = self.is_category[self.column] | (
            np.arange(len(self.column)) == self.starts[self.column]
        )
        # The codes of each category that has more levels than dummies.
        self.long_codes = {
            column: codes
            for column in np.flatnonzero(self.is_category).tolist()
            if (codes := self.codes(column)).max() >= _LEVELS
        }

    def __len__(self) -> int:
        return len(self.is_category)

    def raw(self, column: int) -> np.ndarray:
        """A column's numbers or codes on the canonical rows, with NaN for a gap."""
        return dense(self.values[:, [self.data.usable[column]]])[self.data.rows.source, 0]

    def line(self, column: int) -> np.ndarray:
        """A number in standard units, with 0 for a gap."""
        scaling, place = self.data.scaled.encoding.scaling, self.data.usable[column]
        return np.nan_to_num((self.raw(column) - scaling.center[place]) / scaling.scale[place]).clip(
            -1e3, 1e3
        )

    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """The standardised terms (terms, rows) of a linear model of all columns, and each one's column."""
        lines, columns = self.main[self.is_plain], self.column[self.is_plain]
        for k in np.flatnonzero(~self.is_category[columns]):
            lines[k] = standardised(self.line(columns[k])[:, None], self.shares)[:, 0]
        return lines, columns

    def codes(self, column: int) -> np.ndarray:
        """A category's levels, numbered from 0. A gap is a level of its own."""
        return np.unique(np.nan_to_num(self.raw(column), nan=-1), return_inverse=True)[1]

    def of(self, column: int, degree: int = DEGREE) -> Basis:
        """Dummies for a category; for a number, polynomials, a flag for gaps, and a date's cycles."""
        if self.is_category[column]:
            return _dummies(self.codes(column), self.shares)
        x, place = self.raw(column), self.data.usable[column]
        encoding, known = self.data.scaled.encoding, ~np.isnan(x)
        z, ranks = self.line(column)[known], _ranks(x[known], self.shares[known])
        curves = polynomials(ranks + z.clip(-_MOST_Z, _MOST_Z) / _MOST_Z, self.shares[known], degree)
        functions = np.zeros((len(x), curves.shape[1]))
        functions[known] = curves
        degrees = np.arange(1.0, curves.shape[1] + 1)
        more, variances = [], []
        if not known.all():
            more.append(1.0 * known)
            variances.append(1.0)
        if self.data.columns[place].kind == "date":
            for period in encoding.stored.period[encoding.stored.source == place]:
                if period > 0:
                    angle = 2 * np.pi * (x % period) / period
                    more += [np.nan_to_num(np.sin(angle)), np.nan_to_num(np.cos(angle))]
                    variances += [_CYCLE_VARIANCE, _CYCLE_VARIANCE]
        return Basis(
            standardised(np.column_stack([functions, *more]), self.shares),
            np.append(degrees**-_DECAY, variances),
            np.append(degrees <= 2, np.ones(len(more), bool)),
        )


def standardised(functions: np.ndarray, shares: np.ndarray, least: float = _LEAST_NEW) -> np.ndarray:
    """Each column with weighted mean 0 and variance 1, or all 0 if its spread is at most `least`."""
    centred = functions - shares @ functions
    spread = np.sqrt(shares @ np.square(centred))
    return centred / np.where(spread > least, spread, np.inf)


def polynomials(x: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray:
    """Orthonormal polynomials of x from degree 1 up, as many as its different values allow."""
    shares, found = weights / weights.sum(), np.ones((degree + 1, len(x)))
    line = standardised(x[:, None], shares)[:, 0]
    for k in range(1, degree + 1):
        new = line * found[k - 1]
        new -= (found[:k] @ (shares * new)) @ found[:k]
        size = shares @ np.square(new)
        if size < _LEAST_NEW:
            return found[1:k].T
        found[k] = new / np.sqrt(size)
    return found[1:].T


def _ranks(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted midranks, between -1 and 1."""
    inverse = np.unique(x, return_inverse=True)[1]
    mass = np.bincount(inverse, weights) / weights.sum()
    return (2 * np.cumsum(mass) - mass - 1)[inverse]


def _dummies(codes: np.ndarray, shares: np.ndarray) -> Basis:
    mass = np.bincount(codes, shares)
    levels = np.argsort(-mass, kind="stable")[: 1 if len(mass) == 2 else _LEVELS]
    functions = standardised(1.0 * (codes[:, None] == levels), shares)
    return Basis(functions, np.sqrt(mass[levels] / mass.max()), np.ones(len(levels), bool))
