"""The additive model: a line and a curve for each number, and an effect for each level."""

from normnet.fit.additive.model import Additive

__all__ = ["Additive"]
