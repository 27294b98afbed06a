"""`solve`: the papers' problems as printed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from normnet import checks
from normnet.model.families import FAMILIES, Capped, Family, Huber, Softmax
from normnet.network import Network, ResidualNetwork
from normnet.norms import Norm
from normnet.solver.canonical import canonical
from normnet.solver.last_norm import with_last_norm
from normnet.solver.memory import check_memory
from normnet.solver.minimise import BYTES_PER_PARAMETER, RESTARTS, TOLERANCE, minimise
from normnet.solver.parallel import one_blas_thread
from normnet.solver.problem import Problem, Shape, make_shape
from normnet.solver.rows import Rows

_LOSSES = ("squared", "clipped", "capped", "huber", "poisson", "logistic", "softmax")


@dataclass(frozen=True)
class Solution:
    """What `solve` returns: a local minimum of the objective, and how closely it was reached.

    Attributes
    ----------
    network : PlainNetwork or ResidualNetwork
        The fitted network, at the full width that was asked for. Weights that are not used are exactly zero.
    objective : float
        The value of the objective at `network`.
    stationarity : float
        The length of the shortest subgradient found, which is 0 at a stationary point. To allow for ReLU's
        kinks, it mixes gradients from within 0.1% of the weights. Its unit is the zero network's objective
        per relative change in the weights.
    converged : bool
        Whether `stationarity` is at most `solve`'s `tol`.

    Examples
    --------
    >>> solution = solve([[1.0]], [1.0], r=1.0, hidden=())
    >>> round(solution.objective, 3), solution.converged
    (0.75, True)
    """

    network: Network
    objective: float
    stationarity: float
    converged: bool


def default_skip_width(n_inputs: int, n_outputs: int) -> int:
    """Return a skip width that meets the residual paper's D >= d + 1, where d counts the constant input."""
    return n_inputs + 1 + n_outputs


def solve(
    X: Any,
    y: Any,
    *,
    r: float,
    penalty: Any = "connection",
    last_norm: Norm | None = None,
    hidden: Any = None,
    architecture: str | None = None,
    activation: str | Sequence[str] = "relu",
    constraint: str = "each",
    skip_width: int | None = None,
    loss: str = "squared",
    cap: float | None = None,
    bias: bool = False,
    intercept: bool = False,
    sample_weight: Any = None,
    init: Network | None = None,
    restarts: int | None = None,
    max_iter: int | None = None,
    tol: float = TOLERANCE,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Solution:
    """Fit a network by minimising one of the papers' objectives, in float64 and on the data as it is.

    The objective is

        plain network:     sum_i w_i |y_i - g(x_i)|^2 + r * penalty
        residual network:  weighted mean of |y_i - f(x_i)|^2 + r * penalty

    Nothing is scaled, selected or refitted. With hidden layers, the result is a local minimum.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, inputs)
        The inputs, which must be finite numbers.
    y : array-like of shape (n,) or (n, outputs)
        The targets.
    r : float
        The strength of the penalty.
    penalty : str or list of str, default "connection"
        From the sparsity paper: "connection" (3), "connection_product" (4), "connection_sum" (5), "node" (6),
        or a list with "connection" or "node" for each matrix. From the residual paper: "weighted_path"
        (2.10), "path" (4.6), and for a plain network "spectral" (4.7) or "variational" (4.8).
    last_norm : normnet.norms.Norm, optional
        Any norm of the last matrix, for the sparsity paper's general estimator. It replaces that matrix's
        norm in "connection", "node" or their list, which still constrains the inner layers.
    hidden : tuple of int, optional
        The width of each hidden layer or block, and () for a linear model. It defaults to `init`'s, or (32,).
    architecture : {"plain", "residual"}, optional
        It defaults to `init`'s, or to "residual" for the penalty "weighted_path" and "plain" for the others.
    activation : {"relu", "leaky_relu", "tanh"} or list of them, default "relu"
        The activation of all hidden layers, or of each. A residual network takes only "relu".
    constraint : {"each", "sum"}, default "each"
        For "connection", "node" and their lists, whether each inner norm is at most 1, or their sum is.
    skip_width : int, optional
        The width D of a residual network's skip stream. It defaults to `init`'s, or inputs + 1 + outputs.
    loss : str, default "squared"
        "squared"; "clipped", the residual paper's (2.12), which is trained unclipped and reported with
        predictions clipped to [0, 1]; "capped", its (2.16), which also caps each loss at `cap`^2; "huber"
        (squared within `cap`); "poisson" (the deviance); "logistic" or "softmax" (twice the cross entropy,
        where y holds 0 and 1, or labels).
    cap : float, optional
        The limit of the losses "capped" and "huber".
    bias : bool, default False
        Whether to add a constant input and, under the two path norms, a bias in each hidden unit. These are
        penalised.
    intercept : bool, default False
        Whether to add an intercept, which is not penalised.
    sample_weight : array-like of shape (n,), optional
        The rows' weights w_i, which default to 1.
    init : PlainNetwork or ResidualNetwork, optional
        A network to start from.
    restarts : int, optional
        The number of random starts. It defaults to 2, or to 0 with `init`.
    max_iter : int, optional
        The number of minibatch steps from a random start. It defaults to 3,000, or more on a large table.
        The later phases take steps in proportion.
    tol : float, default 0.01
        The largest `stationarity` that counts as converged.
    n_jobs : int, optional
        The number of joblib workers for the starts. The result does not depend on it.
    random_state : int or numpy.random.Generator, optional
        The seed of the random starts and the minibatches.

    Returns
    -------
    Solution
        The `network`, its `objective`, its `stationarity`, and whether it `converged`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> solution = solve(X, np.maximum(X[:, 0], 0), r=1.0, hidden=(4,), random_state=0)
    >>> solution.network.live_units()[0].tolist()
    [True, False, False]
    """
    X = checks.check_matrix(X)
    weights = checks.check_weights(sample_weight, X.shape[0])
    targets, family = _read_targets(y, X.shape[0], loss, cap)
    if init is not None and not isinstance(init, Network):
        raise ValueError(f"init must be a network, such as an earlier solution's, not {type(init).__name__}")
    if architecture is None:
        residual = isinstance(init, ResidualNetwork) if init else penalty == "weighted_path"
        architecture = "residual" if residual else "plain"
    if skip_width is None:
        free = default_skip_width(X.shape[1], targets.shape[1])
        skip_width = len(init.V) if isinstance(init, ResidualNetwork) else free
    hidden = hidden if hidden is not None else init.hidden if init else (32,)
    shape = make_shape(hidden, penalty, architecture, activation, skip_width, constraint, bias, intercept)
    shape = with_last_norm(shape, last_norm, X.shape[1], targets.shape[1])
    size = shape.n_parameters(X.shape[1], targets.shape[1])
    check_memory(BYTES_PER_PARAMETER * size, f"a network of {size:,} parameters")
    rows = canonical(X, targets.argmax(axis=1) if loss == "softmax" else targets, weights, None)
    problem = Problem.of(Rows.of(X[rows.source], np.float64), targets[rows.source], rows.weights(), family)
    if init is not None:
        _check_start(init, shape, problem)
    restarts = (0 if init else RESTARTS) if restarts is None else restarts
    checks.check_number("restarts", restarts, 0 if init else 1, whole=True)
    if max_iter is not None:
        checks.check_number("max_iter", max_iter, 1, whole=True)
    checks.check_number("tol", tol)
    scale = 2 * weights.sum() if architecture == "plain" else 2.0
    alpha, seed = checks.check_number("r", r) / scale, checks.draw_seed(random_state)
    with one_blas_thread():
        found = minimise(problem, shape, alpha, seed, init, restarts, max_iter, n_jobs)
    objective = scale * found.objective
    if loss in ("clipped", "capped"):
        objective += _clipping_change(found.network(X), targets, weights, cap) * scale / 2
    return Solution(found.network, float(objective), found.stationarity, bool(found.stationarity <= tol))


def _read_targets(y: Any, n: int, loss: str, cap: float | None) -> tuple[np.ndarray, Family]:
    """Check y and the loss. Return the targets (n, outputs) and the family that is trained."""
    checks.check_choice("loss", loss, _LOSSES)
    if loss in ("capped", "huber"):
        checks.check_number(f"with loss={loss!r}, cap", cap, strict=True)
    elif cap is not None:
        raise ValueError(f"cap applies to loss 'capped' or 'huber', not {loss!r}")
    if loss == "softmax":
        labels = np.asarray(y)
        checks.check_length("y", checks.check_finite("y", y) if labels.dtype.kind == "f" else labels, n)
        if labels.ndim != 1:
            raise ValueError(f"loss 'softmax' takes a vector of labels, not shape {labels.shape}")
        return labels[:, None] == np.unique(labels), Softmax()
    targets = checks.check_targets(y, n)
    if loss == "clipped" and (targets.min() < 0 or targets.max() > 1):
        raise ValueError("loss 'clipped' needs y in [0, 1]; for a noisy y beyond it, use loss 'capped'")
    if cap is not None:
        return targets, Capped(float(cap)) if loss == "capped" else Huber(float(cap))
    family = FAMILIES["squared" if loss == "clipped" else loss]()
    family.check(targets)
    return targets, family


def _clipping_change(
    outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, cap: float | None
) -> float:
    """Return the change in the mean loss when predictions are clipped to [0, 1]."""
    clipped, plain = (
        np.minimum(np.square(z - targets), np.inf if cap is None else cap**2).sum(axis=1)
        for z in (np.clip(outputs, 0, 1), outputs)
    )
    return float(np.average(clipped - plain, weights=weights))


def _check_start(init: Network, shape: Shape, problem: Problem) -> None:
    """Raise `ValueError` unless `init` has the layers, activation and biases that the problem has."""
    wanted = shape.draw(problem, np.random.default_rng(0))
    sizes = [[weight.shape for weight in network.weights] for network in (init, wanted)]
    if type(init) is not type(wanted) or sizes[0] != sizes[1] or init.activation != shape.activation:
        raise ValueError(
            f"init is {init!r}, but these arguments need matrices {sizes[1]} and {shape.activation}"
        )
    for k, (scale, _) in enumerate(shape.rate_scales(len(init.layers))):
        if init.biases[k].any() and not scale:
            raise ValueError(
                f"init has a bias in layer {k}, which this problem does not: see `bias` and `intercept`"
            )
