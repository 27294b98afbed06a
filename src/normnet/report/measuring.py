"""From an outcome to its metrics and tables, each figure with a standard error."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from normnet.report.errors import Bin, CutOff, Errors, Measurement, Segment
from normnet.report.evaluation import Outcome
from normnet.report.follow_up import FollowUp
from normnet.report.formulas import Statistic, rates
from normnet.report.metrics import Metric
from normnet.report.segments import Segments

_BLOCKS = 40  # jackknife blocks; a standard error is then itself known to about a ninth
_BINS = 10
_ROWS_PER_BIN = {"risk": 40}  # the fewest rows in a bin, so that a small hold-out has fewer bins; or else 10
_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def measure(outcome: Outcome, measured_on: str, segments: Mapping[str, Segments] | None = None) -> Errors:
    """Every metric and table that suits the family. `segments` divides the rows by each of some columns."""
    units, standards = _Units.of(outcome), outcome.standards
    has_one_score = outcome.predicted.shape[1] == 1 or outcome.positive is not None
    suited = [x for x in standards.metrics if has_one_score or not x.needs_one_score]
    metrics = {x.name: _measurement(x, outcome, units) for x in suited}
    plain = metrics[standards.plain.name]
    return Errors(
        plain.name,
        plain.model,
        None if outcome.linear is None else plain.linear,
        plain.constant,
        len(outcome.actual),
        measured_on,
        tuple(metrics.values()),
        *bins(outcome),
        outcome.positive,
        outcome.time,
        () if outcome.positive is None else _cut_offs(outcome, units),
        {name: _by_segment(outcome, x, units) for name, x in (segments or {}).items()},
    )


class _Units:
    """The rows' weights and their independent units, which are the groups or else the rows themselves."""

    def __init__(self, weights: np.ndarray, groups: np.ndarray | None) -> None:
        self.weights = weights
        self.index = np.arange(len(weights)) if groups is None else np.unique(groups, return_inverse=True)[1]

    @classmethod
    def of(cls, outcome: Outcome) -> "_Units":
        return cls(outcome.weights, outcome.groups)

    def take(self, rows: np.ndarray) -> "_Units":
        return _Units(self.weights[rows], self.index[rows])

    def jackknife(self, statistic: Statistic) -> tuple[float, np.ndarray]:
        """A statistic on all rows, and again without each of some random blocks of whole units."""
        blocks = (np.random.default_rng(0).permutation(self.index.max() + 1) % _BLOCKS)[self.index]
        with np.errstate(divide="ignore", invalid="ignore"):
            without = [statistic(self.weights * (blocks != k)) for k in range(blocks.max() + 1)]
            values = np.array([statistic(self.weights), *without])
        values[~np.isfinite(values)] = np.nan
        return float(values[0]), values[1:]

    def ratio(self, above: np.ndarray, below: np.ndarray) -> tuple[float, float]:
        """A ratio of two weighted sums, and its standard error by the delta method."""
        total = self.weights @ below
        if not total:
            return np.nan, np.nan
        ratio = float(self.weights @ above / total)
        residuals = np.bincount(self.index, self.weights * (above - ratio * below) / total)
        n = np.count_nonzero(np.bincount(self.index, self.weights * below))
        return ratio, float(np.sqrt(residuals @ residuals * n / (n - 1))) if n > 1 else np.nan


def _standard_error(replicates: np.ndarray) -> float:
    return float(np.sqrt((len(replicates) - 1) * replicates.var())) if len(replicates) > 1 else np.nan


def _measurement(metric: Metric, outcome: Outcome, units: _Units) -> Measurement:
    figures, replicates = {}, {}
    for name, predicted in outcome.rivals.items():
        figures[name], replicates[name] = units.jackknife(metric.prepare(outcome.observed, predicted))
        figures[f"{name}_se"] = _standard_error(replicates[name])
        if name != "model":
            figures[f"{name}_difference_se"] = _standard_error(replicates["model"] - replicates[name])
    return Measurement(metric.name, **figures)


def equal_groups(values: np.ndarray, sizes: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of up to `count` groups of equal size, from the lowest values up. Ties stay together."""
    if not sizes.any():
        return []
    edges = np.quantile(values, np.arange(1, count) / count, weights=sizes, method="inverted_cdf")
    group = np.searchsorted(edges, values)
    return [np.flatnonzero((group == k) & (sizes > 0)) for k in np.unique(group[sizes > 0])]


def bins(outcome: Outcome, by: str = "model") -> tuple[tuple[Bin, ...], str | None]:
    """Up to ten bins of equal weight by one rival's prediction, and what their figures are."""
    if outcome.standards.bins is None:
        return (), None
    (counted, what), exposure, units = _binned_outputs(outcome, by), outcome.exposure, _Units.of(outcome)
    expected = {name: (predicted * counted).sum(axis=1) for name, predicted in outcome.rivals.items()}
    count = int(np.clip(len(exposure) // _ROWS_PER_BIN.get(outcome.standards.bins, 10), 1, _BINS))
    follow_up, found = outcome.observed.follow_up, []
    sizes = outcome.weights * (exposure if follow_up is None else follow_up.counted)
    for rows in equal_groups(rates(expected[by], exposure), sizes, count):
        own, y = units.take(rows), outcome.observed.y[rows]
        if outcome.time is None:
            mean, se = own.ratio((y * counted[rows if counted.ndim > 1 else ...]).sum(axis=1), exposure[rows])
        else:
            follow_up = FollowUp(y, outcome.time, sizes[rows] > 0)
            mean, replicates = own.jackknife(partial(follow_up.mean, follow_up.had_event))
            se = _standard_error(replicates)
        means = {name: float(own.weights @ x[rows] / sizes[rows].sum()) for name, x in expected.items()}
        found.append(Bin(len(rows), mean, se, **{"linear": np.nan, **means}))
    return tuple(found), what


def _binned_outputs(outcome: Outcome, by: str) -> tuple[np.ndarray, str]:
    """Indicators of the predictions that are compared with what happened, and a name for their sum."""
    if outcome.time is not None:
        time = f"{outcome.time:,.12g}"
        return np.eye(2)[1], f"risk within {time} of entry" if outcome.has_entry else f"risk by time {time}"
    if outcome.classes is None:
        return np.ones(1), "rate" if outcome.has_exposure else "mean"
    if outcome.positive is None:
        likeliest = np.eye(len(outcome.classes))[outcome.rivals[by].argmax(axis=1)]
        return likeliest, "probability of the likeliest class"
    return np.eye(2)[outcome.observed.subject], f"probability of {outcome.positive}"


def _cut_offs(outcome: Outcome, units: _Units) -> tuple[CutOff, ...]:
    """The round thresholds that flag some rows but not all, and other rows than the next one up does."""
    k, counted = outcome.observed.subject, outcome.weights > 0
    hits, found, seen = outcome.observed.y[:, k], list[CutOff](), {0, counted.sum()}
    for threshold in reversed(_THRESHOLDS):
        flags = (outcome.predicted[:, k] >= threshold) * 1.0
        if (n_flagged := flags[counted].sum()) not in seen:
            seen.add(n_flagged)
            shares = (flags, np.ones(len(flags))), (flags * hits, flags), (flags * hits, hits)
            found.insert(0, CutOff(threshold, *(x for pair in shares for x in units.ratio(*pair))))
    return tuple(found)


def _by_segment(outcome: Outcome, segments: Segments, units: _Units) -> tuple[Segment, ...]:
    amounts = np.array([outcome.exposure, outcome.actual.sum(axis=1), outcome.predicted.sum(axis=1)])
    found = []
    for k, name in enumerate(segments.names):
        if len(rows := np.flatnonzero((segments.codes == k) & (outcome.weights > 0))):
            own, parts = units.take(rows), amounts[:, rows]
            exposure, observed, expected = (parts @ own.weights).tolist()
            found.append(Segment(name, len(rows), exposure, observed, expected, *own.ratio(*parts[1:])))
    return tuple(found)
