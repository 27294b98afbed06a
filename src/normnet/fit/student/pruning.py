"""Make a student smaller, round by round: remove the weights that matter least, and mend the rest."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import lapack

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.student import curvature
from normnet.fit.student.student import Student
from normnet.fit.training import Training
from normnet.network import is_homogeneous
from normnet.solver.surgeon import Surgeon
from normnet.solver.trainer import Trainer

_LAST = 1e-30  # a price at which every other weight goes first


def shrinking(student: Student, alpha: float, sizes: Iterable[int]) -> Iterator[float]:
    """Prune the student in place to each of these falling sizes that it exceeds. Yields its alpha at each."""
    student.tidy()
    surgery = _refitted(student)
    yield alpha
    for size in sizes:
        if (before := student.size) <= size:
            continue
        _cut(student, surgery, size)
        if student.size > size:  # only weights that surgery must not move are left to go
            _cut(student, None, size)
        if student.size == before:
            return
        alpha *= (before / student.size) ** policy.ALPHA_GROWTH
        _mend(student, alpha)
        surgery = _refitted(student)
        yield alpha


def _refitted(student: Student) -> "_Surgery | None":
    if student.network is not None:
        _merge_parallel_units(student.network.trainer)
        student.tidy()
    return _Surgery.of(student)


def prune_by_criterion(data: Data, training: Training) -> Training:
    """The network at the size with the least `criterion`, among those that keep all its columns."""
    training.settle()
    student = Student.of_real_targets(data, training)
    best, least, n_columns = training, np.inf, 0
    for _ in shrinking(
        student, policy.RELAXED_ALPHA * training.trainer.alpha, policy.ladder(policy.SPARSE_RUNGS)
    ):
        score = criterion(data, training)
        if len(student.columns) < n_columns or score > least + policy.SPARSE_PATIENCE:
            break
        n_columns = len(student.columns)
        if score < least:
            best, least = training.copy(), score
    return best


def trim(student: Student, alpha: float, allowed: float, price: float = np.inf) -> None:
    """Drop the many weights that only minibatch noise keeps alive, for at most the `allowed` loss.

    None goes that is worth its `price`.
    """
    student.tidy()
    lesson, theta = student.lesson, student.theta
    prices = _prices(student, theta)[1]
    order, losses = _cheapest_first(student, prices * (prices > _LAST * len(theta)))
    is_cheap = (lesson.unit * losses.cumsum() < allowed) & (
        lesson.unit * np.maximum.accumulate(losses) < price
    )
    count, before = np.count_nonzero(is_cheap), student.divergence()
    while count:  # many small weights can pull together, and then cost more than their sum
        student.assign(np.where(np.isin(np.arange(len(theta)), order[:count]), 0, theta))
        if student.divergence() - before <= allowed:
            break
        count //= 2
        student.assign(theta)
    student.tidy()
    _mend(student, alpha)


def criterion(data: Data, training: Training) -> float:
    """The deviance on the real rows, plus a price for each weight. A heuristic."""
    trainer = training.trainer
    size = int(np.count_nonzero(trainer.state.theta)) + training.design.features.n_knots(trainer.inputs)
    n, loss = data.n * trainer.sizes[-1], trainer.evaluate()[0]
    deviance = n * np.log(loss + 1e-12) if trainer.problem.family.has_dispersion else 2 * data.n * loss
    return deviance + policy.SPARSE_PRICE * size * n / max(n - size - 1, 1)


def _mend(student: Student, alpha: float) -> None:
    if network := student.network:
        student.focus(network, network.trainer.problem.order)
        network.train(
            alpha,
            policy.MENDING_STEPS,
            hold=0.2,
            rate=policy.REAL_RATE if student.lesson.blend is None else 1.0,
        )
        student.tidy()


class _Surgery:
    """The inverse Hessian of a small student, which says how to refit the other weights as one is removed."""

    def __init__(self, student: Student, free: np.ndarray) -> None:
        order = student.terms[0].trainer.problem.order
        rows = order[:: -(-len(order) // policy.surgery_rows(free.sum()))].copy()
        matrix, self.free = curvature.hessian(student, free, rows), free
        is_linear = np.concatenate(
            [np.full(len(x.trainer.state.theta), not x.trainer.shape.hidden) for x in student.terms]
        )
        damping = np.where(is_linear[free], policy.LINEAR_DAMPING, policy.DAMPING)
        matrix[np.diag_indices(len(matrix))] = (1 + damping) * matrix.diagonal() + 1e-12
        inverse = lapack.dpotri(lapack.dpotrf(matrix, lower=True)[0], lower=True)[0]
        self.inverse = inverse + np.tril(inverse, -1).T
        self._descent_rows = order[:: max(1, len(order) // (policy.DESCENT_ROWS * len(rows)))].copy()

    @classmethod
    def of(cls, student: Student) -> "_Surgery | None":
        """None if the student has too many weights. One with a teacher is first refitted by Newton steps."""
        free = _variables(student)
        if not 0 < free.sum() <= policy.scaled(student.lesson.data, policy.SURGERY_WEIGHTS, 1 / 3):
            return None
        for _ in range(policy.NEWTON_STEPS):
            surgery = cls(student, free)
            if student.lesson.blend is None or surgery._descend(student) < policy.NEWTON_GAIN:
                break
        return surgery

    def _descend(self, student: Student) -> float:
        """Take a Newton step, shortened until it helps. Returns the share of the divergence removed."""
        rows, problem, start = self._descent_rows, student.terms[0].trainer.problem, student.theta

        def loss(scores: np.ndarray) -> float:
            with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is shortened
                return problem.family.mean_loss(problem.targets[rows], scores, problem.weights[rows])

        step = np.zeros(len(start))
        step[self.free] = self.inverse @ curvature.gradient(student, rows)[self.free]
        before = loss(student.scores(rows))
        for length in 0.3 ** np.arange(policy.NEWTON_LENGTHS):
            student.assign(start - length * step)
            if (gain := before - loss(student.scores(rows))) > 0:
                return gain / max(before - loss(student.lesson.scores[rows]), gain)
        student.assign(start)
        return 0.0


def _variables(student: Student) -> np.ndarray:
    """The weights that surgery may move. Each unit's largest stays, so that no rescaling looks free."""
    free, theta = student.theta != 0, np.abs(student.theta)
    for term, own, sizes in zip(student.terms, student.split(free), student.split(theta), strict=True):
        blocks = term.trainer.blocks(own)
        for block, weights in zip(blocks[:-1], term.trainer.blocks(sizes), strict=False):
            if block[1:].size:
                block[1 + weights[1:].argmax(axis=0), np.arange(block.shape[1])] = False
        blocks[-1][0] = term is student.terms[0]
    return free


def _cut(student: Student, surgery: _Surgery | None, size: int) -> None:
    """Remove the cheapest weights until `size` is reached, counting again as units and knots go with them."""
    theta, lasting = student.theta, _strongest_column(student)
    if surgery is None:
        order = _cheapest_first(student, _prices(student, theta, lasting)[1])[0]
    else:
        surgeon = Surgeon(theta[surgery.free], surgery.inverse)
    while (surplus := student.size_of(theta := student.alive(theta)) - size) > 0:
        sizes, prices = _prices(student, theta, lasting)
        is_open = (prices > _LAST * len(theta)) & (True if surgery is None else surgery.free)
        fits = is_open & (sizes <= surplus + policy.UNDERSHOOT * size)
        if surgery is None:
            prices *= fits if fits.any() else is_open if is_open.any() else 1
            left = order[prices[order] > 0]
            theta[left[np.cumsum(sizes[left]) - sizes[left] < 0.7 * surplus]] = 0
        else:
            prices *= fits if fits.any() else is_open
            found = surgeon.remove(sizes[surgery.free], prices[surgery.free], 0.7 * surplus)
            theta[surgery.free] = found * (theta[surgery.free] != 0)
        if student.size_of(student.alive(theta)) - size >= surplus:
            break
    student.assign(theta)
    student.tidy()


def _strongest_column(student: Student) -> set[int]:
    """A lone network keeps one path to the end. Otherwise its last units would all die at once."""
    if student.additive is not None or not len(source := student.terms[0].source):
        return set()
    return {int(source[student.terms[0].trainer.masses()[1][0].argmax()])}


def _cheapest_first(student: Student, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights that may go, in order, and the rise in the loss if each one alone did."""
    theta = student.theta
    alive = np.flatnonzero(prices * theta)
    losses = np.square(theta[alive]) * curvature.diagonal(student)[alive] / 2
    order = np.argsort(losses / prices[alive], kind="stable")
    return alive[order], losses[order]


def _prices(
    student: Student, theta: np.ndarray, lasting: Iterable[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """For each weight, its share of what would go with it, and that times its column's penalty factor.

    An intercept has price 0, so it stays. One path from each forced column, or else from each
    `lasting` one, goes last of all.
    """
    theta, settings = np.abs(theta), student.lesson.data.settings
    sizes, factors = np.ones(len(theta)), np.ones(len(theta))
    users = np.bincount(1 + np.hstack(student.knots()).ravel(), minlength=1)
    forced = set(student.columns[settings.factor[student.columns] == 0].tolist()) or set(lasting)
    vectors = (student.split(vector) for vector in (theta, sizes, factors))
    for term, knots, *own in zip(student.terms, student.knots(), *vectors, strict=True):
        weights, shares, multiples = map(term.trainer.blocks, own)
        upstream = ((knots >= 0) / users[1 + knots]).sum(axis=0)
        for block, share in zip(weights, shares, strict=True):
            share[1:] += (upstream / np.maximum(np.count_nonzero(block[1:], axis=1), 1))[:, None]
            upstream = (share * (block > 0)).sum(axis=0)
        factor = settings.factor[term.source]
        multiples[0][1:], multiples[-1][0] = np.where(factor > 0, factor, 1)[:, None] ** 2, 0
        for column in forced & set(term.source.tolist()):
            forced.remove(column)
            unit = int(np.argmax(weights[0][1:].max(axis=1, initial=0) * (term.source == column)))
            for block, multiple in zip(weights, multiples, strict=True):
                if not block.size:  # a residual block without units
                    break
                onward = int(block[1 + unit].argmax())
                multiple[1 + unit, onward], unit = _LAST, onward
    return sizes, sizes * factors * (theta > 0)


def _merge_parallel_units(trainer: Trainer) -> None:
    """Merge units that compute nearly the same. The path norm lets one job spread over many light units."""
    shape = trainer.shape
    if shape.architecture != "plain" or not is_homogeneous(shape.activation) or trainer.state.sign.any():
        return
    blocks, scales = trainer.blocks(trainer.state.theta), trainer.blocks(trainer.state.rate_scale)
    for k in range(len(blocks) - 1):
        # In units of its learning rate, each input counts alike whatever its scale.
        incoming = blocks[k] / np.maximum(scales[k].max(axis=1, keepdims=True, initial=0), 1e-30)
        outgoing, scale = blocks[k + 1][1:], scales[k + 1][1:]
        lengths, products = np.linalg.norm(incoming, axis=0), incoming.T @ incoming
        # Large biases make any two units look alike, and units that pull apart compute their difference.
        is_parallel = _are_parallel(incoming) & _are_parallel(incoming[1:]) & (outgoing @ outgoing.T > 0)
        free = np.ones(len(lengths), bool)
        order = np.argsort(-lengths * np.abs(outgoing).sum(axis=1))
        for unit in order[is_parallel.sum(axis=1)[order] > 1]:
            if free[unit]:
                alike = free & is_parallel[unit]
                merged = products[unit, alike] @ outgoing[alike] / products[unit, unit]
                scale[unit], outgoing[alike] = scale[alike].max(axis=0), 0
                outgoing[unit] = merged
                free &= ~alike


def _are_parallel(columns: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    return columns.T @ columns > policy.PARALLEL * np.outer(lengths, lengths)
