"""normnet: glmnet for neural networks.

Names load on first use, so that predicting needs neither scikit-learn nor Numba.
"""

# joblib and SciPy need these two, which a thread cannot load once the main thread has returned.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_HOMES = {
    "NormNetClassifier": "estimators",
    "NormNetRegressor": "estimators",
    "NormNetSurvival": "estimators",
    "PlainNetwork": "network",
    "Predictor": "model",
    "ResidualNetwork": "network",
    "discover": "discovery",
    "effective_noise": "fit",
    "load": "estimators",
    "r_max": "fit",
    "rademacher_complexity": "solver.rademacher",
    "solve": "solver.papers",
    "stability_selection": "estimators",
}
_MODULES = ("bounds", "certify", "export", "norms", "report", "torch")
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"normnet.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"normnet.{name}")
    raise AttributeError(f"module 'normnet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
