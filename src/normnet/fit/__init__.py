"""Learn the column operations, choose the columns, the network and alpha, and fit the path."""

from normnet.fit.data.words import WordColumns
from normnet.fit.learner import tune
from normnet.fit.noise import effective_noise, r_max

__all__ = ["WordColumns", "effective_noise", "r_max", "tune"]
