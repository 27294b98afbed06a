"""A network in training: the kernel's state, driven stage by stage."""

import threading
from copy import copy
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from normnet.network import Network
from normnet.network.chain import live_units
from normnet.network.packed import (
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
from normnet.solver.backprop import ACTIVATION_CODES, Batch
from normnet.solver.kernel import ADAM, GRADIENT, LINEARISE, MEASURE, SAMPLE, SHRINK, Sample, State
from normnet.solver.penalties.penalty import PATHS
from normnet.solver.problem import Problem, Shape

_PRODUCTS_PER_CALL = 2e9  # a tenth of a second or so: Ctrl-C is seen between calls
_CHUNK = 256  # rows at a time in a pass over many
_ONE_STEP = np.zeros(1)

watch = threading.local()  # a worker thread's `watch.stop` is set when its caller was interrupted


class Record(NamedTuple):
    """What a network gives on each row that takes part in a problem."""

    losses: np.ndarray
    outputs: np.ndarray
    residuals: np.ndarray  # minus the loss's derivative in the outputs


@lru_cache(maxsize=256)
def _schedule(steps: int, hold: float, age: int) -> np.ndarray:
    """Relative rates: a warm-up while the moments are young, flat for the share `hold`, then down to 0."""
    t = np.arange(1.0, steps + 1)
    decay = np.minimum(1.0, (1 - (t - 1) / steps) / max(1 - hold, 1e-9))
    t += age
    unbiased = np.sqrt(1 - kernel.MEMORY**t) / (1 - kernel.MOMENTUM**t)
    return decay * unbiased * np.minimum(1.0, t / 20)


class Trainer:
    """Minimises mean loss + alpha * penalty from a given network, and shrinks with it."""

    def __init__(self, problem: Problem, shape: Shape, network: Network, rng: np.random.Generator) -> None:
        self.shape = shape
        self.inputs = np.arange(network.n_inputs)  # those of the first problem that are still read
        self.age = 0
        self._strengths: tuple[float, ...] = (0.0,)
        self._dice = np.array([rng.integers(2**63), 0])
        self._order = problem.order.copy()
        theta = pack(network).astype(problem.dtype)
        self._like = network
        self._adopt(
            problem, layer_table(network.layers), State(theta, *(np.zeros_like(theta) for _ in range(6)))
        )
        for pace, (bias, weights) in zip(
            self.blocks(self.state.pace), shape.paces(len(self.table)), strict=True
        ):
            pace[0], pace[1:] = bias, weights

    def _adopt(self, problem: Problem, table: np.ndarray, state: State) -> None:
        self.problem, self.table, self.state = problem, table, state
        self.terms = self.shape.penalty.terms(
            self.table, problem.factor.astype(problem.dtype), problem.column
        )
        self._batches: dict[int, Batch] = {}
        self.aim(*self._strengths)

    def copy(self) -> Self:
        twin = copy(self)
        twin._dice, twin._order = self._dice.copy(), self._order.copy()
        twin._adopt(self.problem, self.table, State(*(vector.copy() for vector in self.state)))
        return twin

    def blocks(self, vector: np.ndarray) -> list[np.ndarray]:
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

    def aim(self, alpha: float, mu: float = 0.0, bend: float = 1.0, ridge: float = 0.0) -> None:
        """Set the strengths of the penalty, of its concave selection term and of a ridge term."""
        self._strengths = alpha, mu, bend, ridge
        scaled = float(alpha * self.shape.penalty.scale)
        self.terms = self.terms._replace(alpha=scaled, mu=float(mu), bend=float(bend), ridge=float(ridge))

    def train(
        self, steps: int, rate: float, batch: int | None, hold: float = 0.5, cap: int | None = None
    ) -> None:
        """Take steps on minibatches or, with `batch=None`, on all rows (a random `cap` of them at most)."""
        # Until a weight has had a gradient its step size is unbounded, and the penalty would erase it.
        idle = 0 if self.age else min(len(self._order) // 128, 400 if self.problem.rows.is_sparse else 8)
        rates = np.append(np.zeros(idle), rate * _schedule(steps, hold, min(self.age + idle, 1000)))
        steps += idle
        sampled = batch is not None and batch < len(self._order)
        order = self._order if sampled else self._order[:cap]
        size = batch if batch and sampled else _chunk(len(order))
        work = len(self.state.theta) * (16 + self._density() * (size if sampled else len(order)))
        stride = max(1, int(_PRODUCTS_PER_CALL / work))
        sample = self._sample(self.problem, order)
        for start in range(0, steps, stride):
            self.run(
                sampled * SAMPLE | GRADIENT | LINEARISE | ADAM | SHRINK,
                rates[start : start + stride],
                sample,
                size,
            )
        self.age += steps
        if not np.isfinite(self.state.theta).all():
            raise FloatingPointError(
                "training diverged: scale the inputs and the target, or standardize them"
            )

    def _density(self) -> float:
        rows = self.problem.rows
        return (
            min(1.0, 10 * (len(rows.data) + 1) / (len(rows.dense) * rows.n_inputs + 1))
            if rows.is_sparse
            else 1.0
        )

    def evaluate(self, gradient: bool = False, cap: int | None = None) -> tuple[float, float]:
        """The mean loss and alpha * penalty. Refreshes `state.slope`, and `state.grad` if asked."""
        order = self.problem.order[:cap]
        tasks = MEASURE | LINEARISE | gradient * GRADIENT
        return self.run(tasks, _ONE_STEP, self._sample(self.problem, order), _chunk(len(order)))

    def apply(self, tasks: int) -> float:
        """Parts of a step that read no rows. Returns the penalty if it was linearised."""
        return self.run(tasks, _ONE_STEP, self._sample(self.problem, self._order), 1)[1]

    def record(self, other: Problem | None = None) -> Record:
        """Results on the training rows, or on those that take part in `other`, with its targets."""
        other = other or self.problem
        m, order = other.targets.shape[1], other.order
        sample = self._sample(other, order)._replace(record=np.empty((len(order), 1 + 2 * m), other.dtype))
        self.run(MEASURE, _ONE_STEP, sample, _chunk(len(order)))
        return Record(sample.record[:, 0], sample.record[:, 1 : 1 + m], -sample.record[:, 1 + m :])

    def _sample(self, problem: Problem, order: np.ndarray) -> Sample:
        return Sample(
            order, problem.unit_weights, problem.targets, self._dice, np.empty((0, 0), problem.dtype)
        )

    def run(self, tasks: int, rates: np.ndarray, sample: Sample, size: int) -> tuple[float, float]:
        if getattr(watch, "stop", None) and watch.stop.is_set():
            raise KeyboardInterrupt
        problem, activation = self.problem, ACTIVATION_CODES[self.shape.activation]
        if size not in self._batches:
            self._batches[size] = Batch.allocate(self.table, problem.rows, size)
        batch = self._batches[size]
        return kernel.run(
            tasks,
            rates,
            self.state,
            self.table,
            activation,
            problem.loss,
            self.terms,
            problem.rows,
            sample,
            batch,
        )

    def path_slopes(self) -> np.ndarray:
        """Each parameter's slope in the plain path norm, whatever the penalty is."""
        aimed = self.terms
        self.terms = aimed._replace(form=PATHS, alpha=1.0, mu=0.0, factor=np.ones_like(aimed.factor))
        self.apply(LINEARISE)
        self.terms = aimed
        return self.state.slope.copy()

    def masses(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The path mass that reaches, and that leaves, the inputs and each layer's units."""
        self.path_slopes()
        spans = list(zip([self.table[0, IN] + 1, *self.table[:, OUT]], self.sizes, strict=True))
        both = self.terms.inward, self.terms.outward
        inward, outward = ([mass[start : start + size].copy() for start, size in spans] for mass in both)
        return inward, outward

    def compact(self) -> None:
        """Remove dead units and inputs, so that later steps cost less."""
        live = live_units(as_layers(self.blocks(self.state.theta), self._like))
        if self.problem.rows.is_sparse and live[0].sum() > max(10_000, len(live[0]) // 2):
            live[0][:] = True  # dropping a few inputs would copy a large matrix for little gain
        if not all(mask.all() for mask in live):
            self.keep(live)

    def keep(self, live: list[np.ndarray]) -> None:
        """Keep only the inputs and units flagged."""
        places = [
            block[np.concatenate(([True], live[k]))][:, live[k + 1]]
            for k, block in enumerate(self.blocks(np.arange(self.table[-1, STOP])))
        ]
        kept, inputs = np.concatenate([block.ravel() for block in places]), np.flatnonzero(live[0])
        self.inputs = self.inputs[inputs]
        self._adopt(
            self.problem.take(inputs),
            layer_table(as_layers(places, self._like)),
            State(*(x[kept] for x in self.state)),
        )


def _chunk(n: int) -> int:
    """A multiple of 8 that covers n rows in equal passes, with little padding."""
    passes = -(-n // _CHUNK)
    return -(-n // (8 * passes)) * 8
