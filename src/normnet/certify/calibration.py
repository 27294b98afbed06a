"""Split conformal intervals and sets, as a value that needs NumPy alone."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np

from normnet.certify.ranking import Ranking
from normnet.certify.width import move_width, widths
from normnet.model import Predictor
from normnet.network.arrays import NUMPY, Matrix, Ops
from normnet.wording import paragraph


class Margin(NamedTuple):
    """What turns predictions into intervals: each end is `max(prediction -+ radius * width, floor)`."""

    width: Predictor
    radius: float  # may be infinite, or negative for several quantiles
    floor: np.ndarray  # per output; -inf where there is none

    def ends(self, values: Matrix, response: Matrix, ops: Ops = NUMPY) -> tuple[Matrix, Matrix]:
        """Return the lower and upper ends (n, targets) for a model's values and response, in any back end."""
        below, above = (
            ops.apply("multiply", x, self.radius) for x in widths(self.width, values, response, ops)
        )
        low, high = band(response, len(self.floor), ops)
        lower, upper = ops.apply("subtract", low, below), ops.apply("add", high, above)
        if self.radius < 0:  # quantiles that were too far apart move inwards, but never past each other
            middle = ops.apply("multiply", ops.apply("add", low, high), 0.5)
            lower, upper = ops.apply("minimum", lower, middle), ops.apply("maximum", upper, middle)
        return ops.apply("maximum", lower, self.floor), ops.apply("maximum", upper, self.floor)


def band(response: Matrix, n_targets: int, ops: Ops = NUMPY) -> tuple[Matrix, Matrix]:
    """Return what an interval's ends start from: the outermost of several quantiles, or the prediction."""
    if response.shape[1] == n_targets:
        return response, response
    return ops.take(response, np.array([0])), ops.take(response, np.array([response.shape[1] - 1]))


def prediction_sets(chances: Matrix, thresholds: np.ndarray, ops: Ops = NUMPY) -> Matrix:
    """Return flags (n, classes) for the likeliest class and any within its threshold, in any back end."""
    is_likely = ops.apply("less_equal", ops.apply("subtract", 1.0, chances), thresholds)
    is_likeliest = ops.apply("equal", ops.reduce("argmax", chances), np.arange(len(thresholds)))
    return ops.apply("or", is_likely, is_likeliest)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """Intervals or sets around a predictor, as `calibrate` returns them. `print` says what they promise.

    Attributes
    ----------
    model : Predictor
        The predictor that the intervals or sets belong to.
    plain : Ranking
        The scores of all calibration rows, at a width that was not learnt from them.
    scaled : Ranking or None
        A width that was learnt from some of the rows, and the scores of the others.
    n_rows, n_groups : int
        The size of the calibration set. `n_groups` is None without groups.
    by_class : tuple of Ranking
        The scores of each class's rows. If it is empty, sets cover on average over the classes.
    floor : ndarray or None
        For each output, the least value that an interval holds: 0 or -inf.
    candidates : int
        How many models may be compared on the calibration rows without harm to the coverage.
    is_weighted : bool
        Whether the fit or the calibration rows had sample weights, which coverage does not count.
    heuristic : str
        Empty if the coverage is guaranteed. Otherwise a sentence that says why it is not.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> from normnet.certify import calibrate
    >>> calibration = calibrate(PlainNetwork([[[1.0]]]), np.zeros((19, 1)), np.arange(1, 20))
    >>> calibration.predict_interval([[100]], coverage=0.9).round()
    array([[ 82., 118.]])
    """

    model: Predictor
    plain: Ranking
    scaled: Ranking | None
    n_rows: int
    n_groups: int | None
    by_class: tuple[Ranking, ...] = ()
    floor: np.ndarray | None = None
    candidates: int = 1
    is_weighted: bool = False
    heuristic: str = ""

    def predict_interval(
        self, X: Any, coverage: float = 0.9, delta: float | None = None, *, offset: Any = None
    ) -> np.ndarray:
        """Return lower and upper ends (n, 2), or (n, outputs, 2) that cover all outputs at once."""
        values = self.model.read(X)
        return self.interval(values, self.model.response(self.model.scores(values, offset)), coverage, delta)

    def interval(
        self, values: Any, response: np.ndarray, coverage: float = 0.9, delta: float | None = None
    ) -> np.ndarray:
        """Return `predict_interval`'s ends from `model.read(X)` and the model's response to it."""
        ends = np.stack(self.margin(coverage, delta).ends(values, response), axis=-1)
        return ends[:, 0] if self.model.flat or self.model.family.link.sorts else ends

    def predict_set(
        self, X: Any, coverage: float = 0.9, delta: float | None = None, *, offset: Any = None
    ) -> np.ndarray:
        """Return flags (n, classes) for the labels in each row's set, which always holds the likeliest."""
        thresholds = self.thresholds(coverage, delta)
        return prediction_sets(self.model.predict_proba(X, offset), thresholds)

    def margin(self, coverage: float = 0.9, delta: float | None = None) -> Margin:
        """Return a regression's width model, the radius that multiplies it, and the floor."""
        ranking = self._ranking(coverage, delta)
        if ranking.width is None:
            raise ValueError("a classifier has no intervals: use predict_set")
        radius = ranking.radius(coverage, delta, self._grouped, self.candidates)
        # If rows below the floor leave no finite radius, only the whole line is sure to cover.
        if self.floor is None or (radius == inf and self._has_misses):
            return Margin(ranking.width, radius, np.full(ranking.width.network.n_outputs // 2, -inf))
        return Margin(ranking.width, radius, self.floor)

    def thresholds(self, coverage: float = 0.9, delta: float | None = None) -> np.ndarray:
        """Return, for each class, the largest 1 - probability at which it is in the set. It may be inf."""
        if self.model.classes is None:
            raise ValueError("a regression has no prediction sets: use predict_interval")
        rankings = list(self.by_class)
        # Covering each class covers all rows too, unless there are groups or labels that fit never saw.
        is_pooled = not rankings or self._grouped or self._has_misses
        if is_pooled:
            rankings.append(self.plain)
        shares = self.candidates if delta is None else self.candidates * len(rankings)
        radii = [ranking.radius(coverage, delta, self._grouped, shares) for ranking in rankings]
        least = np.full(len(self.model.classes), radii.pop() if is_pooled else -inf)
        return np.maximum(least, radii) if radii else least

    def is_vacuous(self, coverage: float = 0.9, delta: float | None = None) -> bool:
        """Return whether every interval is unbounded, or every set full, at this coverage."""
        if self.model.classes is None:
            return self.margin(coverage, delta).radius == inf
        return bool(self.thresholds(coverage, delta).min() == inf)

    def coverage_by_rows(self, coverage: float = 0.9, delta: float | None = None) -> float | None:
        """Return the share of the scored calibration rows that are covered, or None if it is not recorded.

        With groups of unlike sizes it can be far from `coverage`, in which every group counts alike.
        """
        ranking = self._ranking(coverage, delta)
        if ranking.row_ranks is None:
            return None
        if self.model.classes is None:
            return ranking.rows_within(self.margin(coverage, delta).radius) / float(ranking.row_ranks[-1])
        per_class = zip(self.by_class, self.thresholds(coverage, delta), strict=True)
        return sum(scores.rows_within(threshold) for scores, threshold in per_class) / self.n_rows

    def moved_to(self, predictor: Predictor) -> Self:
        """Return this calibration around another predictor of the same table, such as a refit on more rows.

        No proof covers that, so the calibration must have been made with `calibrate(..., heuristic=why)`.
        """
        if not self.heuristic:
            raise ValueError("coverage is proved only for the calibrated model: calibrate with heuristic=")
        old = self.model
        if (predictor.n_columns, predictor.network.n_outputs) != (old.n_columns, old.network.n_outputs):
            raise ValueError("a calibration can only move to a predictor of the same columns and outputs")
        if predictor.family.link != old.family.link or not np.array_equal(
            np.array(predictor.classes), np.array(old.classes)
        ):
            raise ValueError("a calibration can only move to a predictor of the same link and classes")

        def moved(ranking: Ranking) -> Ranking:
            return replace(ranking, width=ranking.width and move_width(ranking.width, old, predictor))

        scaled = self.scaled and moved(self.scaled)
        return replace(self, model=predictor, plain=moved(self.plain), scaled=scaled)

    def sentences(self, coverage: float = 0.9, delta: float | None = None) -> tuple[str, ...]:
        """Return what the intervals or sets promise at this coverage. Pages and summaries print these."""
        said = [self._claim(coverage, delta)]
        if self.heuristic:
            said.append(self.heuristic)
        if self._grouped:
            by_rows = self.coverage_by_rows(coverage, delta)
            seen = "" if by_rows is None else f", and was {by_rows:.0%} on the calibration rows"
            said.append(f"Each group counts alike, whatever its size. Coverage by rows can differ{seen}.")
            if self.by_class and not self.heuristic:
                said.append(self._classes_in_groups(coverage, delta))
        if self.is_weighted:
            said.append("Coverage does not count sample weights: a heavy row counts as a light one does.")
        if self.candidates > 1:
            said.append(f"It allows for picking the best of {self.candidates} models on these rows.")
        return (*said, *self._shortfalls(coverage, delta))

    def __str__(self) -> str:
        return "\n".join(paragraph(" ".join(self.sentences())))

    def __repr__(self) -> str:
        groups = f" in {self.n_groups} groups that count alike" if self._grouped else ""
        kind = ", a heuristic with no guarantee" if self.heuristic else ""
        return f"Calibration({self.n_rows} rows{groups}{kind})"

    @property
    def _grouped(self) -> bool:
        return self.n_groups is not None

    @property
    def _has_misses(self) -> bool:
        """Whether a calibration row was below the floor, or had a label that the model lacks."""
        return bool(self.plain.scores[-1] == inf)

    def _ranking(self, coverage: float, delta: float | None) -> Ranking:
        """Return `scaled` if it has enough units. A choice by size alone costs no coverage."""
        scaled = self.scaled
        if scaled is not None and scaled.needed(coverage, delta, self._grouped, self.candidates) <= scaled.n:
            return scaled
        return self.plain

    def _claim(self, coverage: float, delta: float | None) -> str:
        level = f"{100 * coverage:.12g}%"
        kind, target = ("intervals", "target") if self.model.classes is None else ("prediction sets", "class")
        source = f"{self.n_rows:,} held-out rows" + (f" in {self.n_groups:,} groups" if self._grouped else "")
        if self.heuristic:
            return f"The {level} {kind} are a heuristic, with no guarantee, from the errors on {source}."
        row = "a row of a new group" if self._grouped else "a new row"
        classes = ""
        if self.model.classes is not None:
            is_each = self.by_class and not self._grouped
            classes = ", for each class" if is_each else ", on average over the classes"
        sure = "" if delta is None else f" with {100 * (1 - delta):.12g}% confidence"
        return (
            f"The {level} {kind} hold the {target} of {row} at least {level} of the time{classes}{sure}, if "
            f"new {'groups' if self._grouped else 'rows'} are drawn like the {source} that calibrated them."
        )

    def _classes_in_groups(self, coverage: float, delta: float | None) -> str:
        said = (
            "A class is covered as often if every group that has it counts alike, however many of its rows "
            "are of that class. A class's coverage by rows has no guarantee"
        )
        pairs = zip(self.by_class, self.thresholds(coverage, delta), strict=True)
        seen = [x.rows_within(top) / x.row_ranks[-1] for x, top in pairs if x.n and x.row_ranks is not None]
        return f"{said}, and the lowest was {min(seen):.0%}." if seen else f"{said}."

    def _shortfalls(self, coverage: float, delta: float | None) -> list[str]:
        """Return sentences on what the calibration rows were too few for, or could not cover."""
        said, classes = [], self.model.classes
        if self._has_misses:
            missed = "were negative, unlike any in training" if classes is None else "had an unknown class"
            said.append(f"Some calibration rows {missed}, and count as misses.")
        if self.is_vacuous(coverage, delta):
            if classes is None and self.margin(coverage, delta).floor.max() == 0:
                return [
                    "Too few rows were held out for this coverage, so nothing is ruled out but negative "
                    "values, which are assumed never to occur."
                ]
            if self._has_misses:
                return [*said, "At this coverage, nothing is ruled out."]
            return ["Too few rows were held out for this coverage, so nothing is ruled out."]
        if classes is not None and len(rare := classes[self.thresholds(coverage, delta) == inf]):
            names = ", ".join(map(str, rare[:10]))
            if len(rare) > 10:
                names += f" and {len(rare) - 10:,} more"
            said.append(f"Every set holds the classes that had too few calibration rows: {names}.")
        return said
