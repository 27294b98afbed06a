"""Refine a solution by full-batch proximal gradient steps, and measure its distance from stationarity."""

import numpy as np
from scipy.optimize import nnls

from normnet.solver.kernel import LINEARISE, SHRINK
from normnet.solver.trainer import Trainer

KINK_RADIUS = 1e-3  # gradients this near count as subgradients, in units where the data has size 1
_PROBE = 1e-7  # a step short enough to cross no zero


def _proximal_step(trainer: Trainer, start: np.ndarray, gradient: np.ndarray, length: float) -> np.ndarray:
    """Return the point after one proximal gradient step of this length from `start`."""
    state = trainer.state
    state.theta[:], state.mean[:], state.step[:] = start, gradient, length * state.rate_scale**2
    trainer.apply(SHRINK)
    return state.theta.copy()


def _gradient(trainer: Trainer, point: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the loss at `point`, and the gradient of all that the proximal step does not handle."""
    trainer.state.theta[:] = point
    loss, linear = trainer.evaluate(gradient=True)[0], trainer.terms.linear
    return loss, trainer.state.grad + (linear if len(linear) else 0.0)


def polish(trainer: Trainer, steps: int) -> None:
    """Take accelerated proximal gradient steps, until none lowers the objective or `steps` are taken."""
    state = trainer.state
    metric = np.divide(
        1, state.rate_scale**2, out=np.zeros_like(state.rate_scale), where=state.rate_scale > 0
    )
    point = extrapolated = state.theta.copy()
    objective = sum(trainer.evaluate())
    length = longest = 1 / max(objective, 1e-300)
    successes = 0
    for _ in range(steps):
        loss, gradient = _gradient(trainer, extrapolated)
        trial = _proximal_step(trainer, extrapolated, gradient, length)
        move, gradient = trial - extrapolated, state.grad  # the step's length is tested on the loss alone
        new_loss, penalty = trainer.evaluate()
        if not new_loss <= loss + gradient @ move + move @ (metric * move) / (2 * length) + 1e-15 * objective:
            length /= 2
        elif new_loss + penalty < objective:
            successes += 1
            extrapolated = trial + (successes - 1) / (successes + 2) * (trial - point)
            point, objective, length = trial, new_loss + penalty, length * 1.02
        else:
            extrapolated, length, successes = point, length if successes else length / 4, 0
        if length < 1e-12 * longest:
            break
    state.theta[:] = point
    state.mean[:] = 0


def stationarity(trainer: Trainer, size: float, enough: float, rounds: int = 150) -> float:
    """Return the length of the shortest subgradient found, divided by the objective's scale `size`.

    At the kink of a ReLU or of the pinball loss no single gradient is small, so gradients from within
    KINK_RADIUS are mixed (Goldstein's subdifferential). Each round adds the one from where the current mix
    points. The result is an upper bound on the true distance, and the search ends once it is `enough`.
    """
    state = trainer.state
    point, scale = state.theta.copy(), state.rate_scale
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    mixed = _gradient(trainer, point)[1]

    def subgradient(gradient: np.ndarray) -> np.ndarray:
        state.theta[:] = point
        trainer.apply(LINEARISE)
        return (point - _proximal_step(trainer, point, gradient, _PROBE / size)) * inverse / _PROBE

    shortest = subgradient(mixed)
    gradients, subgradients, gram = (
        [mixed],
        [shortest],
        np.full((rounds + 1, rounds + 1), shortest @ shortest),
    )
    is_smooth = trainer.problem.family.is_smooth and (
        not trainer.shape.hidden or (trainer.shape.activation == "tanh" and not len(trainer.terms.linear))
    )
    for k in range(1, 0 if is_smooth else rounds + 1):
        length = np.linalg.norm(shortest)
        if length <= enough:
            break
        gradients.append(_gradient(trainer, point - KINK_RADIUS * scale * shortest / length)[1])
        subgradients.append(shortest + (gradients[-1] - mixed) * scale / size)
        gram[k, : k + 1] = gram[: k + 1, k] = np.dot(subgradients, subgradients[-1])
        mixed = _nearest_mix(gram[: k + 1, : k + 1]) @ gradients
        shortest = subgradient(mixed)
    state.theta[:] = point
    state.mean[:] = 0
    return float(np.linalg.norm(shortest))


def _nearest_mix(gram: np.ndarray) -> np.ndarray:
    """Return the convex weights of the shortest combination of vectors with these inner products."""
    lifted = gram / gram.diagonal().max() + 1 + 1e-12 * np.eye(len(gram))
    root = np.linalg.cholesky(lifted)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))), maxiter=50 * len(gram))[0]
    return weights / weights.sum()
