"""The penalties. Linearised at the current weights, each is a weighted l1 or group norm."""

from normnet.solver.penalties.penalty import NAMES, Penalty, Terms
from normnet.solver.penalties.proximal import add_ridge, linearise, shrink

__all__ = ["NAMES", "Penalty", "Terms", "add_ridge", "linearise", "shrink"]
