"""The compact summary that a notebook shows for a fitted model."""

from typing import Any

import numpy as np

from normnet.report.summary import describe
from normnet.report.templates import fill


def notebook_summary(model: Any) -> str:
    """HTML on a fitted estimator's size, error, columns and guarantee."""
    saved = model.to_saved()
    path, validation = saved.path, None
    if path is not None:
        is_here = (path.alphas == saved.alpha) & (path.n_weights == saved.predictor.n_weights)
        for point in np.flatnonzero(is_here & np.isfinite(path.errors)):
            validation = path.metric, float(path.errors[point]), float(path.standard_errors[point])
    summary = describe(saved, saved.notes.get("target"))
    return fill("notebook.html", call=" ".join(repr(model).split()), summary=summary, validation=validation)
