"""alpha="theory": the papers' estimators at their own tuning parameters."""

from dataclasses import replace

import numpy as np

from normnet import bounds
from normnet.fit import policy
from normnet.fit.data import Data, View
from normnet.fit.data.target import Target
from normnet.fit.members import NetworkMember
from normnet.fit.plan import Plan
from normnet.fit.selection.supports import offered
from normnet.model.families import Capped, Squared


def in_theorems_units(data: Data) -> Data:
    """For a residual network, x and y in [0, 1] and the paper's loss. A plain one needs no change."""
    if data.settings.architecture == "plain":
        return data
    design, y = data.fitted.encoding.design(np.arange(len(data.columns))), data.fitted.target.values
    if data.fitted.target.offsets is not None:
        y = y - data.fitted.target.offsets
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
    family = Capped(bounds.least_cap(data.n, sigma)) if sigma else Squared()
    output = {"y_center": y_low, "y_scale": y_span, "y_low": y_low, "y_high": y_low + y_span}
    rows = design.rows.of((X - low) / span, np.float64)
    encoding = replace(data.fitted.encoding, stored=features, rows=rows, n_levels=(), _lookups={})
    return replace(data, fitted=View(encoding, Target((y - y_low) / y_span, family, output)))


def _unit_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and length of each column's range; a column within [0, 1] is left as it is."""
    low, high = values.min(axis=0), values.max(axis=0)
    inside = (low >= 0) & (high <= 1)
    return np.where(inside, 0.0, low), np.where(inside | (high == low), 1.0, high - low)


def by_theory(data: Data) -> Plan:
    """The plan at the strength that the papers' theorems ask for."""
    settings, columns = data.settings, offered(data)
    member = NetworkMember(policy.hidden_for(settings, (32,)))
    problem, n = data.problem(data.fitted.encoding.design(columns)), len(data.rows.row)
    if settings.architecture == "residual":
        r = bounds.penalty_strength(
            n=n, d=problem.rows.n_inputs + 1, cap=getattr(problem.family, "width", 1.0)
        )
        return Plan.of_network(columns, replace(member, alpha=r / 2))
    X = problem.rows.matrix() * np.sqrt(data.weights * (n / data.weights.sum()))[:, None]
    r = bounds.effective_noise_bound(
        X.tocsr() if problem.rows.is_sparse else X,
        settings.noise_level or 0.0,
        depth=len(member.hidden),
        outputs=problem.targets.shape[1],
        penalty="node" if settings.shape(member.hidden).penalty.grouped[-1] else "connection",
        delta=settings.false_alarm,
        bias=True,
        intercept=True,
    )
    return Plan.of_network(columns, replace(member, alpha=r / (2 * n)))
