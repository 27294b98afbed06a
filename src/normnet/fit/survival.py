"""Cox's model, fitted as a Poisson model of the events whose exposure is the cumulative baseline hazard.

With the exposure that some scores imply (`RiskSets.log_exposure`), the Poisson loss has the partial
likelihood's gradient at those scores and, up to a constant, lies above it everywhere else. So the rest of
the learner needs no loss of its own: it tunes at the exposure of an additive Cox model, and the final fit
alternates between the network and the exposure.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csr_array

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.data import prepared as plain
from normnet.fit.data.design import Design
from normnet.fit.data.target import Target
from normnet.fit.selection import screening
from normnet.fit.settings import Settings
from normnet.fit.training import Training
from normnet.model import LabelledRows, Predictor
from normnet.model.families import Cox, Derivatives, Events, Squared
from normnet.model.kinds import as_counts
from normnet.model.survival import Baseline, Outcomes, RiskSets, Strata
from normnet.solver.linear import InputMatrix
from normnet.solver.minimise import TOLERANCE
from normnet.solver.polish import polish, stationarity
from normnet.solver.problem import Problem
from normnet.solver.trainer import Trainer

Model = TypeVar("Model")

_ROUNDS = 3  # of fitting the model and finding its exposure, at most
_SETTLED = 0.1  # the relative change in the scores' scale below which another round gains nothing
_MOST_STRETCH = 2.0  # of the scores in one round; where events can be separated, the best is infinite
_UNEXPOSED = 25.0  # a row that was never at risk gets so much less log exposure than the least exposed
_MOST_OUTPUT = 25.0  # that an exposure allows for, so that its exponential stays within single precision
_UNCLIPPED = 0.95  # the share of the rows whose outputs are scaled to lie within that
_PILOT_KNOTS = 8  # the first exposure needs the size of the effects, and not their detail
_STEPS = 1 << 10  # of a stratum's baseline at most, so that the model file does not grow with the rows
_SOLVED_STEPS = 1 << 14  # the same for a model that is solved exactly, whose curves others reproduce
_POLISH_STEPS = 50_000, 1000  # without hidden layers, where it runs to rounding, and with them


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalData(Data):
    """Rows whose target is the event, and whose offset is the user's plus a log exposure."""

    y: np.ndarray  # the canonical rows' outcomes
    risk_sets: RiskSets
    given: np.ndarray  # the user's offsets, or zeros
    strata: Strata | None

    def offsets_at(self, outputs: np.ndarray) -> np.ndarray:
        """The Poisson offsets (rows, 1) at which these outputs of a model have Cox's gradient."""
        exposure = self.risk_sets.log_exposure(outputs + self.given)
        least = exposure[np.isfinite(exposure)].min() - _UNEXPOSED
        return (np.maximum(exposure, least) + self.given)[:, None]

    def exposed_by(self, outputs: np.ndarray) -> Self:
        """The same rows at the exposure that these outputs imply."""
        centred = outputs - np.average(outputs, weights=self.weights)
        # Where events can be separated the outputs are huge, and clipping most would lose their order.
        centred /= max(1, np.quantile(np.abs(centred), _UNCLIPPED) / _MOST_OUTPUT)
        offsets = self.offsets_at(centred.clip(-_MOST_OUTPUT, _MOST_OUTPUT))
        scaled, fitted = (
            view._replace(target=view.target._replace(offsets=offsets.astype(view.target.values.dtype)))
            for view in (self.scaled, self.fitted)
        )
        return replace(self, scaled=scaled, fitted=fitted)

    def head(self, n: int) -> Self:
        return (
            self if n >= len(self.y) else replace(super().head(n), y=self.y[:n], given=self.given[:n]).alone()
        )

    def alone(self) -> Self:
        return replace(self, risk_sets=RiskSets(self.y, self.weights))

    def given_only(self, columns: np.ndarray) -> Self:
        """The same rows at the exposure of an additive Cox model of these columns. It may have none."""
        data = self.exposed_by(np.zeros(len(self.given)))
        if not len(columns):
            return data
        # The parameters that `best_params_` sets must not reach the exposure, or it would not replay.
        unfixed = replace(self, settings=replace(self.settings, knots=None))
        knots = min(_PILOT_KNOTS, policy.additive_knots(unfixed, columns))
        pilot = Additive.of([_PartialLikelihoodData(**_state(data))], [columns], knots)
        outputs = InputMatrix(pilot.design.rows, 1).times(pilot.fit.coefficients[:, 0])
        return data.exposed_by(outputs[:, 0].astype(np.float64))

    def stretch(self, outputs: np.ndarray) -> float:
        """The factor that takes outputs fitted at this exposure to the best point of Cox's loss on their ray.

        There Cox's loss has the slope that the Poisson loss has here, which is what the penalty balances.
        The factor never passes the minimum of Cox's loss or leads away from it: where strata absorb most of
        the outputs, that loss is so flat that a small error in the slope would go a long way.
        """
        outputs = outputs - np.average(outputs, weights=self.weights)
        events = self.weights * self.y[:, 1]

        def slope(scores: np.ndarray) -> float:
            expected = self.weights * np.exp(scores - scores.max())
            return float(expected @ outputs / expected.sum() - events @ outputs / events.sum())

        def gap(factor: float, wanted: float) -> float:
            return slope(factor * outputs + self.offsets_at(factor * outputs)[:, 0]) - wanted

        assert self.fitted.target.offsets is not None
        if np.ptp(outputs) < 1e-6:
            return 1.0
        now = gap(1, 0)
        balanced = float(np.clip(slope(outputs + self.fitted.target.offsets[:, 0]), min(now, 0), max(now, 0)))
        if balanced == now:
            return 1.0
        limit = _MOST_STRETCH if now < 0 else 1 / _MOST_STRETCH
        if gap(limit, balanced) * now >= 0:
            return limit
        return float(brentq(gap, 1, limit, (balanced,), xtol=1e-4))

    def baseline(self, outputs: np.ndarray, risk_sets: RiskSets, steps: int = _STEPS) -> Baseline:
        """The baseline that goes with these outputs of a model."""
        return replace(risk_sets.baseline(outputs + self.given).thinned(steps), strata=self.strata)


@dataclass(frozen=True, eq=False, kw_only=True)
class _FollowingExposure(Events):
    """The partial likelihood's own gradient and Hessian, for scores of all the rows of `data`.

    At a fixed exposure, the baseline would keep the effect of a column that follows the strata or the time.
    """

    data: SurvivalData
    latest: dict[str, np.ndarray] = field(default_factory=dict)  # where the derivatives were last taken

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        outputs = self.latest["outputs"] = (scores - self.data.scaled.target.offsets)[:, 0]
        return super().derivatives(y, (outputs[:, None] + self.data.offsets_at(outputs)).astype(scores.dtype))

    def hessian_times(self, y: np.ndarray, derivatives: Derivatives, move: np.ndarray) -> np.ndarray:
        bent = self.data.risk_sets.hessian_times(self.latest["outputs"] + self.data.given, move)
        return (bent / self.data.weights[:, None]).astype(move.dtype)


class _PartialLikelihoodData(SurvivalData):
    """The rows for an additive model of the partial likelihood itself, fitted as one fold."""

    def problem(self, design: Design, scaled: bool = False) -> Problem:
        problem = replace(super().problem(design, scaled), family=_FollowingExposure(data=self))
        if self.strata is None:
            return problem
        # Only an input's spread within the strata is evidence, and a stratum's mean changes no likelihood.
        dense, stratum = problem.rows.dense, Outcomes.of(self.y).stratum
        shares = self.weights / np.bincount(stratum, self.weights)[stratum]
        means = csr_array((shares, (stratum, np.arange(len(shares))))) @ dense
        return replace(problem, rows=problem.rows._replace(dense=dense - means.astype(dense.dtype)[stratum]))


def _state(data: Data) -> dict[str, Any]:
    return {x.name: getattr(data, x.name) for x in fields(data)}


def prepare(task: LabelledRows, settings: Settings) -> SurvivalData:
    """Make a table ready for Cox's model. All the columns of the task's y identify copies."""
    data = plain.prepare(task, replace(settings, family=Squared()))
    rows, y = data.rows, task.y[data.rows.source]
    counts = np.bincount(
        rows.slot, as_counts(task.row_weights)[rows.row] * rows.share / task.row_weights[rows.row]
    )
    scaled, fitted = (
        view._replace(target=Target(np.array(y[:, 1:2], view.target.values.dtype, order="C"), Events(), {}))
        for view in (data.scaled, data.fitted)
    )
    state = _state(data)
    output = {**data.output, "flat": True, "family": Cox()}
    state.update(settings=settings, scaled=scaled, fitted=fitted, output=output)
    given = np.zeros(len(y)) if task.offset is None else task.offset[rows.source, 0]
    risk_sets = RiskSets(y, data.weights, np.maximum(counts, 1))
    ready = SurvivalData(**state, y=y, risk_sets=risk_sets, given=given, strata=task.strata)
    return ready.given_only(ready.usable)


def settled(
    data: SurvivalData, fit: Callable[[Data], tuple[Model, np.ndarray]]
) -> tuple[SurvivalData, Model]:
    """Fit until the exposure has settled. `fit` returns a model and its outputs (rows, 1) for the rows."""
    for rounds_left in reversed(range(_ROUNDS)):
        model, outputs = fit(data)
        stretch = data.stretch(outputs[:, 0].astype(np.float64))
        if abs(stretch - 1) < _SETTLED or not rounds_left:
            break
        data = data.exposed_by(stretch * outputs[:, 0].astype(np.float64))
    return data, model


def with_spreads(linear: Training) -> Training:
    """With each coefficient's steps scaled by its input's spread, since no mean moves Cox's loss."""
    rows, trainer = linear.design.rows, linear.trainer
    X = rows.matrix(screening.rows_of(trainer.problem))
    spread = np.sqrt((X * X).mean(axis=0)) if rows.is_sparse else X.std(axis=0)
    trainer.blocks(trainer.state.rate_scale)[0][1:, 0] = 1 / np.where(spread > 0, spread, 1)
    return linear


class _CoxTrainer(Trainer):
    """A trainer whose `evaluate` gives the partial likelihood itself, and its gradient."""

    data: SurvivalData
    shift = 0.0  # added to the loss, whose own size depends on the unit of the weights

    def evaluate(self, gradient: bool = False, cap: int | None = None) -> tuple[float, float]:
        offsets = self.problem.offsets
        assert offsets is not None
        offsets[:] = 0
        outputs = self.scores(np.arange(len(offsets)))[:, 0]
        offsets[:] = self.data.offsets_at(outputs)
        return self.data.risk_sets.loss(outputs + self.data.given) + self.shift, super().evaluate(gradient)[1]


def solved(data: SurvivalData, fit: Training, alpha: float) -> tuple[Training, float]:
    """Descend on the partial likelihood from a nearby network, and measure the distance from stationary."""
    problem, start = fit.trainer.problem, fit.trainer.network
    problem = replace(problem, offsets=np.zeros_like(problem.targets))
    trainer = _CoxTrainer(problem, fit.trainer.shape, start, data.settings.rng("polish"))
    trainer.data, size = data, float(np.average(data.y[:, 1], weights=data.weights))
    trainer.shift = size - trainer.evaluate()[0]
    trainer.set_penalty(alpha)
    trainer.state.rate_scale[:] = fit.trainer.state.rate_scale
    trainer.blocks(trainer.state.rate_scale)[-1][0] = 0  # the partial likelihood has no intercept
    polish(trainer, _POLISH_STEPS[len(start.layers) > 1])
    distance = stationarity(trainer, size, TOLERANCE / 10)
    fit.trainer.state.theta[:] = trainer.state.theta
    return fit, distance


def finished(data: SurvivalData, predictor: Predictor) -> Predictor:
    """With a mean of 0 on the training rows and with its baseline, and stretched unless it is exact."""
    outputs, exact = data.outputs(predictor)[:, 0], data.settings.exact
    mean, stretch = np.average(outputs, weights=data.weights), 1.0 if exact else data.stretch(outputs)
    weights, biases = predictor.network.weights, predictor.network.biases
    weights[-1] = stretch * weights[-1]
    biases[-1] = stretch * (biases[-1] - mean) if len(predictor.features) else np.zeros(1)
    baseline = data.baseline(stretch * (outputs - mean), data.risk_sets, _SOLVED_STEPS if exact else _STEPS)
    return replace(predictor, network=predictor.network.with_parameters(weights, biases), baseline=baseline)
