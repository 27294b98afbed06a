"""Minimise one objective to convergence: raise alpha gradually, try other units, restart, and polish."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from joblib import delayed

from normnet.network import Network, PlainNetwork, activation_of, is_homogeneous
from normnet.network.rescale import normalize_inner, optimal_rescaling
from normnet.solver.kernel import LINEARISE, SHRINK
from normnet.solver.last_norm import LastNormTrainer
from normnet.solver.moves import deepened, with_new_unit, with_units_merged
from normnet.solver.parallel import run_jobs
from normnet.solver.penalties.penalty import BALLS, PRODUCT
from normnet.solver.polish import polish, stationarity
from normnet.solver.problem import Problem, Shape
from normnet.solver.trainer import Trainer

RESTARTS, TOLERANCE = 2, 1e-2
BYTES_PER_PARAMETER = 250  # the optimiser's vectors, and the networks that a run keeps
_BATCH, _RATE = 128, 0.01
_FULL_BATCH_CAP = 8192  # beyond it, minibatches of this size stand in for all rows
# The share of alpha at each stage. At full strength, a random network would collapse to zero.
_ALPHA_SHARES = (0.01, 0.03, 0.1, 0.3, 1.0, 1.0)


class Minimum(NamedTuple):
    """The best network that `minimise` found, its objective, and its distance from a stationary point."""

    network: Network
    objective: float  # mean loss + alpha * penalty
    stationarity: float


def steps_for(n: int) -> int:
    """Return the number of minibatch steps for n rows. More rows get more steps, but fewer passes."""
    return int(np.clip(60 * np.sqrt(n), 500, 40_000))


def minimise(
    problem: Problem,
    shape: Shape,
    alpha: float,
    seed: int,
    init: Network | None = None,
    restarts: int = RESTARTS,
    steps: int | None = None,
    n_jobs: int | None = None,
) -> Minimum:
    """Minimise mean loss + alpha * penalty from `init`, if given, and from `restarts` random networks.

    Returns the best result, or the zero network if that is better, with all of the shape's units.
    """
    # The last bit of alpha depends on how it was converted, and training would amplify it.
    alpha, steps = float(f"{alpha:.14g}"), steps or max(3000, steps_for(len(problem.order)))
    starts = [init] * (init is not None) + [None] * restarts
    if not shape.hidden and shape.architecture == "plain":
        starts = starts[:1]  # convex
    jobs = [delayed(_run)(problem, shape, alpha, [seed, i], start, steps) for i, start in enumerate(starts)]
    search = _Search(problem, shape, alpha, np.random.default_rng(seed), steps)
    found = [search.zero(), *run_jobs(jobs, n_jobs)]
    trainer = search.trainer(min(found, key=search.objective))
    network = _in_papers_form(trainer.network, shape)
    distance = stationarity(trainer, search.size, TOLERANCE / 10)
    return Minimum(network, search.objective(network), distance)


def _run(
    problem: Problem, shape: Shape, alpha: float, seed: list[int], start: Network | None, steps: int
) -> Network:
    """Descend from one start, which is random if None. Then try adding and merging units, and finish."""
    search = _Search(problem, shape, alpha, np.random.default_rng(seed), steps)
    if start is None or not start.live_units()[0].any():
        best = search.from_random(wider=seed[1] % 2 == 0 and not shape.last_norm)
    else:
        best = min(start, search.descend(search.trainer(start), (1.0,), _RATE / 3), key=search.objective)
    plain = shape.architecture == "plain" and is_homogeneous(shape.activation)
    if plain and len(shape.hidden) > 1 and start is None and seed[1] == 0 and not shape.last_norm:
        best = min(best, search.from_shallow(), key=search.objective)
    for move in (with_new_unit, with_units_merged) if shape.hidden and shape.architecture == "plain" else ():
        for _ in range(3):
            moved = move(search.trainer(best))
            trial = best if moved is None else search.descend(search.trainer(moved), (0.5, 1.0), _RATE)
            if not search.objective(trial) < search.objective(best) * (1 - 1e-4):
                break
            best = trial
    return min(best, search.finish(best), key=search.objective)


class _Search:
    """The steps of one run. Each takes and returns networks with every input and the full width."""

    def __init__(
        self, problem: Problem, shape: Shape, alpha: float, rng: np.random.Generator, steps: int
    ) -> None:
        self.problem, self.shape, self.alpha, self.rng = problem, shape, alpha, rng
        self.stage = max(1, steps // len(_ALPHA_SHARES))
        self.x_size, self.y_size = problem.sizes(shape.intercept)
        self._trainer_type = LastNormTrainer if shape.last_norm else Trainer
        self.size = self.objective(self.zero()) or 1.0

    def zero(self) -> Network:
        """Return the network whose weights are all zero, with the best intercept if it has one."""
        network = self.shape.draw(self.problem, np.random.default_rng(0))
        biases = [*[None] * (len(network.layers) - 1), network.biases[-1]]
        return network.with_parameters([0 * weight for weight in network.weights], biases)

    def objective(self, network: Network) -> float:
        trainer = self._trainer_type(self.problem, self.shape, network, np.random.default_rng(0))
        trainer.set_penalty(self.alpha)
        return sum(trainer.evaluate())

    def trainer(self, network: Network, shape: Shape | None = None) -> Trainer:
        """Return a trainer that starts from this network, at the full alpha."""
        trainer = self._trainer_type(self.problem, shape or self.shape, network, self.rng)
        trainer.set_penalty(self.alpha)
        self._scale_rates(trainer)
        trainer.state.step[:] = trainer.state.rate_scale
        if self.shape.penalty.form >= BALLS:  # project a start that lies outside the constraints
            trainer.set_penalty(0.0)
            trainer.apply(LINEARISE | SHRINK)
            trainer.set_penalty(self.alpha)
        return trainer

    def _scale_rates(self, trainer: Trainer) -> None:
        """Set each layer's learning rate in proportion to its weights, since the data is not scaled."""
        scales, weights = trainer.blocks(trainer.state.rate_scale), trainer.blocks(trainer.state.theta)
        for k, (scale, weight) in enumerate(zip(scales, weights, strict=True)):
            has_bias = scale[:1].any()
            scale[:] = 1.0
            if k == 0:
                scale[1:] /= self.x_size[trainer.inputs, None]
            sizes = np.abs(weight[1:] / scale[1:])
            scale *= (
                2 * np.square(sizes).sum() / sizes.sum() if sizes.any() and len(scales) > 1 else self.y_size
            )
            scale[0] = has_bias * (self.y_size if k == len(scales) - 1 else scale[0])

    def from_random(self, wider: bool) -> Network:
        """Train a random network. If `wider`, it starts with extra units, to avoid poor local minima."""
        shape = self.shape
        if wider and len(shape.hidden) <= 8:
            shape = replace(shape, hidden=tuple(max(width, 32) for width in shape.hidden))
        drawn = shape.draw(self.problem, self.rng, self.x_size, self.y_size)
        return self.descend(self.trainer(drawn, shape), _ALPHA_SHARES, _RATE)

    def from_shallow(self) -> Network:
        """Train a network with one hidden layer, which has fewer local minima, then deepen and train it."""
        penalty, n_layers = self.shape.penalty, len(self.shape.hidden) + 1
        scale = penalty.scale * penalty.gain ** (n_layers - 2)
        penalty = replace(penalty, grouped=(penalty.grouped[0], penalty.grouped[-1]), scale=scale)
        activation = activation_of(self.shape.activation, 0)
        shape = replace(self.shape, hidden=self.shape.hidden[:1], penalty=penalty, activation=activation)
        shallow = _Search(
            self.problem, shape, self.alpha, self.rng, self.stage * len(_ALPHA_SHARES)
        ).from_random(True)
        start = deepened(shallow, self.zero())
        return self.zero() if start is None else self.descend(self.trainer(start), (1.0, 1.0), _RATE / 2)

    def descend(self, trainer: Trainer, shares: tuple[float, ...], rate: float) -> Network:
        """Train for one stage at each share of alpha in `shares`, and return the network."""
        for i, share in enumerate(shares):
            trainer.set_penalty(self.alpha * share)
            trainer.train(self.stage, rate, _BATCH, hold=1.0 if i < len(shares) - 1 else 0.3)
            if i >= len(shares) - 4 and trainer.shape is not self.shape:
                _drop_extra_units(trainer, self.shape, stages_left=len(shares) - 1 - i)
            if i >= len(shares) - 3:
                trainer.compact()
            self._scale_rates(trainer)
        return self._widened(trainer)

    def finish(self, network: Network) -> Network:
        """Train on full batches at falling rates, which leaves exact zeros, and then polish."""
        trainer = self.trainer(network)
        if len(network.layers) == 1:
            polish(trainer, 100 * self.stage)
            return trainer.network
        batch = None if len(self.problem.order) <= _FULL_BATCH_CAP else _FULL_BATCH_CAP
        steps = max(1, min(self.stage, self.stage * 500 // len(self.problem.order)), self.stage // 5)
        for rate in (0.3, 0.1, 0.02):
            trainer.train(steps, _RATE * rate, batch, hold=0.3)
            trainer.compact()
        polish(trainer, steps * (1 if is_homogeneous(self.shape.activation) else 4) if batch is None else 0)
        return self._widened(trainer)

    def _widened(self, trainer: Trainer) -> Network:
        """Return the trained network with zeros for the inputs and units that it lost."""
        small, zero = trainer.network, self.zero()
        weights, biases = [np.array(x) for x in zero.weights], [np.array(x) for x in zero.biases]
        for k, (weight, bias, *_) in enumerate(small.layers):
            weights[k][: len(bias), trainer.inputs if k == 0 else np.s_[: weight.shape[1]]] = weight
            biases[k][: len(bias)] = bias
        return zero.with_parameters(weights, biases)


def _drop_extra_units(trainer: Trainer, shape: Shape, stages_left: int) -> None:
    """Remove half of the units beyond the shape's widths, or in the last stages all, by least path mass."""
    trainer.compact()
    inward, outward = trainer.masses()
    live = [np.ones(len(mass), bool) for mass in inward]
    hidden = [k + 1 for k, layer in enumerate(trainer.network.layers) if layer.activated]
    for k, width in zip(hidden, shape.hidden, strict=True):
        extra = max(0, len(live[k]) - width)
        live[k][np.argsort(inward[k] * outward[k])[: extra if stages_left <= 1 else extra // 2]] = False
    trainer.keep(live)


def _in_papers_form(network: Network, shape: Shape) -> Network:
    """Return the same function with its layers scaled as the paper's problem requires."""
    penalty = shape.penalty
    if (
        penalty.form != PRODUCT
        or not is_homogeneous(shape.activation)
        or not isinstance(network, PlainNetwork)
    ):
        return network
    names = ["node" if grouped else "connection" for grouped in penalty.grouped]
    if not shape.last_norm:
        network = optimal_rescaling(network, names)
    if penalty.constraint is None or not shape.hidden:
        return network
    network, depth = normalize_inner(network, names), len(shape.hidden)
    if penalty.constraint == "each":
        return network
    weights = [*(weight / depth for weight in network.weights[:-1]), network.weights[-1] * depth**depth]
    return network.with_parameters(weights, [network.biases[0] / depth, *network.biases[1:]])
