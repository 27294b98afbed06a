"""Minimise a loss plus a penalty."""

from normnet.solver.papers import Solution, solve

__all__ = ["Solution", "solve"]
