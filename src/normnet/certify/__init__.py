"""Bounds on a predictor's risk, and conformal intervals. Importing this needs NumPy alone."""

from normnet.certify.api import METHODS, certify, risk_bound
from normnet.certify.calibration import Calibration
from normnet.certify.certificate import Certificate
from normnet.certify.conformal import calibrate, cv_plus_coverage
from normnet.certify.inequalities import bernstein_bound, betting_bound, binomial_bound, kl_bound, occam_bound
from normnet.certify.loss import BoundedLoss
from normnet.certify.ranking import Ranking, conformal_rank
from normnet.certify.training import Sketch, TrainingRows

__all__ = [
    "METHODS",
    "BoundedLoss",
    "Calibration",
    "Certificate",
    "Ranking",
    "Sketch",
    "TrainingRows",
    "bernstein_bound",
    "betting_bound",
    "binomial_bound",
    "calibrate",
    "certify",
    "conformal_rank",
    "cv_plus_coverage",
    "kl_bound",
    "occam_bound",
    "risk_bound",
]
