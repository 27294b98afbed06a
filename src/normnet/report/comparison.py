"""Measured errors in words: the headline, and the tables that the terminal and the page print."""

from math import isfinite, isnan

from normnet.report.errors import Errors, Measurement
from normnet.report.metrics import AUC, CONCORDANCE, METRICS
from normnet.report.words import number, percent

_SAME = 0.02  # a smaller relative difference is not worth a mention, unless it is beyond doubt
_SAME_CONCORDANCE = 0.003
_CLEAR = 2.0  # standard errors by which a difference must stand out from chance
_RIVALS = {"model": "this model", "linear": "a linear model", "constant": "a constant"}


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
    return f"{size} {'below' if loss.model < theirs else 'above'} {_RIVALS[rival]}'s{doubt}"


def figure(name: str, value: float) -> str:
    """A value of the named metric, as its field writes it."""
    if not isfinite(value):
        return "n/a"
    form = METRICS[name].form
    return percent(value) if form == "percent" else f"{value:z.3f}" if form == "fraction" else number(value)


def uncertainty(name: str, se: float) -> str:
    """A standard error as "± 0.012", or nothing if it is undefined."""
    if not isfinite(se):
        return ""
    return f"± {number(se, 2) if METRICS[name].form == 'number' else figure(name, se)}"


def rivals(errors: Errors) -> dict[str, str]:
    """The fields of a `Measurement` that were measured, with their headings."""
    return {key: title for key, title in _RIVALS.items() if key != "linear" or errors.linear is not None}


def metric_table(errors: Errors) -> list[list[str]]:
    """A heading row, and then each metric with its standard error for the model and its baselines."""
    table = [["", *rivals(errors).values()]]
    for x in errors.metrics:
        pairs = [(getattr(x, key), getattr(x, f"{key}_se")) for key in rivals(errors)]
        table.append([x.name, *(f"{figure(x.name, v)} {uncertainty(x.name, se)}".strip() for v, se in pairs)])
    return table


def bin_title(errors: Errors) -> str:
    """What `bin_table` shows."""
    parts = "decile" if len(errors.bins) == 10 else "group"
    return f"Observed against expected {errors.binned}, by {parts} of this model's prediction"


def bin_table(errors: Errors) -> list[list[str]]:
    """A heading row, and then each bin's observed mean beside what each model expected. Empty if none."""
    if not errors.bins:
        return []
    show = percent if (errors.binned or "").startswith("probability") else number
    table = [["", "rows", "observed", *rivals(errors).values()]]
    for k, x in enumerate(errors.bins):
        doubt = f" ± {show(x.observed_se)}" if x.observed_se > 0 else ""
        expected = [show(getattr(x, key)) for key in rivals(errors)]
        table.append([str(k + 1), f"{x.n_rows:,}", show(x.observed) + doubt, *expected])
    return table
