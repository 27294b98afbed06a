"""The type of a result that is known only up to a constant."""

from dataclasses import dataclass
from typing import final


@final
@dataclass(frozen=True)
class Rate:
    """How a quantity grows, where the constant in front is unknown or the proof does not hold.

    So that it cannot be mistaken for a bound, `float`, comparisons and arithmetic raise `TypeError`.

    Attributes
    ----------
    order : float
        The formula's value with any unknown constant set to 1, for plots and for comparing settings.
    formula : str
        The formula as text.
    caveat : str
        Why it is not a bound.

    Examples
    --------
    >>> print(Rate(0.01, "1/sqrt(n)"))
    of the order of 1/sqrt(n) = 0.01 (not a bound: its constant is unknown)
    """

    order: float
    formula: str
    caveat: str = "its constant is unknown"

    def __str__(self) -> str:
        return f"of the order of {self.formula} = {self.order:.4g} (not a bound: {self.caveat})"
