"""The search for the code word with the best Occam bound.

The bound holds for all words at once, so searching among them does not weaken it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import frexp, ldexp
from typing import Any, NamedTuple

import numpy as np

from normnet.certify.certificate import Certificate
from normnet.certify.loss import BoundedLoss, losses_of
from normnet.certify.occam.blueprint import Blueprint, Schema, coded_cap
from normnet.certify.occam.code import CODE_VERSION, code_length, decode, encode
from normnet.certify.occam.curvature import Objective
from normnet.certify.occam.draft import Draft
from normnet.certify.occam.prune import pruned_drafts
from normnet.certify.occam.rounding import Rounding
from normnet.certify.request import Request
from normnet.certify.training import TrainingRows
from normnet.model import Column, Features, Predictor, dense
from normnet.model.table import UNSEEN
from normnet.network import PlainNetwork

_SEARCH_ROWS = 4000  # the search estimates each loss on this many; the bound then uses all rows
_MOST_REFITTED = 350  # weights; a refit's cost grows with their square
_MOST_INPUTS = 1000
_SPREAD_ROWS = 200  # enough to rank a wider model's inputs
_PATH_POINTS = 6
_FINALISTS = 3


class Trial(NamedTuple):
    """A draft rounded at one choice of grids, with the bound that it would get."""

    bound: float  # estimated on the rows searched
    blueprint: Blueprint
    rounding: Rounding
    exponents: np.ndarray


def certify_by_occam(request: Request, alternatives: Sequence[Predictor]) -> Certificate:
    """Return the best certificate found for a stand-in, starting from the predictor and `alternatives`."""
    sample, predictors = request.sample, _readable(request, alternatives)
    schema = _schema(predictors)
    loss = request.loss
    if loss.kind != "error":
        # Clipping to a range never enlarges an error, so the capped loss is above that loss too.
        loss = BoundedLoss("capped", coded_cap(loss.scale))
    outcomes = []
    for blueprint in _Search(request, loss, schema).finalists(predictors):
        code = encode(blueprint, schema)
        decoded = decode(code, schema, CODE_VERSION)  # the bound is about this, whatever the search believed
        observed = sample.mean(loss(request.respond(decoded), sample.y))
        outcomes.append((request.occam_bound(observed, len(code)), code, decoded))
    bound, code, decoded = min(outcomes, key=lambda outcome: outcome[0])
    # The search may start from a stand-in, whose rows are then no hold-out for the new one either.
    seen = (*request.predictor.refitted_on, TrainingRows.of_sample(decoded, sample))
    columns = tuple(x if x.word else _with_known_levels(x, schema) for x in decoded.columns)
    model = replace(request.loss.confine(decoded), columns=columns, refitted_on=seen)
    change = (
        f"a compressed stand-in (weights: {model.network.n_weights:,}; columns: {len(model.columns):,}), "
        "not the fitted model, whose predictions differ"
    )
    assumptions = [_nothing_upstream(schema), *request.repeats()]
    details = {"change": change, "code": code, "code_version": CODE_VERSION, "bits": len(code)}
    fitted = sample.mean(losses_of(request.errors(request.loss.confine(request.predictor))))
    errors = request.errors(model)
    return request.certificate("occam", bound, model, errors, assumptions, fitted_empirical=fitted, **details)


def _schema(predictors: Sequence[Predictor]) -> Schema:
    first = predictors[0]
    formats = {x.position: x for predictor in predictors for x in predictor.table_columns}
    names = {position: x.name for position, x in formats.items()}
    return Schema(
        first.n_columns,
        names if first.by_name else None,
        first.classes,
        first.network.n_outputs,
        first.flat,
        formats,
    )


def _with_known_levels(column: Column, schema: Schema) -> Column:
    """Return a decoded column with the fitted model's other levels, so that they are not reported as unseen.

    Only levels that the column does not recognise are added. They have no weight, so no prediction changes.
    """
    assert schema.formats is not None
    known = schema.formats[column.position].levels
    codes = column.matcher.codes(list(known))
    others = tuple(level for level, code in zip(known, codes, strict=True) if code == UNSEEN)
    return replace(column, levels=column.levels + others)


def _nothing_upstream(schema: Schema) -> str:
    labels = "" if schema.classes is None else " and the class labels"
    return (
        f"The table's {schema.n_columns:,} columns{labels}, and the format of their numbers and dates, "
        "were fixed before the rows were seen: no imputing, scaling or choosing of columns upstream was "
        "fitted to these rows."
    )


def _readable(request: Request, alternatives: Sequence[Predictor]) -> list[Predictor]:
    """Return the predictor, then those alternatives whose columns are in the table."""
    table, first = request.sample.table, request.predictor
    first.read(table)
    by_name = first.by_name and table.names is not None
    names = set(table.names or ())
    return [first, *(x for x in alternatives if not by_name or names >= {c.header for c in x.columns})]


class _Search:
    """Rounds path points as they are, and prunes one of them, a smooth network and a linear model."""

    def __init__(self, request: Request, loss: BoundedLoss, schema: Schema) -> None:
        sample = request.sample
        self._request, self._schema = request, schema
        self._rows = np.sort(
            np.random.default_rng(0).permutation(np.flatnonzero(sample.masses))[:_SEARCH_ROWS]
        )
        weights = sample.masses[self._rows]
        # Scores are searched in units of a power of 2 near the cap, so that no square overflows.
        self._cap, self._log_unit = loss.scale, frexp(loss.scale)[1] * request.predictor.family.link.has_unit
        self._unit = ldexp(1, self._log_unit)
        y = sample.y[self._rows] / self._unit if self._log_unit else sample.y[self._rows]
        loss = replace(loss, scale=loss.scale / self._unit)
        self._objective = Objective(request.predictor, loss, y, weights / weights.sum(), sample.n_units)

    def finalists(self, predictors: list[Predictor]) -> list[Blueprint]:
        """Return the few blueprints whose estimated bounds are lowest."""
        trials: list[Trial] = []
        for draft in self._drafts(predictors):
            rounding = Rounding(draft, self._objective)
            first = self._try(rounding, rounding.exponents)
            trials.append(self._descend(first, [np.ones_like(rounding.exponents)]))
            trials = sorted(trials, key=lambda trial: trial.bound)[:_FINALISTS]
        return [self._polish(trial).blueprint for trial in trials]

    def _drafts(self, predictors: list[Predictor]) -> Iterator[Draft]:
        objective = self._objective
        n, outputs = objective.n_units, self._schema.n_outputs
        # Each weight takes over 5 bits, so beyond n / 10 of them the bound is above 0.3 at any loss.
        most = int(np.clip(n / 10, 30, _MOST_REFITTED)) + outputs
        by_size = sorted(predictors, key=lambda x: x.network.n_weights)
        large = [x for x in by_size if most < x.network.n_weights < n / 3]
        for predictor in large[:: max(1, -(-len(large) // _PATH_POINTS))]:
            yield self._draft(predictor)
        start = next((x for x in by_size if x.network.n_weights >= most), by_size[-1])
        if start.network.hidden or start.features.is_knot.any():
            yield from pruned_drafts(self._draft(start), objective, most)
        linear = self._linear(predictors[0], by_size[-1], most // outputs)
        if predictors[0].network.hidden and linear.inputs:
            from normnet.certify.occam.smooth import smooth_network  # it loads Numba

            smooth = smooth_network(linear.design, self._scores(predictors[0]))
            yield from pruned_drafts(linear.with_network(smooth), objective, most)
        for draft in pruned_drafts(linear, objective, most):
            yield from (draft, draft.uncentered())
        if objective.task.family.link.has_unit:  # in case outliers led every fit astray
            yield draft.with_network(PlainNetwork([np.zeros((outputs, 0))], [np.median(objective.y, axis=0)]))

    def _values(self, predictor: Predictor) -> np.ndarray:
        values = predictor.read(self._request.sample.table)[self._rows]
        return dense(values)

    def _scores(self, predictor: Predictor) -> np.ndarray:
        return predictor.scores(self._values(predictor)) / self._unit

    def _narrowed(self, predictor: Predictor) -> Predictor:
        """Return the predictor with only the _MOST_INPUTS inputs that move its first layer most."""
        weights = predictor.network.weights
        if weights[0].shape[1] > _MOST_INPUTS:
            spreads = _spreads(predictor, predictor.read(self._request.sample.table)[self._rows])
            ranks = np.argsort(np.argsort(-spreads * np.abs(weights[0]).sum(axis=0)))
            weights[0] = weights[0] * (ranks < _MOST_INPUTS)
        network = predictor.network.with_parameters(weights, predictor.network.biases)
        return replace(predictor, network=network).compact()

    def _draft(self, predictor: Predictor) -> Draft:
        predictor = self._narrowed(predictor)
        return Draft.of(predictor, self._values(predictor), self._schema, self._unit)

    def _linear(self, fitted: Predictor, largest: Predictor, most: int) -> Draft:
        """Return a ridge regression on the fitted model's scores, using columns without their knots."""
        fitted = self._narrowed(fitted)
        source = self._narrowed(largest if len(largest.columns) <= most else fitted)
        features = source.features
        plain = features.take(~features.is_knot)
        only_in_pieces = np.setdiff1d(features.source[features.is_knot], plain.source[~plain.is_flag])
        features = Features.join([plain, Features.of(only_in_pieces)])
        ones = PlainNetwork([np.ones((source.network.n_outputs, len(features)))])
        linear = replace(source, features=features, network=ones, y_center=0, y_scale=1)
        draft = Draft.of(linear, self._values(linear), self._schema, 1)
        scores = self._scores(fitted)
        centered = draft.design - draft.design.mean(axis=0)
        ridge = 0.01 * len(centered) * np.eye(centered.shape[1])
        weight = np.linalg.solve(centered.T @ centered + ridge, centered.T @ scores).T
        bias = scores.mean(axis=0) - weight @ draft.design.mean(axis=0)
        return draft.with_network(PlainNetwork([weight], [bias]))

    def _try(self, rounding: Rounding, exponents: np.ndarray) -> Trial:
        objective = self._objective
        blueprint, scores = rounding(exponents.tolist())
        last = blueprint.layers[-1]
        layers = (*blueprint.layers[:-1], last._replace(exponent=last.exponent + self._log_unit))
        blueprint = blueprint._replace(
            layers=layers, has_log_link=objective.task.family.link.takes_exposure, cap=self._cap
        )
        bits = code_length(blueprint, self._schema)
        bound = self._request.occam_bound(objective.observed(scores), bits)
        return Trial(bound, blueprint, rounding, exponents)

    def _descend(self, best: Trial, directions: Sequence[np.ndarray]) -> Trial:
        """Return the best trial found by making the grids coarser, or else finer, while the bound falls."""
        for direction in directions:
            start = best
            for step in (direction, -direction):
                while (trial := self._try(best.rounding, best.exponents + step)).bound < best.bound:
                    best = trial
                if best is not start:
                    break
        return best

    def _polish(self, trial: Trial) -> Trial:
        """Return the trial with each layer's grid tuned on its own."""
        each_layer = np.eye(len(trial.exponents), dtype=int)
        return self._descend(trial, list(each_layer if len(each_layer) <= 6 else each_layer[[0, -1]]))


def _spreads(predictor: Predictor, values: Any) -> np.ndarray:
    """Return roughly each input's standard deviation on `values`, without building the levels' dummies."""
    features, spreads = predictor.features, np.empty(len(predictor.features))
    is_dummy = features.level >= 0
    spreads[~is_dummy] = features.take(~is_dummy)(
        dense(values[:: max(1, values.shape[0] // _SPREAD_ROWS)])
    ).std(axis=0)
    for j in np.unique(features.source[is_dummy]):
        inputs, codes = is_dummy & (features.source == j), np.sort(dense(values[:, [j]])[:, 0])
        levels = features.level[inputs]
        shares = (codes.searchsorted(levels, side="right") - codes.searchsorted(levels)) / len(codes)
        spreads[inputs] = np.sqrt(shares * (1 - shares)) / np.abs(features.scale[inputs])
    return spreads
