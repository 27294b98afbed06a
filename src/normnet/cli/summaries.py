"""A model's summary as lines of text."""

from collections.abc import Mapping

from normnet.cli.terminal import option
from normnet.report import comparison
from normnet.report.summary import Summary
from normnet.wording import aligned, paragraph, paragraphs, percent

_LISTED = 25


def column_lines(summary: Summary, verb: str, frequencies: Mapping[str, float] | None = None) -> list[str]:
    """List the columns. A long list is cut to the most important ones and those with a remark."""
    heading = f"Columns {verb}: {len(summary.columns):,} of {summary.n_columns:,}"
    limit = _LISTED if verb == "used" else len(summary.columns)
    shown = [column for i, column in enumerate(summary.columns) if i < limit or column.remark]
    if not shown:
        return ["", f"{heading}."]
    rows = [
        [x.name, percent(x.importance), *([f"{frequencies[x.name]:.0%}"] if frequencies else []), x.remark]
        for x in shown
    ]
    if frequencies:
        rows.insert(0, ["", "importance", "stability", ""])
    rest = len(summary.columns) - len(shown)
    lines = ["", f"{heading}{'' if frequencies else ', by importance'}:", *aligned(rows)]
    return [*lines, f"  and {rest:,} more, which --json lists"] if rest else lines


def guarantee_lines(summary: Summary) -> list[str]:
    guarantee = summary.guarantee or summary.stand_in_guarantee
    if guarantee is None:
        return []
    assumed = paragraphs(guarantee.assumptions, "  - ")
    return [
        "",
        f"{guarantee.title}:",
        *paragraph(" ".join(guarantee.sentences), "  "),
        "  It assumes that:",
        *assumed,
    ]


def coverage_lines(summary: Summary) -> list[str]:
    return ["", *paragraph(" ".join(summary.coverage))] if summary.coverage else []


def warning_lines(summary: Summary) -> list[str]:
    if not summary.giveaways:
        return []
    return [
        "",
        *paragraph(f"Warning: {summary.warning()} To leave such columns out, add:"),
        f"  {option('--drop', summary.giveaways)}",
    ]


def model_lines(summary: Summary) -> list[str]:
    return [
        *(comparison.error_lines(summary.errors) if summary.errors else []),
        *column_lines(summary, "used"),
        "",
        f"Network: {summary.size()}.",
        *guarantee_lines(summary),
        *coverage_lines(summary),
        *warning_lines(summary),
    ]
