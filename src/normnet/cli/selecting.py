"""`normnet select`: which columns matter?"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import normnet
from normnet.cli import summaries, terminal
from normnet.cli.dataset import load
from normnet.cli.options import FileOptions, Roles
from normnet.report.summary import summarize
from normnet.wording import listed, paragraph, paragraphs

_OFTEN = 0.2  # a column that this share of subsamples select is worth a mention


def run(
    table: Path, options: FileOptions, roles: Roles, params: dict[str, Any], stability: bool, as_json: bool
) -> None:
    false_alarm = params["false_alarm"]
    if not 0 < false_alarm < 1:
        raise ValueError(f"--false-alarm is a chance between 0 and 1, not {false_alarm:g}")
    data, rows = load(table, options, roles).settled()
    if not as_json:
        terminal.show(paragraphs(data.notes))
    estimator = data.fit(rows, {"alpha": "noise", **params})
    summary = summarize(estimator.to_saved(), rows, data.target)
    frequencies = None
    if stability:
        terminal.step("Selecting again on subsamples")
        shares = normnet.stability_selection(
            estimator, **rows.for_refit(estimator.predictor_), n_jobs=params["n_jobs"]
        )
        frequencies = dict(zip(data.columns, map(float, shares), strict=True))
    selected = [column.name for column in summary.columns]
    if as_json:
        told = {key: asdict(summary)[key] for key in ("target", "task", "n_columns", "columns", "giveaways")}
        more = {
            "selected": selected,
            "false_alarm": false_alarm,
            "stability": frequencies,
            "notes": data.notes,
        }
        print(terminal.as_json({**told, "n_rows": len(data.y), **more}))
        return
    terminal.show(
        [
            *summaries.column_lines(summary, "selected", frequencies),
            *_runners_up(frequencies or {}, selected),
            "",
            *paragraph(_meaning(bool(selected), false_alarm)),
            *summaries.warning_lines(summary),
        ]
    )


def discover(
    table: Path, options: FileOptions, roles: Roles, fdr: float, seed: int, n_jobs: int, as_json: bool
) -> None:
    """Print the columns that `normnet.discover` lists at this false discovery rate."""
    if not 0 < fdr < 1:
        raise ValueError(f"--fdr is a share between 0 and 1, such as 0.1, not {fdr:g}")
    data, rows = load(table, options, roles).settled()
    if not as_json:
        terminal.show(paragraphs(data.notes))
    found = normnet.discover(
        rows.table,
        rows.y,
        fdr,
        rows.group_labels,
        seed,
        sample_weight=rows.weights,
        task=data.task,
        n_jobs=n_jobs,
    )
    if not as_json:
        terminal.show(["", *str(found).split("\n")])
        return
    names = list(data.columns)
    columns = [
        {
            "name": name,
            "p_value": float(found.p_values[j]),
            "q_value": float(found.q_values[j]),
            "cluster": int(found.clusters[j]),
            "tested": bool(found.tested[j]),
        }
        for j, name in enumerate(names)
    ]
    told = {
        "target": data.target,
        "task": data.task,
        "n_rows": len(data.y),
        "n_columns": len(names),
        "fdr": fdr,
        "selected": [names[j] for cluster in found.discoveries for j in cluster],
        "columns": columns,
        "assumptions": found.assumptions,
        "notes": data.notes,
    }
    print(terminal.as_json(told))


def _runners_up(frequencies: dict[str, float], selected: list[str]) -> list[str]:
    often = sorted(frequencies.keys() - selected, key=lambda name: (-frequencies[name], name))
    names = [f"{name} ({frequencies[name]:.0%})" for name in often if frequencies[name] >= _OFTEN]
    return paragraph(f"Not selected, but often in subsamples: {listed(names, 20)}.") if names else []


def _meaning(found_any: bool, false_alarm: float) -> str:
    if not found_any:
        return "No column stands out from noise. A weak effect may need more rows to show."
    return (
        f"If no column mattered, the chance of selecting any would be at most {100 * false_alarm:g}%. "
        "That covers the list as a whole, not each column in it."
    )
