"""The compiled gradients, slopes and proximal maps, against NumPy and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, special

from normnet import ResidualNetwork, norms
from normnet.model import families
from normnet.network.packed import pack
from normnet.solver import kernel
from normnet.solver.problem import Problem, make_shape
from normnet.solver.rows import Rows
from normnet.solver.trainer import Trainer

LEVELS = (0.1, 0.5, 0.8)
PARAMETERS = {"huber": [0.7], "capped": [0.7], "quantile": [LEVELS]}
LOSSES = {
    "squared": lambda z, y: (z - y) ** 2 / 2,
    "huber": lambda z, y: special.huber(0.7, z - y),
    "capped": lambda z, y: np.minimum((z - y) ** 2, 0.49) / 2,
    "poisson": lambda z, y: special.kl_div(y, np.exp(z)),
    "gamma": lambda z, y: y * np.exp(-z) - np.log(y * np.exp(-z)) - 1,
    "tweedie": lambda z, y: 2 * np.square(np.sqrt(y) - np.exp(z / 2)) / np.exp(z / 2),
    "quantile": lambda z, y: np.abs(z - y) / 2 + (np.array(LEVELS) - 0.5) * (y - z),
    "logistic": lambda z, y: np.logaddexp(0, z) - y * z,
    "softmax": lambda z, y: -y * special.log_softmax(z, axis=1),
}


def make(
    architecture="plain",
    activation="relu",
    penalty="path",
    loss="squared",
    hidden=(4, 3),
    seed=0,
    rows=None,
    offsets=False,
):
    rng = np.random.default_rng(seed)
    rows = rows or Rows.of(rng.normal(size=(300, 5)), np.float64)
    n = len(rows.dense)
    targets = np.eye(3)[rng.integers(3, size=n)] + (0.3 if loss == "gamma" else 0)
    problem = Problem.of(rows, targets, rng.random(n), families.FAMILIES[loss](*PARAMETERS.get(loss, ())))
    problem = replace(problem, offsets=0.3 * rng.normal(size=(n, 3)) if offsets else None)
    shape = make_shape(hidden, penalty, architecture, activation, 4)
    trainer = Trainer(problem, shape, shape.draw(problem, rng), rng)
    trainer.state.theta[:] = 0.5 * rng.normal(size=len(trainer.state.theta)) * (trainer.state.rate_scale > 0)
    return trainer


def differences(trainer, function):
    theta, found = trainer.state.theta, []
    for i, value in enumerate(theta.copy()):
        ends = []
        for step in (1e-6, -1e-6):
            theta[i] = value + step
            ends.append(function(trainer.network))
        theta[i] = value
        found.append((ends[0] - ends[1]) / 2e-6)
    return np.array(found)


def check_gradient(trainer, X, loss="squared"):
    def mean_loss(network):
        offsets = 0 if trainer.problem.offsets is None else trainer.problem.offsets
        rows = LOSSES[loss](network(X) + offsets, trainer.problem.targets).sum(axis=1)
        return np.average(rows, weights=trainer.problem.weights)

    assert trainer.evaluate(gradient=True)[0] == pytest.approx(mean_loss(trainer.network))
    np.testing.assert_allclose(trainer.state.grad, differences(trainer, mean_loss), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("loss", [x for x in families.FAMILIES if x != "cox"])  # it has no loss per row
@pytest.mark.parametrize(
    "kind",
    [*(("plain", x) for x in ("relu", "leaky_relu", "tanh", ["tanh", "leaky_relu"])), ("residual", "relu")],
)
def test_gradient(kind, loss):
    trainer = make(*kind, loss=loss, offsets=True)
    check_gradient(trainer, trainer.problem.rows.dense, loss)


def test_gradient_on_csr_rows():
    X = sparse.random(300, 7, 0.3, "csr", random_state=0)
    check_gradient(make(rows=Rows.of(X, np.float64)), X.toarray())


@pytest.mark.parametrize("hidden", [(), (19, 9)])
@pytest.mark.parametrize("inputs", [range(8), [1, 2, 4, 7], [5, 6], [0]], ids=str)
def test_gradient_with_ramps_and_dummies(inputs, hidden):
    rng = np.random.default_rng(0)
    X, place, code = (
        rng.normal(size=(150, 2)),
        np.append(3 * rng.random(148), [0, 3]),
        rng.integers(4, size=150),
    )
    low, height = rng.normal(size=6), rng.random(6)
    rows = Rows.of(X, np.float64).with_tables(
        np.column_stack([place, code]), [3, 3], [True, False], low, height
    )
    pieces = np.column_stack([*(np.clip(place - k, 0, 1) for k in range(3)), *(code == k for k in range(3))])
    expected, rows = np.hstack([X, low + height * pieces])[:, inputs], rows.take(np.array(inputs))
    np.testing.assert_allclose(rows.matrix(), expected)
    check_gradient(make(rows=rows, hidden=hidden), expected)


@pytest.mark.parametrize("architecture", ["plain", "residual"])
def test_constrained_inputs_act_in_one_direction(architecture):
    trainer = make(architecture, hidden=(6, 5))
    trainer.constrain(np.array([1, -1, 0, 0, 0]))
    trainer.train(200, 0.05, 32)
    X, network = 5 * np.random.default_rng(0).normal(size=(500, 5)), trainer.network
    moves = [network(X + np.eye(5)[j]) - network(X) for j in range(3)]
    assert moves[0].min() >= -1e-12 and moves[1].max() <= 1e-12 and moves[2].min() < 0 < moves[2].max()


MIX = ["node", "connection", "node"]
PENALTIES = [
    ("plain", "relu", "path", norms.path_norm),
    ("plain", "relu", "weighted_path", norms.weighted_path_norm),
    ("residual", "relu", "path", norms.path_norm),
    ("residual", "relu", "weighted_path", norms.weighted_path_norm),
    ("plain", "relu", "connection", lambda net: norms.layer_norms(net, "connection").prod()),
    ("plain", "relu", "node", lambda net: norms.layer_norms(net, "node").prod()),
    ("plain", "relu", MIX, lambda net: norms.layer_norms(net, MIX).prod()),
    (
        "plain",
        "relu",
        "connection_sum",
        lambda net: 3 * norms.layer_norms(net, "connection").prod() ** (1 / 3),
    ),
    ("plain", "relu", "variational", norms.variational_norm),
    ("plain", ["relu", "tanh"], "connection_sum", lambda net: norms.layer_norms(net, "connection").sum()),
    ("plain", "tanh", "connection_sum", lambda net: norms.layer_norms(net, "connection").sum()),
]


@pytest.mark.parametrize(("architecture", "activation", "penalty", "norm"), PENALTIES)
def test_slopes(architecture, activation, penalty, norm):
    trainer = make(architecture, activation, penalty)
    trainer.set_penalty(0.3)
    assert trainer.evaluate()[1] == pytest.approx(0.3 * norm(trainer.network))
    direction = np.sign(trainer.state.theta)
    blocks = zip(
        trainer.blocks(direction), trainer.blocks(trainer.state.theta), trainer.terms.grouped, strict=True
    )
    for unit, weights, grouped in blocks:
        if grouped:
            unit[:] = weights / np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-300)
    expected = 0.3 * differences(trainer, norm)
    np.testing.assert_allclose(trainer.state.slope * direction, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("hidden", [(), (7,), (4, 1, 3)])
@pytest.mark.parametrize("penalty", ["spectral", "variational"])
def test_gradients_of_the_complexities_with_penalty_factors(penalty, hidden):
    trainer, factor = make(penalty=penalty, hidden=hidden), np.array([2, 1, 0, 1, 0.5])
    trainer.terms = trainer.terms._replace(factor=factor)
    trainer.set_penalty(0.3)

    def norm(network):
        scaled = network.with_parameters([network.weights[0] * factor, *network.weights[1:]], network.biases)
        return 0.3 * (norms.spectral_complexity if penalty == "spectral" else norms.variational_norm)(scaled)

    expected, before = differences(trainer, norm), trainer.state.theta.copy()
    assert trainer.evaluate()[1] == pytest.approx(norm(trainer.network))
    # A short proximal step moves along the gradient. With these steps, sharing them changes none.
    slope, is_free = trainer.state.slope, trainer.state.rate_scale > 0
    step = trainer.state.step[:] = 1e-8 * is_free / np.where(slope > 0, slope, 1) ** 2
    trainer.state.mean[:] = trainer.terms.linear if penalty == "spectral" else 0
    trainer.apply(kernel.SHRINK)
    found = (before - trainer.state.theta)[is_free] / step[is_free]
    np.testing.assert_allclose(found, expected[is_free], rtol=1e-3, atol=1e-5)


def test_slopes_of_the_concave_term_with_groups_and_factors():
    trainer = make(hidden=(4,))
    trainer.terms = trainer.terms._replace(
        factor=np.array([2, 2, 0, 1, 0.5]), column=np.array([0, 0, 1, 2, 3])
    )
    trainer.set_penalty(0.1, mu=0.7, epsilon=0.2)

    def penalty(network):
        out = np.abs(network.weights[1]).sum(axis=0)
        mass = np.bincount(trainer.terms.column, out @ np.abs(network.weights[0]))
        return 0.1 * out @ np.abs(network.biases[0]) + [2, 0, 1, 0.5] @ (
            0.1 * mass + 0.14 * np.log1p(mass / 0.2)
        )

    assert trainer.evaluate()[1] == pytest.approx(penalty(trainer.network))
    slopes = trainer.state.slope * np.sign(trainer.state.theta)
    np.testing.assert_allclose(slopes, differences(trainer, penalty), atol=1e-6)


def test_weighted_path_slopes_on_a_worked_example():
    network = ResidualNetwork([[1, -2], [0, 1]], [[[1, 1]], [[2, -1]]], [[[1], [-1]], [[0], [2]]], [1, 2])
    problem = Problem.of(
        Rows.of(np.ones((1, 2)), np.float64), np.ones((1, 1)), np.ones(1), families.Squared()
    )
    shape = make_shape((1, 1), "weighted_path", "residual", "relu", 2)
    trainer = Trainer(problem, shape, network, np.random.default_rng(0))
    trainer.set_penalty(1.0)
    assert trainer.evaluate()[1] == 557
    slopes = [block[1:].T.ravel().tolist() for block in trainer.blocks(trainer.state.slope)]
    assert slopes == [[142, 142, 131, 131], [351, 117], [300, 168], [180, 156], [129, 258], [15, 271]]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["connection", "node"]))
def test_projection_is_the_nearest_feasible_point(seed, penalty):
    trainer = make("plain", "tanh", penalty, hidden=(3,), seed=seed)
    before = trainer.blocks(trainer.state.theta)[0].copy()
    trainer.state.step[:] = 1
    trainer.apply(kernel.LINEARISE | kernel.SHRINK)
    sizes = np.linalg.norm(before, axis=1, keepdims=True) if penalty == "node" else np.abs(before)
    cut = optimize.brentq(lambda t: np.maximum(sizes - t, 0).sum() - 1, 0, 100)
    expected = before * np.maximum(1 - cut / sizes, 0)
    np.testing.assert_allclose(trainer.blocks(trainer.state.theta)[0], expected, atol=1e-9)


def test_ridge_reaches_the_closed_form():
    trainer = make(hidden=())
    trainer.set_penalty(0.0, ridge=0.5)
    trainer.train(1500, 0.02, None)
    X, y, w = trainer.problem.rows.dense, trainer.problem.targets, trainer.problem.weights
    X = X - np.average(X, axis=0, weights=w)
    expected = np.linalg.solve((X.T * w) @ X / w.sum() + 0.5 * np.eye(5), (X.T * w) @ y / w.sum())
    np.testing.assert_allclose(trainer.network.weights[0].T, expected, atol=1e-4)


def test_new_shapes_compile_nothing():
    make().evaluate()
    count = len(kernel.run.signatures)
    make("residual", hidden=(7, 1, 2), loss="softmax").train(3, 0.01, 17)
    make(penalty="node", rows=Rows.of(sparse.eye(9, format="csr"), np.float64)).train(3, 0.01, None)
    assert len(kernel.run.signatures) == count


@pytest.mark.parametrize("architecture", ["plain", "residual"])
def test_compaction_keeps_the_function(architecture):
    trainer = make(architecture, hidden=(6, 5))
    theta = trainer.state.theta
    theta[np.random.default_rng(1).random(len(theta)) < 0.75] = 0
    before, size = trainer.scores(), len(theta)
    trainer.compact()
    assert len(pack(trainer.network)) < size
    np.testing.assert_allclose(trainer.scores(), before, atol=1e-12)


def test_divergence_is_reported():
    trainer = make()
    trainer.state.theta[0] = np.inf
    with pytest.raises(FloatingPointError, match="diverged"):
        trainer.train(2, 0.01, 16)
