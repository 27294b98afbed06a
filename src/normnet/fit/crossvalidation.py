"""The default learner: validate a few unlike members on folds, and stack them into a plan."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from normnet.fit import policy
from normnet.fit.candidates import Search, Stack
from normnet.fit.data import Data
from normnet.fit.folds import make_folds
from normnet.fit.parts import as_term, weighted_sum
from normnet.fit.plan import Plan, Validated
from normnet.fit.supports import ALL, SELECTED, WITH_RUNNERS_UP, find_supports, offered
from normnet.fit.validation import Point, Validation


def cross_validate(data: Data, report: Callable[[str, float], None]) -> Plan:
    """The plan for alpha="cv", or for a given alpha with other choices left open."""
    settings, columns, smooth = data.settings, offered(data), policy.smooth_member(data)
    selects = settings.selects and settings.columns is None
    has_choice = selects or settings.alpha == "cv" or policy.further_members(data, columns, False)
    folds = make_folds(data) if has_choice and len(columns) else []
    if not folds:
        alphas = policy.alpha_grid(data, smooth, 1.0)
        return Plan(find_supports(data, {ALL})[ALL], (smooth,), float(alphas[len(alphas) // 2]))
    report("choosing columns", 0.05)
    search = Search(data, Validation(folds), {SELECTED, WITH_RUNNERS_UP, ALL} if selects else {ALL})
    report("validating the members", 0.2)
    search.validate([(smooth, support) for support in search.supports])
    search.drop_needless_networks()
    first = search.smallest_good_stack()
    weights = np.bincount([x.support for x in first.candidates], first.weights)
    focus = int(weights.argmax()) if weights.any() else search.supports[-1]
    chosen = search.columns[0][focus]
    few_matter = bool(weights.any()) and focus != ALL and len(chosen) <= len(columns) / 2
    members = policy.further_members(data, chosen, few_matter)
    if members and focus != ALL and len(chosen) >= policy.CLOSE_CALL * len(search.columns[0][ALL]):
        focus = search.better_support(members.pop(0), focus)
        members = [x for x in members if focus != ALL or not x.sparse]
    search.validate([(member, focus) for member in members])
    # A support that has lost must not come back merely because it adds one more network to the average.
    search.supports = [x for x in search.supports if x <= max(first.support, focus)]
    return _plan(search, search.smallest_good_stack())


def _plan(search: Search, found: Stack) -> Plan:
    """The stack's members as they will be fitted to all rows, led by the path's network."""
    pairs = [(x, float(weight)) for x, weight in zip(found.candidates, found.weights, strict=True)]
    lead = max(
        (pair for pair in pairs if pair[0].member.kind == "network"), key=lambda x: (x[1], -x[0].score)
    )
    chosen = [lead, *(pair for pair in pairs if pair[1] and pair is not lead)]
    columns = _final_columns(search, {x.support for x, _ in chosen})
    union, total = np.unique(np.concatenate(list(columns.values()))), max(found.weights.sum(), 1e-9)
    members, alphas = [], []
    for x, weight in chosen:
        own = None if len(columns[x.support]) == len(union) else tuple(columns[x.support].tolist())
        member = replace(x.member, weight=weight, columns=own)
        if member.kind != "additive":
            member, alpha = policy.for_all_rows(search.data, member, x.alpha, search.noise, weight / total)
            alphas.append(alpha)
            member = replace(member, alpha_ratio=alpha / alphas[0] if alphas[0] else 1.0)
        members.append(member)
    error = search.validation.error(_points(search, found))
    with_additive = [(x.support, weight) for x, weight in chosen if x.member.kind != "network"]
    shares = {support: sum(weight for own, weight in with_additive if own == support) for support in columns}
    additive = search.additives[max(shares, key=shares.__getitem__)]
    validated = Validated(search.validation, error, lead[0].points, lead[0].best, additive)
    return Plan(union, tuple(members), alphas[0], validated)


def _final_columns(search: Search, supports: set[int]) -> dict[int, np.ndarray]:
    """Each support as it is found on all rows. It gains what most folds chose, which chance can lose."""
    columns = find_supports(search.data, supports, policy.selection_effort(search.data))
    if len(search.columns) == 1 or search.data.settings.max_features is not None:
        return columns
    for support, own in columns.items():
        votes = np.bincount(np.concatenate([found[support] for found in search.columns]))
        columns[support] = np.union1d(own, np.flatnonzero(votes > policy.MAJORITY * len(search.columns)))
    return columns


def _points(search: Search, found: Stack) -> list[Point]:
    """The stack on each fold. Its model is built only if a scorer will need it."""
    folds, points = search.validation.folds, []
    ends = np.cumsum([len(fold.held_out) for fold in folds[:-1]])
    for k, scores in enumerate(np.split(found.scores, ends)):
        center, terms = folds[k].train.intercept, []
        for x, weight in zip(found.candidates, found.weights, strict=True):
            if weight and search.data.settings.scorer is not None:
                if x.member.kind != "network":
                    terms.append((search.additives[x.support].part(k), weight))
                if x.member.kind != "additive":
                    terms.append((as_term(x.points[x.best][k].part(), x.member, center), weight))
        points.append(Point(scores, partial(weighted_sum, terms, center)))
    return points
