"""A network in training: the kernel's state, driven stage by stage."""

import threading
from copy import copy
from functools import lru_cache
from typing import Self

import numpy as np

from normnet.network import Network
from normnet.network.chain import live_units
from normnet.network.packed import (
    ACTIVATED,
    FAN_IN,
    FAN_OUT,
    IN,
    OUT,
    STOP,
    as_layers,
    blocks,
    layer_table,
    pack,
    unpack,
)
from normnet.solver import kernel
from normnet.solver.backprop import activation_codes
from normnet.solver.batch import Batch
from normnet.solver.kernel import ADAM, FORWARD, GRADIENT, LINEARISE, PROJECT, SAMPLE, SHRINK, Sample, State
from normnet.solver.losses import Loss
from normnet.solver.penalties.complexity import linearise_complexity
from normnet.solver.penalties.penalty import COMPLEXITIES, PATHS
from normnet.solver.problem import Problem, Shape
from normnet.solver.simd import aligned_zeros

_PRODUCTS_PER_CALL = 2e9  # a tenth of a second at most: Ctrl-C is seen between calls
_CHUNK = 128  # rows at a time in a pass over many
_ONE_STEP = np.zeros(1)

watch = threading.local()  # a worker thread's `watch.stop` is set when its caller was interrupted


@lru_cache(maxsize=256)
def _schedule(steps: int, hold: float, age: int) -> np.ndarray:
    """Relative rates: a warm-up while the moments are young, flat for the share `hold`, then down to 0."""
    t = np.arange(1.0, steps + 1)
    decay = np.minimum(1.0, (1 - (t - 1) / steps) / max(1 - hold, 1e-9))
    t += age
    unbiased = np.sqrt(1 - kernel.BETA_2**t) / (1 - kernel.BETA_1**t)
    return decay * unbiased * np.minimum(1.0, t / 20)


class Trainer:
    """Minimises mean loss + alpha * penalty from a given network, and shrinks with it."""

    def __init__(self, problem: Problem, shape: Shape, network: Network, rng: np.random.Generator) -> None:
        self.shape = shape
        self.inputs = np.arange(network.n_inputs)  # those of the first problem that are still read
        self.age = 0  # steps taken
        self._strengths: tuple[float, ...] = (0.0,)
        self._random_state = np.array([rng.integers(2**63), 0])
        self._order = problem.order.copy()
        self._like = network
        theta = pack(network)
        vectors = np.zeros((len(State._fields), len(theta)), problem.dtype)
        vectors[0] = theta
        self._adopt(problem, layer_table(network.layers), list(vectors))
        scales = shape.rate_scales(len(self.table))
        for block, (bias, weights) in zip(self.blocks(self.state.rate_scale), scales, strict=True):
            block[0], block[1:] = bias, weights

    def _adopt(self, problem: Problem, table: np.ndarray, vectors: list[np.ndarray]) -> None:
        self.problem, self.table = problem, table
        self.state = State(*aligned_zeros([len(vectors[0])] * len(vectors), problem.dtype))
        for own, given in zip(self.state, vectors, strict=True):
            own[:] = given
        self.terms = self.shape.penalty.terms(table, problem.factor.astype(problem.dtype), problem.column)
        self.loss = Loss.of(problem.family, table[-1, FAN_OUT])
        self._batches: dict[int, Batch] = {}
        self.set_penalty(*self._strengths)

    def copy(self) -> Self:
        twin = copy(self)
        twin._random_state, twin._order = self._random_state.copy(), self._order.copy()
        twin._adopt(self.problem, self.table, list(self.state))
        return twin

    def blocks(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of one of the state's vectors: a (1 + fan_in, fan_out) block per layer, biases first."""
        return blocks(vector, self.table)

    @property
    def network(self) -> Network:
        return unpack(self.blocks(self.state.theta), self._like)

    @property
    def sizes(self) -> list[int]:
        """The width of the input and of each layer."""
        return [int(self.table[0, FAN_IN]), *self.table[:, FAN_OUT].tolist()]

    @property
    def alpha(self) -> float:
        return self._strengths[0]

    def set_penalty(self, alpha: float, mu: float = 0.0, epsilon: float = 1.0, ridge: float = 0.0) -> None:
        """Set the strengths of the penalty, of its concave selection term and of a ridge term."""
        self._strengths = alpha, mu, epsilon, ridge
        scaled = float(alpha * self.shape.penalty.scale)
        self.terms = self.terms._replace(
            alpha=scaled, mu=float(mu), epsilon=float(epsilon), ridge=float(ridge)
        )

    def constrain(self, signs: np.ndarray, is_warm: bool = False) -> None:
        """Make the outputs rise with the inputs of sign 1, and fall with those of sign -1, from now on.

        Hidden units alternately rise and fall with the outputs, and a weight keeps the product of the signs
        at its ends. So every path from such an input has its sign, and the network can be convex or concave.
        If `is_warm`, the network already meets the constraint, and each unit keeps the direction that it has.
        """
        blocks, weights = self.blocks(self.state.sign), self.blocks(self.state.theta)
        after = np.ones(self.sizes[-1])
        for k in reversed(range(len(blocks))):
            before = signs if k == 0 else np.ones(self.sizes[k])
            if k > 0 and self.table[k - 1, ACTIVATED]:
                falls = weights[k][1:] @ after < 0 if is_warm else np.arange(len(before)) % 2 == 1
                before[falls] = -1
            blocks[k][1:], after = np.outer(before, after), before
            weights[k][blocks[k] * weights[k] < 0] *= -1

    def train(
        self,
        steps: int,
        rate: float,
        batch: int | None,
        hold: float = 0.5,
        cap: int | None = None,
    ) -> None:
        """Take steps on minibatches or, with `batch=None`, on all rows (a random `cap` of them at most).

        The learning rate stays at `rate` for the share `hold` of the steps, and then falls to 0.
        """
        # Until a weight has had a gradient its step size is unbounded, and the penalty would erase it.
        idle = 0 if self.age else min(len(self._order) // 128, 400 if self.problem.rows.is_sparse else 8)
        rates = np.append(np.zeros(idle), rate * _schedule(steps, hold, min(self.age + idle, 1000)))
        tasks = FORWARD | GRADIENT | LINEARISE | ADAM | SHRINK
        if self.state.sign.any():
            tasks |= PROJECT
        if batch is None:
            order = self._order[:cap]
            size, per_step = _chunk(len(order)), len(order)
        else:
            order, tasks = self._order, tasks | SAMPLE
            size = per_step = min(batch, len(order))
        stride = max(1, int(_PRODUCTS_PER_CALL / (len(self.state.theta) * (16 + per_step))))
        sample = self.sample(order)
        for start in range(0, len(rates), stride):
            self.run(tasks, rates[start : start + stride], sample, size)
        self.age += len(rates)
        if not np.isfinite(self.state.theta).all():
            raise FloatingPointError(
                "training diverged: scale the inputs and the target, or standardize them"
            )

    def evaluate(self, gradient: bool = False, cap: int | None = None) -> tuple[float, float]:
        """The mean loss and alpha * penalty. Refreshes `state.slope`, and `state.grad` if asked."""
        problem, order = self.problem, self.problem.order[:cap]
        scores, penalty = self.pass_over(order, FORWARD | LINEARISE | (GRADIENT if gradient else 0))
        losses = problem.family.loss(problem.targets[order], scores.astype(np.float64, copy=False))
        return float(problem.unit_weights[order] @ losses) / len(order), penalty

    def scores(self, order: np.ndarray | None = None) -> np.ndarray:
        """The outputs plus offsets on these rows, by default those that are trained on."""
        return self.pass_over(self.problem.order if order is None else order, FORWARD)[0]

    def residuals(self) -> np.ndarray:
        """Minus the loss's derivative in each output, on the rows that are trained on."""
        return self.problem.residuals(self.scores())

    def pass_over(self, order: np.ndarray, tasks: int) -> tuple[np.ndarray, float]:
        """One pass over these rows. Returns their scores if `tasks` has FORWARD, and the penalty."""
        scores = np.empty((len(order) if tasks & FORWARD else 0, self.table[-1, FAN_OUT]), self.problem.dtype)
        sample = self.sample(order)._replace(scores=scores)
        return scores, self.run(tasks, _ONE_STEP, sample, _chunk(len(order)))

    def apply(self, tasks: int) -> float:
        """Do parts of a step that read no rows. Returns the penalty if it was linearised."""
        return self.run(tasks, _ONE_STEP, self.sample(self._order), 1)

    def sample(self, order: np.ndarray) -> Sample:
        """These rows as the kernel takes them."""
        problem, nothing = self.problem, np.empty((0, 0), self.problem.dtype)
        offsets = nothing if problem.offsets is None else problem.offsets
        return Sample(order, problem.unit_weights, problem.targets, offsets, self._random_state, nothing)

    def run(self, tasks: int, rates: np.ndarray, sample: Sample, size: int) -> float:
        """Call the kernel, in batches of `size` rows."""
        if getattr(watch, "stop", None) and watch.stop.is_set():
            raise KeyboardInterrupt
        if tasks & LINEARISE and self.terms.form in COMPLEXITIES:
            for start in range(0, len(rates), kernel.REFRESH):
                penalty = linearise_complexity(self.state.theta, self.table, self.terms, self.state.slope)
                self.run(tasks & ~LINEARISE, rates[start : start + kernel.REFRESH], sample, size)
            return penalty
        rows, activation = self.problem.rows, activation_codes(self.shape.activation, len(self.table))
        if size not in self._batches:
            self._batches[size] = Batch.allocate(self.table, rows, size)
        batch = self._batches[size]
        return kernel.run(
            tasks, rates, self.state, self.table, activation, self.loss, self.terms, rows, sample, batch
        )

    def path_slopes(self) -> np.ndarray:
        """Each parameter's slope in the plain path norm, whatever the penalty is."""
        terms = self.terms
        self.terms = terms._replace(form=PATHS, alpha=1.0, mu=0.0, factor=np.ones_like(terms.factor))
        self.apply(LINEARISE)
        self.terms = terms
        return self.state.slope.copy()

    def masses(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The path mass that reaches, and that leaves, the inputs and each layer's units."""
        self.path_slopes()
        spans = list(zip([self.table[0, IN] + 1, *self.table[:, OUT]], self.sizes, strict=True))
        both = self.terms.inward, self.terms.outward
        inward, outward = ([mass[start : start + size].copy() for start, size in spans] for mass in both)
        return inward, outward

    def live_units(self, blocks: list[np.ndarray]) -> list[np.ndarray]:
        """Masks of the inputs and of each layer's units that would lie on a path at these weights."""
        return live_units(as_layers(blocks, self._like))

    def compact(self) -> None:
        """Remove dead units and inputs, so that later steps cost less."""
        live = self.live_units(self.blocks(self.state.theta))
        if self.problem.rows.is_sparse and live[0].sum() > max(10_000, len(live[0]) // 2):
            live[0][:] = True  # dropping a few inputs would copy a large matrix for little gain
        if not all(mask.all() for mask in live):
            self.keep(live)

    def keep_inputs(self, kept: np.ndarray) -> None:
        """Keep only the inputs flagged."""
        self.keep([kept, *(np.ones(size, bool) for size in self.sizes[1:])])

    def keep(self, live: list[np.ndarray]) -> None:
        """Keep only the inputs and units flagged."""
        places = [
            block[np.concatenate(([True], live[k]))][:, live[k + 1]]
            for k, block in enumerate(self.blocks(np.arange(self.table[-1, STOP])))
        ]
        kept, inputs = np.concatenate([block.ravel() for block in places]), np.flatnonzero(live[0])
        self.inputs = self.inputs[inputs]
        table = layer_table(as_layers(places, self._like))
        self._adopt(self.problem.take(inputs), table, [vector[kept] for vector in self.state])


def _chunk(n: int) -> int:
    """A multiple of 8 that covers n rows in equal passes, with little padding."""
    passes = max(1, -(-n // _CHUNK))
    return max(1, -(-n // (8 * passes))) * 8
