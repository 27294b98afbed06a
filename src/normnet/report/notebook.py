"""The compact summary that a notebook shows for a fitted model."""

from math import isfinite
from typing import Any

from normnet.report.summary import describe
from normnet.report.templates import fill


def notebook_summary(model: Any) -> str:
    """HTML on a fitted estimator's size, error, columns and guarantee."""
    saved = model.to_saved()
    path, validation = saved.path, None
    if path is not None:
        point = next((k for k, predictor in enumerate(path.predictors) if predictor is saved.predictor), None)
        if point is not None and isfinite(path.errors[point]):
            validation = path.metric, float(path.errors[point]), float(path.standard_errors[point])
    summary = describe(saved, saved.notes.get("target"))
    return fill("notebook.html", call=" ".join(repr(model).split()), summary=summary, validation=validation)
