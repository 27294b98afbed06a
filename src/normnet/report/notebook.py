"""The compact summary that a notebook shows for a fitted model."""

from typing import Any

from normnet.report.summary import describe, validation_sentence
from normnet.report.templates import fill


def notebook_summary(model: Any) -> str:
    """HTML on a fitted estimator's size, error, columns and guarantee."""
    saved, call = model.to_saved(), " ".join(repr(model).split())
    summary = describe(saved)
    return fill("notebook.html", call=call, summary=summary, validation=validation_sentence(saved))
