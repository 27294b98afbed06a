"""Learn the column operations, choose the columns, the network and alpha, and fit the path."""

from normnet.tuning.data import Task
from normnet.tuning.noise import effective_noise, r_max
from normnet.tuning.tune import tune

__all__ = ["Task", "effective_noise", "r_max", "tune"]
