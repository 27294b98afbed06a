"""Bounds on a predictor's risk, and conformal intervals. Importing this needs NumPy alone."""

from normnet.certify.api import calibrate, certify
from normnet.certify.calibration import Calibration, Ranking, conformal_rank
from normnet.certify.certificate import Certificate
from normnet.certify.inequalities import bernstein_bound, betting_bound, binomial_bound, kl_bound, occam_bound
from normnet.certify.loss import BoundedLoss
from normnet.certify.training import Sketch, TrainingRows

__all__ = [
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
    "kl_bound",
    "occam_bound",
]
