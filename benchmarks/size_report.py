"""The tables and the picture of error against size, and how well the path's errors track test errors."""

import numpy as np
import tables
from common import ROOT, by_columns, geometric_mean, summarised
from comparison_report import GREY, OURS, TITLES, Results
from matplotlib.figure import Figure
from scipy.stats import spearmanr
from sizes import BUDGETS, CURVES, within

PICTURE = ROOT / "docs" / "figures" / "size.png"
LINES = {"normnet": ("normnet", OURS), "lightgbm-cut": ("LightGBM, cut", "#2563eb"), "lasso": ("Lasso", GREY)}


def ratios_within(results, model, names, budget):
    """By table, the error of a model's best point within the budget over default CatBoost's."""
    ratios = dict.fromkeys(names)
    for name in names:
        own, theirs = results.splits(model, name), results.splits("catboost", name)
        if shared := own.keys() & theirs.keys():
            errors = [(within(own[k]["curve"], budget), theirs[k]["error"]) for k in shared]
            ratios[name] = float(np.divide(*np.sum(errors, axis=0)))
    return ratios


def whole(results, model, names):
    """A default model's median size, its mean error over CatBoost's, and the count of its tables."""
    ratios = {x: ratio for x in names if (ratio := results.ratio("error", model, "catboost", x))}
    if not ratios:
        return None
    size = np.median([results.mean("weights", model, name) for name in ratios])
    return float(size), geometric_mean(ratios.values()), len(ratios)


def beside_ebm(results, names):
    """EBM and normnet's default, each as from `whole`, on the splits where EBM finished."""
    finished = {(name, split) for name in names for split in results.splits("ebm", name)}
    shared = Results({fit: row for fit, row in results.fits.items() if (fit.table, fit.split) in finished})
    pair = [whole(shared, model, shared.fitted(names)) for model in ("ebm", "normnet")]
    return pair if all(pair) else None


def by_budget(results):
    held_back, developed = results.fitted(tables.HELD_BACK), results.fitted(tables.DEVELOPMENT)
    columns = {"normnet": ("normnet", held_back)}
    columns |= {label: (model, held_back) for model, (label, _) in CURVES.items()}
    columns["normnet, development tables"] = "normnet", developed
    cells = {
        title: {f"{x:,}": summarised(ratios_within(results, model, names, x)) for x in BUDGETS[::-1]}
        for title, (model, names) in columns.items()
    }
    text = by_columns("Numbers, at most", cells)
    if pair := beside_ebm(results, held_back):
        theirs, ours = (f"{error:.3f} with {size:,.0f}" for size, error, _ in pair)
        text += (
            f"\n\nEBM finished on {pair[0][2]} small held-back tables. Its error there is {theirs} numbers "
            f"in the median. On the same splits, that of normnet's default is {ours}."
        )
    return text


def tracking(results, names):
    """How the paths' estimates compare with their test errors, over all fits to these tables."""
    levels, ranks, misses, regrets = {}, [], [], {}
    for name in names:
        at_default = []
        for row in results.splits("normnet", name).values():
            _, estimated, tested = np.transpose(row["curve"][:-1])  # the last point is the constant
            k = row["point"]
            at_default.append((estimated[k], tested[k], tested.min()))
            if len(tested) > 2:
                ranks.append(spearmanr(estimated, tested).statistic)
                misses.append(np.abs(np.delete(estimated / estimated[k] / (tested / tested[k]), k) - 1))
        estimate, error, least = np.sum(at_default, axis=0)
        levels[name], regrets[name] = estimate / error, error / least
    return {
        "Estimate over test error, at the default": summarised(
            levels, lambda known, key: max(known, key=lambda name: abs(np.log(key(name))))
        ),
        "Rank correlation along a path, median": f"{np.nanmedian(ranks):.2f}",
        "Miss in a point's error relative to the default's: median, 9th decile": "{:.1%}, {:.1%}".format(
            *np.quantile(np.concatenate(misses), [0.5, 0.9])
        ),
        "The default's test error over the least on its path": summarised(regrets),
    }


def draw(results, path):
    names = results.fitted(tables.HELD_BACK)
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.axhline(1, color="0.6", linewidth=1, linestyle="--", zorder=0)
    beside = {"textcoords": "offset points", "fontsize": 10}
    axes.annotate("CatBoost at its defaults", (BUDGETS[0], 1), (0, 4), color="0.35", **beside)
    for model, (label, colour) in LINES.items():
        ratios = [list(filter(None, ratios_within(results, model, names, x).values())) for x in BUDGETS]
        if ratios[0]:
            label += f" ({len(ratios[0])} tables)" * (len(ratios[0]) < len(names))
            means, width = list(map(geometric_mean, ratios)), 2.6 if model == "normnet" else 1.6
            axes.plot(BUDGETS, means, "o-", color=colour, linewidth=width, markersize=4, label=label)
    default = whole(results, "normnet", names)[:2]
    axes.plot(*default, "*", color=OURS, markersize=13, label="normnet's default, at its median size")
    if pair := beside_ebm(results, names):
        theirs, ours = pair
        hollow = {"color": "#15803d", "markerfacecolor": "white"}
        axes.plot(*theirs[:2], "D", markersize=6, label=f"EBM, on {theirs[2]} small tables", **hollow)
        axes.plot(*ours[:2], "*", markersize=11, label="normnet's default, on those tables", **hollow)
    axes.set_xscale("log")
    axes.set_xticks(
        x := [x for x in (*BUDGETS, 10_000, 30_000) if x < axes.get_xlim()[1]], map("{:,}".format, x)
    )
    axes.minorticks_off()
    axes.grid(axis="y", color="0.93")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(
        f"Error against size, on {len(names)} tables that normnet was not developed on", fontsize=11
    )
    axes.set_xlabel("Numbers in the model, at most")
    axes.set_ylabel("Test error over CatBoost's (lower is better)")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=150)


def write(results):
    """Draw the picture, and return the tables as Markdown, by their marker in the docs."""
    draw(results, PICTURE)
    picture = f"![Test error against the count of numbers in a model](figures/{PICTURE.name})"
    groups = {title: names for title, group in TITLES.items() if (names := results.fitted(group))}
    return {
        "size": f"{picture}\n\n{by_budget(results)}",
        "path-errors": by_columns("`path_.errors`", {x: tracking(results, groups[x]) for x in groups}),
    }
