"""The bounds of both papers as plain functions; docs/papers.md maps each numbered result to one.

A bound is a float, proved under the assumptions that its module states. Anything less is a `Rate`.
"""

from normnet.bounds.a_priori import (
    a_priori_bound,
    capping_error,
    general_a_priori_bound,
    noisy_a_priori_bound,
)
from normnet.bounds.approximation import approximation_bound, reference_norm, table_rates
from normnet.bounds.barron import barron_from_spectral, barron_norm_bound, spectral_norm_bound
from normnet.bounds.covering import entropy_rate, lipschitz_bound, sup_lipschitz_bound
from normnet.bounds.generalization import a_posteriori_gap, general_gap, sharp_gap, uniform_deviation
from normnet.bounds.noise import effective_noise_bound, effective_noise_ceiling, effective_noise_rate
from normnet.bounds.penalty_forms import r_from_sum_constraint, r_from_sum_form, sum_form_r_max_bound
from normnet.bounds.rademacher import (
    TABLE_NORMS,
    general_rademacher_bound,
    paper_psi,
    rademacher_bound,
    rho,
    sharp_psi,
)
from normnet.bounds.rate import Rate
from normnet.bounds.sparse import local_oracle_bound, oracle_bound, prediction_error, risk_rate
from normnet.bounds.strength import general_penalty_strength, least_cap, least_lambda, penalty_strength

__all__ = [
    "TABLE_NORMS",
    "Rate",
    "a_posteriori_gap",
    "a_priori_bound",
    "approximation_bound",
    "barron_from_spectral",
    "barron_norm_bound",
    "capping_error",
    "effective_noise_bound",
    "effective_noise_ceiling",
    "effective_noise_rate",
    "entropy_rate",
    "general_a_priori_bound",
    "general_gap",
    "general_penalty_strength",
    "general_rademacher_bound",
    "least_cap",
    "least_lambda",
    "lipschitz_bound",
    "local_oracle_bound",
    "noisy_a_priori_bound",
    "oracle_bound",
    "paper_psi",
    "penalty_strength",
    "prediction_error",
    "r_from_sum_constraint",
    "r_from_sum_form",
    "rademacher_bound",
    "reference_norm",
    "rho",
    "risk_rate",
    "sharp_gap",
    "sharp_psi",
    "spectral_norm_bound",
    "sum_form_r_max_bound",
    "sup_lipschitz_bound",
    "table_rates",
    "uniform_deviation",
]
