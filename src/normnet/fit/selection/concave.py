"""Selection by a concave penalty at the noise level: for a few columns that matter, found exactly."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.data.design import Design
from normnet.fit.selection import screening
from normnet.solver.problem import Problem, make_shape
from normnet.solver.trainer import Trainer

# The concave term's strength rises through these shares of its threshold: a steeper rise drops columns
# before their interactions are learnt. From _TRUSTED on, the threshold follows the residuals.
_RAMP = (0.03, 0.06, 0.09, 0.13, 0.18, 0.25, 0.35, 0.5, 0.7, 1.0, 1.0)
_SHORT_RAMP, _TRUSTED = (0.06, 0.13, 0.25, 0.5, 1.0, 1.0), 0.25
_EPSILON = 0.1  # the path mass at which a column's price has halved, in standard deviations of y
CONVEX_SHARE = 0.1  # the plain path penalty's strength beside the concave term's
# The least noise assumed, as a share of the constant model's residuals. Labels can be memorised with
# few weights, so small residuals say little about their noise.
_NOISE_FLOOR, _LABEL_FLOOR = 0.02, 0.7
_MOST_ROWS = 30_000  # that a threshold is computed for: minibatch noise hides anything finer
_MOST_INPUTS = 500  # more are screened first, and return if the residuals ask for them
_FEW = 16  # columns, that can all be given knots when they are fitted again
_STEPS = 120


def one_layer(data: Data, design: Design, width: int, rng: np.random.Generator) -> Trainer:
    """A fresh network to select columns with. It is linear at width 0, or if the user's model is."""
    problem, settings = data.problem(design, scaled=True), data.settings
    linear = width == 0 or (settings.hidden == () and settings.architecture == "plain")
    shape = make_shape(() if linear else (width,), "path", "plain", "relu", 1)
    return Trainer(problem, shape, shape.draw(problem, rng), rng)


def smooth_design(data: Data, columns: np.ndarray, curved: Any = (), knots: int = 0) -> Design:
    """Standardised inputs for selecting: a few ramps for each skewed column, and `knots` for the `curved`."""
    encoding, counts = data.scaled.encoding, np.zeros(len(data.columns), np.int64)
    skewed = columns[encoding.scaling.skewed[columns]]
    counts[skewed] = policy.skewed_knots(data, skewed)
    counts[np.asarray(curved, np.int64)] = knots
    return encoding.design(columns, counts, policy.NETWORK_LEVELS)


def universal_threshold(data: Data, rows: float | None = None) -> float:
    """sqrt(2 log(2d) / rows): about the largest correlation of any input with noise."""
    rows = min(rows or min(data.n_effective, data.n_independent), _MOST_ROWS)
    return float(
        np.sqrt(
            2
            * np.log(2 * max(len(data.scaled.encoding.rows.picked) + sum(data.scaled.encoding.n_levels), 1))
            / rows
        )
    )


class Selected(NamedTuple):
    columns: np.ndarray
    with_runners_up: (
        np.ndarray
    )  # those that nearly stayed too, which may be noisy copies that help to predict
    strength: float  # the concave term's, at the end


def concave_selection(data: Data, threshold: float, effort: float = 1.0) -> Selected:
    """`threshold` is the concave term's strength if the noise had size 1. `effort` scales the steps."""
    rng, columns = data.settings.rng("selection"), data.usable
    everything = smooth_design(data, columns)
    whole, source = data.problem(everything, scaled=True), everything.features.source
    residuals = whole.residuals()
    marginal, spread = _evidence(whole, residuals), _size(residuals)
    screened = _screened(data, everything, marginal)
    columns, residuals, strength = _ramp(data, screened, _RAMP, threshold, spread, rng, effort)

    def suspects(scores: np.ndarray, count: int) -> np.ndarray:
        """Columns left out whose evidence would be rare in noise."""
        scores = scores * ~np.isin(source, columns)
        top = np.argsort(-scores)[:count]
        return source[top[scores[top] > np.sqrt(2 * np.log(40 * len(source)) * data.n / data.n_independent)]]

    # A column that was screened out, is dwarfed by others or needs knots still shows in the residuals.
    # Fitting it, with little selection as yet, may bring out more.
    first, design = columns, None
    for _ in range(3):
        missed = suspects(_evidence(whole, residuals), max(10, len(columns) // 2))
        if not len(missed) or (design is not None and len(columns) > 2 * _FEW):
            break
        columns = np.union1d(columns, missed)
        curved = columns if len(columns) <= _FEW else missed[:8]
        design = smooth_design(data, columns, curved, 8)
        residuals = _ramp(data, design, (0.06, 0.1, 0.1), threshold, _size(residuals), rng, effort)[1]
    tried = np.setdiff1d(columns, first)
    if design is not None:
        columns, residuals, strength = _ramp(
            data, design, _SHORT_RAMP, threshold, _size(residuals), rng, effort
        )
    if not data.classifies and _size(residuals) < _NOISE_FLOOR * spread:
        # Finer effects are beyond the ramp, but not beyond the evidence.
        faint = suspects(_evidence(whole, residuals), len(tried))
        columns = np.union1d(columns, np.intersect1d(tried, faint))
        strength = threshold * _size(residuals)
    with_runners_up = np.concatenate([columns, tried, suspects(marginal, max(10, len(columns)))])
    return Selected(data.with_groups(columns), data.with_groups(with_runners_up), strength)


def _screened(data: Data, design: Design, evidence: np.ndarray) -> Design:
    """The columns of the inputs with the most evidence, and the forced ones."""
    source = design.features.source
    forced = np.where(data.settings.factor[source] == 0, np.inf, 0)
    strongest = source[np.argsort(-evidence - forced)[:_MOST_INPUTS]]
    return design.take(np.flatnonzero(np.isin(source, strongest)))


def _evidence(problem: Problem, residuals: np.ndarray) -> np.ndarray:
    rows = screening.rows_of(problem)
    return screening.evidence(problem.rows.matrix(rows), residuals[None, : len(rows)])[0]


def _ramp(
    data: Data,
    design: Design,
    shares: Sequence[float],
    threshold: float,
    noise: float,
    rng: np.random.Generator,
    effort: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The columns that survive, the residuals, and the last strength. `noise` is a first guess."""
    source = design.features.source
    trainer = one_layer(data, design, 16 * int(np.clip(3 * len(source) // 16, 2, 4)), rng)
    batch = int(np.clip(data.n // 32, 128, 512))
    spread = _size(trainer.problem.residuals())
    # A log odds moves by about 1 / spread where a standardised target would move by 1.
    epsilon = _EPSILON / spread if data.classifies else _EPSILON
    floor = (_LABEL_FLOOR if data.classifies else _NOISE_FLOOR) * spread
    ceiling = 1.3 * noise  # else shrinkage raises the residuals, which raise the shrinkage
    for share in shares:
        strength, last = share * threshold * max(noise, floor), share == shares[-1]
        trainer.set_penalty(CONVEX_SHARE * strength, strength, epsilon)
        # The last stages get their full steps, or columns that only minibatch noise keeps alive would stay.
        own = 1.0 if last else effort
        trainer.train(round(own * _STEPS), 0.02, batch, hold=0.5 if last else 1.0)
        if share > _RAMP[1]:
            steps, rate = (16, 0.006) if last else (8, 0.01)
            trainer.train(steps, rate, None, hold=1.0, cap=round(16 * own) * batch)
        trainer.compact()
        if share >= _TRUSTED:
            noise = min(_size(trainer.residuals()), ceiling)
    return np.unique(source[trainer.inputs]), trainer.residuals(), strength


def _size(residuals: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(residuals))))
