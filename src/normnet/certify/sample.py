"""The models that a guarantee can be about."""

from normnet.model import Predictor
from normnet.network import Network

NOT_FOR_SURVIVAL = (
    "a survival model has no intervals or certificates: both need every row's own error, which censoring "
    "hides. predict_survival gives each row's curve, and the report a standard error for the concordance"
)


def as_predictor(model: Predictor | Network) -> Predictor:
    """Return a predictor as it is, and a bare network as a regression on an array's columns."""
    if isinstance(model, Predictor) and model.family.is_censored:
        raise ValueError(NOT_FOR_SURVIVAL)
    if not isinstance(model, Predictor | Network):
        raise TypeError(f"expected a Predictor or a network, not {type(model).__name__}")
    return Predictor.of_network(model) if isinstance(model, Network) else model
