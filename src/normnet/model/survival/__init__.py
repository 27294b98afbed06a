"""Censored times: reading them, Cox's partial likelihood, survival curves and Harrell's concordance.

Everywhere here `y` has two to four columns, as `Outcomes` lists them, and `scores` is a vector of log
relative hazards.
"""

from normnet.model.survival.baseline import Baseline
from normnet.model.survival.concordance import Concordance
from normnet.model.survival.outcomes import Outcomes, as_records, is_censored, read_outcomes, records_of
from normnet.model.survival.risk_sets import RiskSets
from normnet.model.survival.strata import Strata

__all__ = [
    "Baseline",
    "Concordance",
    "Outcomes",
    "RiskSets",
    "Strata",
    "as_records",
    "is_censored",
    "read_outcomes",
    "records_of",
]
