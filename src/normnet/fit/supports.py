"""The candidate sets of columns, from the fewest to all of them."""

import numpy as np

from normnet.fit.data import Data
from normnet.fit.elimination import eliminate
from normnet.fit.selection import concave_selection, universal_threshold

SELECTED, WITH_RUNNERS_UP, ALL = range(3)


def offered(data: Data) -> np.ndarray:
    """The columns to choose from."""
    given = data.settings.columns
    return data.usable if given is None else data.with_groups(given)


def within_limit(data: Data, columns: np.ndarray) -> np.ndarray:
    """These columns, or the best `max_features` of them."""
    limit = data.settings.max_features
    return columns if limit is None else eliminate(data, columns, limit)


def find_supports(data: Data, wanted: set[int], effort: float = 1.0) -> dict[int, np.ndarray]:
    """The columns of each wanted support, found from the data's own rows alone."""
    found = {ALL: offered(data)}
    if wanted - {ALL}:
        selected = concave_selection(data, universal_threshold(data), effort)
        found |= {SELECTED: selected.columns, WITH_RUNNERS_UP: selected.with_runners_up}
    return {support: within_limit(data, found[support]) for support in sorted(wanted)}
