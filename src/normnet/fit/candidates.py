"""Which members are tried on a set of columns."""

from dataclasses import replace

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.members import AdditiveMember, KernelMember, Member, NetworkMember, TreesMember
from normnet.fit.selection.supports import offered


def first_members(data: Data, columns: np.ndarray) -> list[Member]:
    """The members by which sets of columns are compared."""
    if _is_additive(data):
        return [AdditiveMember()]
    network = networks(data, columns)[0]
    return [AdditiveMember(), network] if data.settings.teaches else [network]


def further_members(data: Data, columns: np.ndarray) -> list[Member]:
    """The members that only the best set of columns gets."""
    if _is_additive(data):
        return []
    first, *others = networks(data, columns)
    members: list[Member] = [*others]
    if data.settings.teaches:
        members += [replace(first, boosted=True), TreesMember(first.knots)]
        members += [KernelMember(first.knots)] if policy.kernel_centres(data) > 1 else []
    return members


def broad_members(data: Data, columns: np.ndarray) -> list[Member]:
    """The members that all columns get even where fewer suit a network better, since weak ones help trees."""
    return [x for x in further_members(data, columns) if isinstance(x, TreesMember)]


def networks(data: Data, columns: np.ndarray) -> list[NetworkMember]:
    """One with knots, one without, and a sparse one if few columns matter."""
    settings, straight = data.settings, data.settings.knots or 0
    knots = policy.network_knots(data, columns)
    curved = NetworkMember(
        policy.widths(data, settings.teaches),
        knots,
        policy.steps(data),
        sparse=settings.training.get("sparse", False),
    )
    found = [curved, replace(curved, knots=straight)]
    tunes = settings.alpha == "cv" and settings.alphas is None and not settings.exact
    if tunes and len(columns) <= policy.FEW_COLUMNS * len(offered(data)):
        found.append(replace(NetworkMember.for_few_columns(data, len(columns)), knots=straight))
    if not settings.teaches:  # a linear model stands in for the additive member
        if settings.hidden is None and not policy.hidden_for(settings, ()):
            found.append(replace(curved, hidden=(), knots=straight, steps=policy.steps(data, 0.5)))
        found = [replace(x, hidden=policy.hidden_for(settings, x.hidden)) for x in found]
        # A chain through every layer, with its intercept, is the least that a network needs.
        found = [x for x in found if len(x.hidden) + 2 <= (settings.max_weights or np.inf)] or found
    return list(dict.fromkeys(found))


def _is_additive(data: Data) -> bool:
    return data.settings.has_additive_part and data.settings.hidden == ()
