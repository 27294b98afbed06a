"""The guarantee and the intervals that `normnet fit` leaves on a model."""

from dataclasses import replace
from typing import Any

import numpy as np

from normnet.certify import certify
from normnet.certify.loss import gentle_cap, has_own_loss
from normnet.cli.options import Testing
from normnet.model import LabelledRows


def guarantee(
    model: Any, train: LabelledRows, test: LabelledRows, with_copies: LabelledRows, testing: Testing
) -> None:
    """Certify and calibrate the model on the held-out rows, where `test` has one of each set of copies."""
    loss: dict[str, Any] = {"y_range": testing.y_range, "cap": testing.cap}
    if not (testing.y_range or testing.cap or has_own_loss(model.predictor_.family)):
        errors = model.predictor_.predict(train.table, train.offset) - train.y
        loss["cap"] = float(f"{max(train.y.std(), np.sqrt(gentle_cap(errors**2))) or 1:.2g}")
    # A bound on the weighted error would need a limit on the weights that no file can show.
    unweighted = replace(test, weights=None).arguments()
    first = model.certify(**unweighted, **loss)
    model.calibrate(**unweighted)
    if len(with_copies) > len(test):
        # What look like copies may be independent rows. Each bound is the worse of the two readings.
        loss["training"] = replace(model.training_rows_, sketches=())
        second = certify(model.predictor_, **replace(with_copies, weights=None).arguments(), **loss)
        fitted = first.fitted and first.fitted._replace(bound=max(first.fitted.bound, second.headline.bound))
        model.certificate_ = replace(first, bound=max(first.bound, second.bound), fitted=fitted)
