"""Which pairs of columns act together, and how strongly."""

from typing import Any, NamedTuple

import numpy as np

from normnet.checks import check_number, check_weights
from normnet.explain.parts import Parts
from normnet.explain.rows import sample_rows
from normnet.model import Predictor, dense

_PAIRS_OF_ROWS = 1024
_CANDIDATES = 40  # the columns that interact most with the rest. Only pairs among them are measured.
_ROUNDING = 1e-9  # relative to the network's scores, a smaller strength is a rounding error


class Interaction(NamedTuple):
    """Two columns, and the standard deviation of the part of the score that needs them both.

    Attributes
    ----------
    first, second : str
        The columns' names.
    strength : float
        That standard deviation, on the link's scale.
    """

    first: str
    second: str
    strength: float


def interactions(
    predictor: Predictor, X: Any, top: int = 10, *, sample_weight: Any = None
) -> list[Interaction]:
    """Rank the pairs of columns by how much the effect of one depends on the other.

    Take two rows of X, and change two columns of the first to the second's values: singly, and together. The
    strength is half the root mean square of the joint change less the two single ones. For independent
    columns, its square is their total interaction index (Liu and Owen's superset importance).

    Parameters
    ----------
    predictor : Predictor
    X, top, sample_weight
        As for an estimator's `interactions`. Up to 1,024 rows are used.

    Returns
    -------
    list of Interaction
        The strongest first, on the link's scale. Pairs that do not interact are left out.

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> hinge = Predictor.of_network(PlainNetwork([[[1, 1, 0], [0, 0, 1]], [[1, 1]]]))
    >>> [pair[:2] for pair in interactions(hinge, np.random.default_rng(0).normal(size=(99, 3)))]
    [('x0', 'x1')]
    """
    check_number("top", top, 1, whole=True)
    values, parts = predictor.read(X), Parts(predictor)
    rows, weights = sample_rows(check_weights(sample_weight, values.shape[0]), _PAIRS_OF_ROWS)
    if len(parts.interacting) < 2:
        return []
    terms = parts.first_layer(dense(values[rows]))
    # The rows are in random order. Few rows are each paired with several others.
    mine = np.arange(_PAIRS_OF_ROWS) % len(rows)
    other = (mine + 1 + np.arange(_PAIRS_OF_ROWS) // len(rows)) % len(rows)
    weights = weights[mine] * weights[other] / (weights[mine] @ weights[other])
    sums, changes = terms.sum(axis=0)[mine] + parts.bias, terms[:, other] - terms[:, mine]
    before, after = parts.network(sums.copy()), parts.network(sums + changes.sum(axis=0))
    singles = [parts.network(sums + change) - before for change in changes]

    def strength(excess: np.ndarray) -> float:
        excess = predictor.family.link.contrasts(excess)
        return float(np.sqrt(weights @ np.square(excess).sum(axis=1)) / 2)

    end = sums + changes.sum(axis=0)
    with_rest = [strength(after - parts.network(end - x) - y) for x, y in zip(changes, singles, strict=True)]
    candidates = np.sort(np.argsort(np.negative(with_rest), kind="stable")[:_CANDIDATES])
    names, pairs = [predictor.columns[k].name for k in parts.interacting], []
    for i, j in candidates[np.transpose(np.triu_indices(len(candidates), 1))]:
        joint = parts.network(sums + changes[i] + changes[j]) - before
        pairs.append(Interaction(names[i], names[j], strength(joint - singles[i] - singles[j])))
    least = _ROUNDING * np.abs(before).max()
    return sorted((pair for pair in pairs if pair.strength > least), key=lambda pair: -pair.strength)[:top]
