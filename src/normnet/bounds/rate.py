"""A result that is not a bound."""

from dataclasses import dataclass
from typing import final


@final
@dataclass(frozen=True)
class Rate:
    """How a quantity grows, where the constant in front is unknown or the proof does not hold.

    It is not a number on purpose: `float`, comparisons and arithmetic raise TypeError. `order` is the formula
    with any unknown constant set to 1, for plots and for comparing one setting with another.
    """

    order: float
    formula: str
    caveat: str = "its constant is unknown"

    def __str__(self) -> str:
        return f"of the order of {self.formula} = {self.order:.4g} (not a bound: {self.caveat})"
