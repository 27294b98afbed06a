"""Measured errors in words: the headline, and the tables that the terminal and the page print."""

from collections.abc import Callable, Sequence
from math import floor, isfinite, isnan, log10
from typing import NamedTuple

from normnet.report.errors import RIVALS, Errors, Measurement, Segment
from normnet.report.metrics import AUC, CONCORDANCE, METRICS
from normnet.wording import aligned, number, paragraph, percent

_SAME = 0.02  # a smaller relative difference is not worth a mention, unless it is beyond doubt
_SAME_CONCORDANCE = 0.003
_CLEAR = 2.0  # standard errors by which a difference must stand out from chance


class Figures(NamedTuple):
    """A table in words. Its first row and its first column are headings."""

    title: str
    rows: list[list[str]]


def headline(errors: Errors) -> str:
    """A sentence or two on how the family's main loss compares with the baselines'."""
    main = errors.metrics[0]
    if isnan(main.model):
        return ""
    if main.name == CONCORDANCE.name:
        return _concordance_headline(main)
    against_constant = _difference(main, "constant")
    auc = next((x for x in errors.metrics if x.name == AUC.name), Measurement(AUC.name, float("nan")))
    if against_constant is None or main.model >= main.constant:
        if auc.model - _CLEAR * auc.model_se > 0.5:
            return (
                f"It ranks the rows better than chance, with an AUC of {auc.model:.2f}, but the "
                f"{main.name} of its probabilities is not below a constant's."
            )
        return "On these rows it does no better than a constant."
    parts = [against_constant]
    if not isnan(main.linear):
        parts.append(_difference(main, "linear") or "about the same as a linear model's")
    ranking = "" if isnan(auc.model) else f" Its AUC is {auc.model:.2f}."
    return f"Its {main.name} is {' and '.join(parts)}.{ranking}"


def _concordance_headline(x: Measurement) -> str:
    if x.model <= 0.5 or x.model - _CLEAR * x.model_se <= 0.5:
        return f"Its concordance is {x.model:.3f}, so on these rows it does not clearly beat guessing."
    if isnan(x.linear):
        return f"Its concordance is {x.model:.3f}, where guessing gives 0.5."
    gap = x.model - x.linear
    if abs(gap) < _SAME_CONCORDANCE:
        return f"Its concordance is {x.model:.3f}, about the same as a linear Cox model's."
    doubt = " (which could be chance)" if abs(gap) < _CLEAR * x.linear_difference_se else ""
    side = "above" if gap > 0 else "below"
    return f"Its concordance is {x.model:.3f}, which is {abs(gap):.3f} {side} a linear Cox model's{doubt}."


def _difference(loss: Measurement, rival: str) -> str | None:
    """A phrase such as "12% below a constant's", or None if the two are about the same."""
    theirs, se = getattr(loss, rival), getattr(loss, f"{rival}_difference_se")
    gap = abs(loss.model - theirs)
    if gap <= _SAME * theirs and not (gap > _CLEAR * se and gap >= 0.001 * theirs):
        return None
    size = "far" if theirs == 0 else f"{gap / theirs:.{0 if gap >= _SAME * theirs else 1}%}"
    doubt = " (which could be chance)" if gap < _CLEAR * se else ""
    return f"{size} {'below' if loss.model < theirs else 'above'} {RIVALS[rival]}'s{doubt}"


def figure(name: str, value: float, se: float) -> str:
    """A value of the named metric as its field writes it, with its standard error if it has one."""
    form = METRICS[name].form
    if form == "difference" and 0 < se < float("inf"):  # near 0, only the digits that the error allows count
        return _estimate(value, se, lambda x: f"{x:z,.{max(0, 1 - floor(log10(se)))}f}")
    if form in ("percent", "fraction"):
        return _estimate(value, se, percent if form == "percent" else "{:z.3f}".format)
    return _estimate(value, se, number, lambda x: number(x, 2))


def _estimate(value: float, se: float, show: Callable[[float], str], show_se: Callable | None = None) -> str:
    if not isfinite(value):
        return "n/a"
    return f"{show(value)} ± {(show_se or show)(se)}" if se > 1e-12 * abs(value) else show(value)


def _rivals(errors: Errors) -> dict[str, str]:
    return {key: title for key, title in RIVALS.items() if key != "linear" or errors.linear is not None}


def metric_table(errors: Errors, at_fit: Errors | None = None) -> Figures:
    """Each metric for the model and its baselines, and for the model when it was fitted."""
    rows = [["", *_rivals(errors).values(), *(["at fit time"] if at_fit else [])]]
    is_same_subject = at_fit and (at_fit.time, at_fit.positive) == (errors.time, errors.positive)
    for x in errors.metrics:
        pairs = [(getattr(x, key), getattr(x, f"{key}_se")) for key in _rivals(errors)]
        if at_fit:
            then = next((y for y in at_fit.metrics if y.name == x.name), Measurement(x.name, float("nan")))
            is_alike = is_same_subject or not METRICS[x.name].has_subject
            pairs.append((then.model if is_alike else float("nan"), then.model_se))
        rows.append([x.name, *(figure(x.name, *pair) for pair in pairs)])
    about = "" if errors.positive is None else f", for the class {errors.positive}"
    about += "" if errors.time is None else f", for the {errors.binned}"
    return Figures(f"Measured on {errors.measured_on}{about}, with standard errors", rows)


def bin_table(errors: Errors) -> Figures:
    """Each bin's observed mean beside what each model expected."""
    show = percent if (errors.binned or "").startswith(("probability", "risk")) else number
    rows = [["", "rows", "observed", *_rivals(errors).values()]]
    for k, x in enumerate(errors.bins, 1):
        expected = [show(getattr(x, key)) for key in _rivals(errors)]
        rows.append([str(k), f"{x.n_rows:,}", _estimate(x.observed, x.observed_se, show), *expected])
    parts = "decile" if len(errors.bins) == 10 else "group"
    return Figures(f"Observed against expected {errors.binned}, by {parts} of this model's prediction", rows)


def cut_off_table(errors: Errors) -> Figures:
    """What each threshold on the probability flags."""
    rows = [["cut-off", "flagged", "precision", "recall"]]
    for x in errors.cut_offs:
        shares = (x.flagged, x.flagged_se), (x.precision, x.precision_se), (x.recall, x.recall_se)
        rows.append([f"{x.threshold:g}", *(_estimate(*share, percent) for share in shares)])
    return Figures(f"Flagging each row whose probability of {errors.positive} reaches a cut-off", rows)


def segment_table(column: str, segments: Sequence[Segment]) -> Figures:
    """Observed against expected by one column."""
    rows = [["", "rows", "exposure", "observed", "expected", "ratio"]]
    for x in segments:
        totals = map(number, (x.exposure, x.observed, x.expected))
        rows.append([x.value, f"{x.n_rows:,}", *totals, _estimate(x.ratio, x.ratio_se, "{:.2f}".format)])
    return Figures(column, rows)


def tables(errors: Errors) -> list[Figures]:
    """The tables that follow the metrics, as far as the target has them."""
    return [table for table in (bin_table(errors), cut_off_table(errors)) if len(table.rows) > 1]


def error_lines(errors: Errors, at_fit: Errors | None = None) -> list[str]:
    """The metrics, the headline and the last of the other tables, as lines of text."""
    lines = [*_table_lines(metric_table(errors, at_fit)), *paragraph(headline(errors))]
    if at_fit:
        lines += paragraph(f"At fit time it was measured on {at_fit.measured_on}.")
    return lines + [line for table in tables(errors)[-1:] for line in _table_lines(table)]


def _table_lines(table: Figures) -> list[str]:
    return ["", *paragraph(f"{table.title}:"), *aligned([[*row, ""] for row in table.rows])]
