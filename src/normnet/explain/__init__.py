"""Shapley values and interactions of a fitted model. It needs NumPy alone."""

from normnet.explain.explanation import Explanation, explain
from normnet.explain.interactions import Interaction, interactions

__all__ = ["Explanation", "Interaction", "explain", "interactions"]
