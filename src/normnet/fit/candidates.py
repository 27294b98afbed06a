"""Which members are tried on a set of columns."""

from dataclasses import replace

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.members import AdditiveMember, KernelMember, Member, NetworkMember, TreesMember
from normnet.fit.supports import offered


def first_members(data: Data, columns: np.ndarray) -> list[Member]:
    """The members by which sets of columns are compared."""
    if _is_additive(data):
        return [AdditiveMember()]
    return [AdditiveMember()] * data.settings.teaches + networks(data, columns)[:1]


def further_members(data: Data, columns: np.ndarray) -> list[Member]:
    """The members that only the best set of columns gets."""
    if _is_additive(data):
        return []
    first, *others = networks(data, columns)
    if not data.settings.teaches:
        return [*others]
    return [*others, replace(first, boosted=True), TreesMember(first.knots)] + [KernelMember(first.knots)] * (
        policy.kernel_centres(data) > 1
    )


def broad_members(data: Data, columns: np.ndarray) -> list[Member]:
    """The members that all columns get even where fewer suit a network better, since weak ones help trees."""
    return [x for x in further_members(data, columns) if isinstance(x, TreesMember)]


def networks(data: Data, columns: np.ndarray) -> list[NetworkMember]:
    """One with knots, one without, and a sparse one if few columns matter. Alone, they have the user's shape."""
    settings, straight = data.settings, data.settings.knots or 0
    knots = policy.network_knots(data, columns)
    curved = NetworkMember(
        policy.widths(data), knots, policy.steps(data), sparse=settings.training.get("sparse", False)
    )
    found = [curved, replace(curved, knots=straight)]
    tunes = settings.alpha == "cv" and settings.alphas is None and not settings.exact
    if tunes and len(columns) <= policy.FEW_COLUMNS * len(offered(data)):
        found.append(replace(NetworkMember.for_few_columns(data, len(columns)), knots=straight))
    if not settings.teaches:  # a linear model stands in for the additive member
        found.append(replace(curved, hidden=(), knots=straight, steps=policy.steps(data, 0.5)))
        found = [replace(x, hidden=policy.hidden_for(settings, x.hidden)) for x in found]
        found = [
            x
            for k, x in enumerate(found)
            if x.sparse or (x.hidden, x.knots) not in [(y.hidden, y.knots) for y in found[:k]]
        ]
    return list(dict.fromkeys(found))


def _is_additive(data: Data) -> bool:
    return data.settings.has_additive_part and data.settings.hidden == ()
