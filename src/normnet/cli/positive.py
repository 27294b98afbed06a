"""Which of two classes the command line speaks about: the rarer one, or `--positive`."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from normnet.cli import terminal
from normnet.model import LabelledRows
from normnet.model.typer.labels import Matcher, label_of


class Positive(NamedTuple):
    """Two classes in sorted order, and the index of the one that results are about."""

    classes: np.ndarray
    place: int

    @classmethod
    def choose(cls, classes: np.ndarray, train: LabelledRows, named: str | None, has_direction: bool) -> Self:
        """`has_direction` says that an option means the opposite for the other class."""
        if named is not None:
            (place,) = Matcher([label_of(x) for x in classes], ()).codes([named])
            if not place >= 0:
                raise ValueError(f"--positive must be {' or '.join(map(str, classes))}, not {named!r}")
            return cls(classes, int(place))
        place = replace(train, y=1 * (train.y == classes[1])).rarer_class()
        if has_direction and place == 0:  # such commands once meant the second class, so neither is safe
            choices = " or ".join(terminal.option("--positive", [str(x)]) for x in classes)
            raise ValueError(
                f"--increasing, --decreasing and --offset could be about {classes[0]}, the rarer class, or "
                f"about {classes[1]}, the second in sorted order; say which with {choices}"
            )
        return cls(classes, place)

    @property
    def label(self) -> Any:
        return self.classes.tolist()[self.place]

    def fit(self, estimator: Any, rows: LabelledRows) -> Any:
        """Fit a classifier whose `monotonic_cst`, and the rows' offset, are about the positive class."""
        if self.place == 0 and rows.offset is not None:
            # Python and the exports add an offset to the second class's log odds, so this one goes last.
            estimator.fit(**replace(rows, y=rows.y == self.label).arguments())
            relabelled = tuple(replace(x, classes=self.classes[::-1]) for x in estimator.path_.predictors)
            estimator.path_ = replace(estimator.path_, predictors=relabelled)
            estimator.predictor_, estimator.positive_index_ = relabelled[estimator.path_.best], 1
            return estimator
        if self.place == 0 and estimator.monotonic_cst:
            estimator.set_params(monotonic_cst={name: -x for name, x in estimator.monotonic_cst.items()})
        estimator.fit(**rows.arguments()).positive_index_ = self.place
        return estimator
