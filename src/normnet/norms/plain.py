"""The spectral complexity and the variational norm, which are defined for plain networks only."""

import numpy as np

from normnet.network import Network, PlainNetwork
from normnet.norms.matrices import operator_norm, row_group_norm, with_bias_columns
from normnet.norms.paths import exp_or_inf, log_masses


def spectral_complexity(network: Network, *, intercept: bool = False) -> float:
    """Return the spectral complexity (4.7) of a plain network.

    Parameters
    ----------
    network : PlainNetwork
        The network. If it has biases, it is measured in the form that `bias_free_matrices` gives.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    float
        prod_l op(W_l) (sum_l (row_group_norm(W_l) / op(W_l))^(2/3))^(3/2), with op the operator norm.

    Examples
    --------
    >>> round(spectral_complexity(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]])), 2)
    70.77
    """
    return exp_or_inf(log_spectral_complexity(network, intercept=intercept))


def log_spectral_complexity(network: Network, *, intercept: bool = False) -> float:
    """Return the natural log of `spectral_complexity`, which stays finite where that overflows.

    Parameters
    ----------
    network : PlainNetwork
        The network. If it has biases, it is measured in the form that `bias_free_matrices` gives.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    float

    Examples
    --------
    >>> round(log_spectral_complexity(PlainNetwork([[[10]]] * 400)))
    930
    """
    matrices = bias_free_matrices(network, intercept=intercept)
    operators = np.array([operator_norm(matrix) for matrix in matrices])
    if not operators.all():
        return -np.inf
    ratios = np.array([row_group_norm(matrix) for matrix in matrices]) / operators
    return float(np.log(operators).sum() + 1.5 * np.log(np.sum(ratios ** (2 / 3))))


def variational_norm(network: Network, *, intercept: bool = False) -> float:
    """Return the variational norm (4.8) of a plain network.

    Parameters
    ----------
    network : PlainNetwork
        The network. If it has biases, it is measured in the form that `bias_free_matrices` gives.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    float
        sqrt(path norm) times the mean over layers of sum_j sqrt(in_j out_j), where in_j and out_j are the
        path norms into and out of unit j.

    Examples
    --------
    >>> round(variational_norm(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]])), 2)
    23.42
    """
    return exp_or_inf(log_variational_norm(network, intercept=intercept))


def log_variational_norm(network: Network, *, intercept: bool = False) -> float:
    """Return the natural log of `variational_norm`, which stays finite where that overflows.

    Parameters
    ----------
    network : PlainNetwork
        The network. If it has biases, it is measured in the form that `bias_free_matrices` gives.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    float

    Examples
    --------
    >>> round(log_variational_norm(PlainNetwork([[[10]]] * 400)))
    921
    """
    matrices = bias_free_matrices(network, intercept=intercept)
    mirrored = [np.eye(network.n_outputs), *(matrix.T for matrix in matrices[:0:-1])]
    into, out_of = (log_masses(PlainNetwork(x), 1) for x in (matrices, mirrored))
    through = np.concatenate(into) + np.concatenate(out_of[::-1])
    return float(np.logaddexp.reduce(into[-1]) / 2 + np.logaddexp.reduce(through / 2) - np.log(len(matrices)))


def bias_free_matrices(network: Network, *, intercept: bool = False) -> list[np.ndarray]:
    """Return a plain network's matrices in the papers' form, which has no biases.

    If there are biases, the inputs end in a 1, and one more unit per layer carries it to the last bias. The
    path norm is unchanged. For ReLU and leaky ReLU so is the function, apart from an intercept that is left
    out.

    Parameters
    ----------
    network : PlainNetwork
        The network.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    list of ndarray

    Examples
    --------
    >>> bias_free_matrices(PlainNetwork([[[2]], [[3]]], biases=[[5], [0]]))
    [array([[2., 5.]]), array([[3.]])]
    """
    matrices = with_bias_columns(network, intercept)
    if not isinstance(network, PlainNetwork):
        raise TypeError("this is defined for plain networks only; measure a residual one by its path norms")
    last = max((k for k, matrix in enumerate(matrices) if matrix[:, -1].any()), default=-1)
    carrying = [np.vstack([x, np.eye(1, x.shape[1], x.shape[1] - 1)]) for x in matrices[: max(last, 0)]]
    return carrying + [x if k == last else x[:, :-1] for k, x in enumerate(matrices) if k >= last]
