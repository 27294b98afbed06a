"""Metrics and pictures of a fitted model, and a page about it. Matplotlib loads when it is first needed."""

from importlib import import_module
from typing import Any

_HOMES = {
    "evaluate": "checking",
    "plot_calibration": "plots",
    "plot_effect": "effects",
    "plot_effects": "effects",
    "plot_importances": "plots",
    "plot_interaction": "explanations",
    "plot_interactions": "explanations",
    "plot_network": "diagram",
    "plot_path": "path",
    "plot_predictions": "plots",
    "plot_waterfall": "explanations",
    "write_report": "page",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'normnet.report' has no attribute {name!r}")
    return getattr(import_module(f"normnet.report.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
