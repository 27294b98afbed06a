"""alpha="theory": the papers' estimators at their own tuning parameters."""

from dataclasses import replace

import numpy as np

from normnet import bounds
from normnet.fit import capacity
from normnet.fit.data import Data, View
from normnet.fit.design import Design
from normnet.fit.plan import Plan
from normnet.fit.settings import Recipe
from normnet.fit.supports import offered
from normnet.fit.target import Target
from normnet.solver.losses import Loss


def in_theorems_units(data: Data) -> Data:
    """For a residual network, x and y in [0, 1] and the paper's loss. A plain one needs no change."""
    if data.settings.architecture == "plain":
        return data
    design, y = data.fitted.design, data.fitted.target.values
    if design.rows.is_sparse or y.shape[1] > 1:
        raise ValueError("alpha='theory' with a residual network needs dense X and a single output")
    X = design.rows.matrix()
    (low, span), (y_low, y_span) = _unit_range(X), _unit_range(y)
    old = design.features
    features = replace(
        old,
        low=np.where(old.is_flag, old.low, old.center + old.scale * low),
        high=np.where(old.is_flag, old.high, old.center + old.scale * (low + span)),
        center=old.center + old.scale * low,
        scale=old.scale * span,
        fill=(old.fill - low) / span,
    )
    sigma = (data.settings.noise_level or 0.0) / y_span[0]
    loss = Loss.named("capped", bounds.least_cap(data.n, sigma)) if sigma else Loss()
    output = {"y_center": y_low, "y_scale": y_span, "y_low": y_low, "y_high": y_low + y_span}
    design = Design(features, design.rows.of((X - low) / span, np.float64), features)
    return replace(data, fitted=View(design, Target((y - y_low) / y_span, loss, output)))


def _unit_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and length of each column's range; a column within [0, 1] is left as it is."""
    low, high = values.min(axis=0), values.max(axis=0)
    inside = (low >= 0) & (high <= 1)
    return np.where(inside, 0.0, low), np.where(inside | (high == low), 1.0, high - low)


def by_theory(data: Data) -> Plan:
    settings, columns = data.settings, offered(data)
    recipe = capacity.allowed(data, Recipe((32,)))
    problem, n = data.problem(data.design(columns)), data.weights.sum()
    if settings.architecture == "residual":
        r = bounds.penalty_strength(n=n, d=problem.rows.n_inputs + 1, cap=problem.loss.width or 1.0)
        return Plan(columns, recipe, r / 2)
    X = problem.rows.matrix() * np.sqrt(data.weights)[:, None]
    r = bounds.effective_noise_bound(
        X.tocsr() if problem.rows.is_sparse else X,
        settings.noise_level or 0.0,
        depth=len(recipe.hidden),
        outputs=problem.targets.shape[1],
        penalty="node" if settings.shape(recipe.hidden).penalty.grouped[-1] else "connection",
        delta=settings.false_alarm,
        bias=True,
        intercept=True,
    )
    return Plan(columns, recipe, r / (2 * n))
