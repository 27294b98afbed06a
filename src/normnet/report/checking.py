"""Check a fitted model on labelled rows: its metrics, whether its promises held, and what has moved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normnet.certify import Calibration, Certificate
from normnet.certify.calibration import prediction_sets
from normnet.certify.inequalities import HOLD_OUT_BOUNDS
from normnet.explain.rows import scores_without_offset
from normnet.model import Baseline, LabelledRows
from normnet.report import comparison
from normnet.report.drift import NO_HISTOGRAMS, NO_MOVES, Drift, Move, distances, move_lines, p_of_shares
from normnet.report.errors import Errors
from normnet.report.evaluation import Outcome, compare, outcome_of
from normnet.report.measuring import measure
from normnet.report.segments import Segmenter
from normnet.report.summary import as_saved, errors_at_fit, validation_sentence, with_positive
from normnet.storage import SavedModel
from normnet.wording import paragraphs, percent, plural

COVERAGE = 0.9  # of the intervals or sets that are checked
_CHANCE = 0.05  # of saying that a promise failed when it holds
_TRAIN = ("X", "y", "groups", "sample_weight", "offset")


@dataclass(frozen=True)
class Verdict:
    """Whether a promise held. `held` is None if it was missed by no more than chance explains."""

    promised: float
    observed: float
    held: bool | None
    sentence: str


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. `print` gives it as tables and sentences.

    Attributes
    ----------
    errors : Errors
        The metrics and tables. `errors["AUC"]` has the fields `model` and `model_se`.
    errors_at_fit : Errors or None
        What `normnet fit` measured, if it made the model.
    guarantee, intervals : Verdict or None
        Each has `promised`, `observed`, `held` and a `sentence`. None if the model made no such promise.
    moves : dict or None
        For each column that has moved, its `distance` and its clearest `change` in words. None if the model
        has no summaries of its training columns. `drift` has the distances alone, as `model.drift` does.
    notes : tuple of str
        Sentences on what could not be checked, and on the validation error if `errors_at_fit` is None.
    """

    errors: Errors
    errors_at_fit: Errors | None
    guarantee: Verdict | None
    intervals: Verdict | None
    moves: dict[str, Move] | None
    notes: tuple[str, ...]

    @property
    def drift(self) -> dict[str, float] | None:
        return distances(self.moves)

    @property
    def verdicts(self) -> list[Verdict]:
        return [x for x in (self.guarantee, self.intervals) if x]

    def __repr__(self) -> str:
        lines = comparison.error_lines(self.errors, self.errors_at_fit)
        lines += ["", *paragraphs([*(x.sentence for x in self.verdicts), *self.notes])]
        if self.moves is not None:
            lines += [""] * bool(lines[-1]) + (move_lines(self.moves) or [NO_MOVES])
        return "\n".join(lines).strip("\n")


class Checker:
    """Gathers what an evaluation needs from blocks of rows: a few numbers for each row, and not its cells."""

    def __init__(self, saved: SavedModel, positive: Any = None) -> None:
        self.saved, self._segmenter = with_positive(saved, positive), Segmenter(saved)
        self.drift = Drift(saved.predictor, saved.histograms)  # also counts the rows that have no target
        self._scores: list[np.ndarray] = []
        self._ends: list[np.ndarray] = []
        self._has_training_rows = False

    def add(self, rows: LabelledRows, values: Any) -> None:
        """Add labelled rows, with their columns as `Predictor.read` gives them."""
        predictor, calibration = self.saved.predictor, self.saved.calibration
        self._scores.append(scores := scores_without_offset(predictor, values))
        self._segmenter.add(values)
        self._has_training_rows = self._has_training_rows or _has_training_rows(self.saved, rows)
        if calibration and predictor.classes is None:
            offset = predictor.read_offset(rows.offset, len(rows))
            response = predictor.response(scores if offset is None else scores + offset)
            self._ends.append(calibration.interval(values, response, COVERAGE).reshape(len(rows), -1, 2))

    def outcome(self, rows: LabelledRows) -> Outcome:
        """The outcome of all the rows that were added. Only their labels are read, and not their table."""
        return outcome_of(self.saved.predictor, rows, None, self.saved.positive, np.concatenate(self._scores))

    def evaluation(
        self, rows: LabelledRows, outcome: Outcome, at: float | None
    ) -> tuple[Evaluation, Outcome]:
        """Measure the outcome, with risks by the time `at`, or else by the time that `fit` used."""
        saved, at_fit = self.saved, errors_at_fit(self.saved)
        outcome = replace(outcome, at=at_fit.time if at is None and at_fit else at)
        origin = "given as a test"
        if self._has_training_rows:
            origin = "that include training rows or copies, which flatters the model"
        errors = measure(outcome, f"{plural(len(rows), 'row')} {origin}", self._segmenter.segments())
        rows, guarantee, intervals = rows.coded(saved.predictor), None, None
        if saved.certificate and saved.certificate.is_about(saved.predictor):
            guarantee = _guarantees(saved.certificate, rows, outcome)
        if saved.calibration:
            intervals = _coverage(saved.calibration, rows, self._covered(saved.calibration, rows, outcome))
        notes = [] if at_fit else [validation_sentence(saved)]
        if rows.groups is None and saved.training_rows and saved.training_rows.group_hashes is not None:
            notes.append(
                "The model was fitted with groups, but these rows have none, so the standard errors may be "
                "too small and the verdicts too harsh."
            )
        notes += _follow_up_notes(saved.predictor.baseline, outcome)
        moves = self.drift.moves()
        said = tuple(filter(None, [*notes, NO_HISTOGRAMS if moves is None else ""]))
        return Evaluation(errors, at_fit, guarantee, intervals, moves, said), outcome

    def _covered(self, calibration: Calibration, rows: LabelledRows, outcome: Outcome) -> np.ndarray:
        if outcome.classes is not None:
            sets = prediction_sets(outcome.predicted, calibration.thresholds(COVERAGE))
            return (sets * outcome.observed.y).any(axis=1)
        ends = np.concatenate(self._ends)
        return ((ends[..., 0] <= rows.y) & (rows.y <= ends[..., 1])).all(axis=1)


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    train: tuple[Any, ...] | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    positive: Any = None,
    at: float | None = None,
) -> Evaluation:
    """Measure a fitted estimator on labelled rows, check its guarantee and intervals, and look for drift.

    Parameters
    ----------
    model : fitted estimator
    X, y : table and array-like
        Rows that `fit` never saw.
    train : tuple, optional
        The training rows as `(X, y)`, followed if need be by their groups, sample weights and offset. A
        linear model is fitted to them, to compare with.
    groups, sample_weight, offset : array-like, optional
        Those of the rows X, as for `fit`.
    positive : label, optional
        Of two classes, the one that the figures are about. The default is the rarer.
    at : float, optional
        For survival, the time from a row's entry that risks are for. The default is about the median.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> model, X = Predictor.of_network(PlainNetwork([[[2.0]]])), np.arange(50.0)[:, None]
    >>> round(evaluate(model, X, X[:, 0]).errors["calibration slope"].model, 3)
    0.5
    """
    rows = LabelledRows.of(X, y, sample_weight, groups, offset)
    return evaluate_rows(model, rows, training_rows(train), positive, at)[0]


def evaluate_rows(
    model: Any, rows: LabelledRows, train: LabelledRows | None, positive: Any, at: float | None
) -> tuple[Evaluation, Outcome]:
    """`evaluate`, with the outcome that its pictures are drawn from."""
    checker = Checker(as_saved(model), positive)
    values = checker.saved.predictor.read(rows.table)
    checker.drift.count(values)
    checker.add(rows, values)
    outcome = compare(model, rows, train, checker.saved.positive) if train else checker.outcome(rows)
    return checker.evaluation(rows, outcome, at)


def training_rows(train: tuple[Any, ...] | None) -> LabelledRows | None:
    """Read the argument `train`."""
    if train is None:
        return None
    if not isinstance(train, tuple | list) or not 2 <= len(train) <= len(_TRAIN):
        raise ValueError(f"train must be a tuple ({', '.join(_TRAIN)}), with at least the first two")
    return LabelledRows.of(**dict(zip(_TRAIN, train, strict=False)))


def _follow_up_notes(baseline: Baseline | None, outcome: Outcome) -> Iterator[str]:
    """Sentences on the rows whose risks could not be measured as they were meant."""
    if baseline is None or (follow_up := outcome.observed.follow_up) is None:
        return
    if baseline.has_entry and not outcome.has_entry:
        yield (
            "The model was fitted with delayed entry, but these rows have no entry, so each counts as at "
            "risk from time 0. If they entered later, the figures are wrong."
        )
    if n_unseen := int((~follow_up.counted).sum()):
        yield (
            f"The risks leave out {plural(n_unseen, 'row')} in a stratum that training never saw, since the "
            "model has no baseline hazard for it."
        )
    if follow_up.counted.any() and np.isnan(follow_up.mean(follow_up.had_event, outcome.weights)):
        yield f"No risk can be measured, since no row was followed for as long as {outcome.time:,.12g}."


def _has_training_rows(saved: SavedModel, rows: LabelledRows) -> bool:
    try:
        plain = LabelledRows(rows.table, rows.y).coded(saved.predictor)
    except ValueError:
        return False  # a block may hold only unknown classes; the whole target is checked later
    records = filter(None, (saved.training_rows, *saved.predictor.refitted_on))
    return any(record.overlaps(saved.predictor, plain) for record in records)


def _guarantees(certificate: Certificate, rows: LabelledRows, outcome: Outcome) -> Verdict:
    """The worst verdict on the bounds that the certificate prints, with the sentences of all."""
    is_two = certificate.fitted is not None and certificate.is_informative
    verdicts = [_guarantee(x, rows, outcome) for x in [certificate] * is_two + [certificate.headline]]
    worst = min(verdicts, key=lambda x: [False, None, True].index(x.held))
    return replace(worst, sentence=" ".join(x.sentence for x in reversed(verdicts)))


def _guarantee(certificate: Certificate, rows: LabelledRows, outcome: Outcome) -> Verdict:
    """Compare the loss that was bounded, averaged as it was there, with the bound."""
    weights = None if certificate.max_weight is None else rows.weights
    masses, units = _masses(replace(rows, weights=weights), certificate.n_groups is not None)
    response = np.clip(outcome.predicted, *(certificate.loss.y_range or (-np.inf, np.inf)))
    losses, bound = certificate.loss(response, rows.y), certificate.bound
    observed = float(masses @ losses)
    held: bool | None = True
    if observed > bound:
        # Each unit's slack is from 0 to 1, and its mean is at least 1 - bound if the guarantee is true.
        slack = 1 - bound - np.bincount(units, masses * (losses - bound)) / np.bincount(units, masses).max()
        held = False if HOLD_OUT_BOUNDS["betting"](slack.clip(0, 1), _CHANCE) < 1 - bound else None
    name = certificate.loss.name
    found = f"the {name} is {certificate.show(observed)}, against a bound of {certificate.show(bound, True)}"
    verdict = {True: "held", False: "FAILED", None: "was missed by no more than chance explains"}[held]
    sentence = f"The guarantee {verdict}: {found}."
    return Verdict(certificate.in_units(bound), certificate.in_units(observed), held, sentence)


def _coverage(calibration: Calibration, rows: LabelledRows, covered: np.ndarray) -> Verdict:
    """Compare the coverage with its level. The calibration rows were a sample too, and their luck counts."""
    masses, units = _masses(replace(rows, weights=None), calibration.n_groups is not None)
    observed, n_new = float(np.average(covered, weights=masses)), 1 / np.sum(np.bincount(units, masses) ** 2)
    n_calibrated = (calibration.scaled or calibration.plain).n
    held = bool(observed >= COVERAGE or p_of_shares(observed, n_new, COVERAGE, n_calibrated) > _CHANCE)
    kind = "intervals" if calibration.model.classes is None else "prediction sets"
    doubt = ", which is within chance of their level" if held and observed < COVERAGE else ""
    found = f"{'held' if held else 'FAILED'}: they cover {percent(observed)} of these rows{doubt}"
    return Verdict(COVERAGE, observed, held, f"The {COVERAGE:.0%} {kind} {found}.")


def _masses(rows: LabelledRows, is_by_group: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's part in a mean over groups or over rows, and its independent unit."""
    averaged = rows if is_by_group else replace(rows, groups=None)
    return averaged.masses, np.arange(len(rows)) if rows.groups is None else rows.groups
