"""The comparison's tables and picture. Every ratio compares two models on the same splits."""

import numpy as np
import tables
from common import ROOT, by_columns, geometric_mean, rounded, summarised, table
from contenders import MODELS
from matplotlib.figure import Figure

PICTURE = ROOT / "docs" / "figures" / "ordinary.png"
PEERS = [model for model in MODELS if model != "normnet"]
TITLES = {"Held-back tables": tables.HELD_BACK, "Development tables": tables.DEVELOPMENT}
PANELS = {
    "tables that normnet was not developed on": tables.HELD_BACK,
    "tables that it was developed on": tables.DEVELOPMENT,
}
OURS, GREY = "#c2410c", "#475569"


class Results:
    """The cached fits, and the ratios between them. A ratio is None where two models share no split."""

    def __init__(self, fits):
        self.fits = fits

    def splits(self, model, name):
        """A model's finished fits to a table, by split."""
        return {
            fit.split: row
            for fit, row in self.fits.items()
            if fit[:2] == (model, name) and fit.seed == fit.split and row["error"] is not None
        }

    def mean(self, key, model, name):
        return float(np.mean([row[key] for row in self.splits(model, name).values()]))

    def ratio(self, key, model, other, name):
        """One model's mean `key` over another's, on the splits where both have it."""
        top, bottom = self.splits(model, name), self.splits(other, name)
        shared = [split for split in top if key in top[split] and key in bottom.get(split, ())]
        if not shared:
            return None
        return sum(top[split][key] for split in shared) / sum(bottom[split][key] for split in shared)

    def over_best(self, name):
        """normnet's error over that of the peer that did best against it."""
        ratios = [self.ratio("error", "normnet", peer, name) for peer in PEERS]
        return max(filter(None, ratios), default=None)

    def seed_gap(self, name):
        """How far the worst seed's error lies above the best one's, on split 0."""
        errors = [row["error"] for fit, row in self.fits.items() if fit[:3] == ("normnet", name, 0)]
        return max(errors) / min(errors) - 1 if len(errors) > 1 else None

    def fitted(self, names):
        return [name for name in names if self.splits("normnet", name)]

    def overview(self, names):
        """The summary's cells for these tables, by row label."""
        cells = {"Tables": len(names)}
        for peer in PEERS:
            ratios = {name: self.ratio("error", "normnet", peer, name) for name in names}
            cells[f"Error over {MODELS[peer][0]}"] = summarised(ratios)
        cells["Error over the best peer"] = summarised({name: self.over_best(name) for name in names})
        cells["Tables where a peer is ahead"] = sum((self.over_best(name) or 0) > 1 for name in names)
        seconds = {name: self.mean("seconds", "normnet", name) for name in names}
        cells["CPU seconds per fit"] = summarised(seconds, max, " s")
        cells["Median weights"] = int(np.median([self.mean("weights", "normnet", x) for x in names]))
        return cells

    def summary(self):
        groups = TITLES | {"Held back: fresh": tables.FRESH, "Held back: unseen": tables.UNSEEN}
        fitted = {title: self.fitted(group) for title, group in groups.items()}
        return by_columns("normnet", {x: self.overview(names) for x, names in fitted.items() if names})

    def peer_cell(self, peer, name):
        ratio = self.ratio("error", "normnet", peer, name)
        if ratio is None:
            given_up = [row["seconds"] for fit, row in self.fits.items() if fit[:2] == (peer, name)]
            return f"unfinished ({max(given_up):.0f})" if given_up and not self.splits(peer, name) else ""
        text = f"**{ratio:.3f}**" if ratio > 1 else f"{ratio:.3f}"
        is_partial = len(self.splits(peer, name)) < len(self.splits("normnet", name))
        return f"{text} ({rounded(self.mean('seconds', peer, name))}){'†' if is_partial else ''}"

    def details(self, group):
        """A row per table: normnet's figures, and its error over each peer's beside that peer's seconds."""
        names, rows = self.fitted(tables.GROUPS[group]), []
        peers = [peer for peer in PEERS if any(self.peer_cell(peer, name) for name in names)]
        for name in names:
            size = "{:,} x {}".format(*tables.load(name).X.shape)
            error, seconds, weights = (self.mean(x, "normnet", name) for x in ("error", "seconds", "weights"))
            rows.append([name, size, error, seconds, round(weights)])
            rows[-1] += [self.peer_cell(peer, name) for peer in peers]
        header = [f"{group.capitalize()} tables", "Size", "Error", "Seconds", "Weights"]
        return table(header + [f"/ {MODELS[peer][0]}" for peer in peers], rows)

    def predicting_and_seeds(self):
        rows, speeds = [], {}
        for name in self.fitted(tables.PREDICTED):
            seconds = [self.splits(x, name).get(0, {}).get("predicting", "") for x in ("normnet", "lightgbm")]
            speed, gap = self.ratio("predicting", "lightgbm", "normnet", name), self.seed_gap(name)
            speeds[name] = speed
            rows.append(
                [name, *seconds, f"{speed:.1f}x" if speed else "", "" if gap is None else f"{gap:.1%}"]
            )
        rows.append(["**all**", "", "", summarised(speeds, min, "x"), ""])
        return table(["Table", "normnet predicts, s", "LightGBM, s", "Faster by", "Gap between seeds"], rows)

    def points(self, group):
        """Each model's (label, seconds, error over CatBoost's), as geometric means over a group's tables.

        Seconds come from ratios to CatBoost's, so that a model that left out some tables is comparable.
        """
        names = [name for name in self.fitted(group) if self.splits("catboost", name)]
        for model, (label, _) in MODELS.items():
            if own := [name for name in names if self.ratio("error", model, "catboost", name)]:
                scale = geometric_mean(self.mean("seconds", "catboost", name) for name in names)
                seconds, error = (
                    geometric_mean(self.ratio(key, model, "catboost", name) for name in own)
                    for key in ("seconds", "error")
                )
                yield (
                    label + (f"\n({len(own)} of {len(names)})" if own != names else ""),
                    seconds * scale,
                    error,
                )


def draw(results, path):
    """Error against time, in a panel for the held-back tables and one for the others."""
    panels = {title: points for title, group in PANELS.items() if (points := list(results.points(group)))}
    figure = Figure(figsize=(1.5 + 4 * len(panels), 3.8), layout="constrained")
    row = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, points) in zip(row, panels.items(), strict=True):
        axes.axhline(1, color="0.85", linewidth=1, zorder=0)
        for label, seconds, error in points:
            is_ours = label.startswith("normnet")
            colour, weight = (OURS, "bold") if is_ours else (GREY, "normal")
            axes.scatter(seconds, error, s=80 if is_ours else 45, color=colour)
            # The slow peers lie close together, so their labels go to opposite sides.
            is_below = is_ours or label.startswith("EBM")
            axes.annotate(
                label,
                (seconds, error),
                xytext=(0, -8 if is_below else 7),
                textcoords="offset points",
                ha="center",
                va="top" if is_below else "bottom",
                color=colour,
                weight=weight,
            )
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.margins(0.14, 0.24)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(f"{len(results.fitted(PANELS[title]))} {title}", fontsize=11)
        axes.set_xlabel("CPU seconds to fit, on one thread")
    row[0].set_ylabel("Test error over CatBoost's (lower is better)")
    figure.savefig(path, dpi=150)


def write(results):
    """Draw the picture, and return the tables as Markdown, by their marker in the docs."""
    draw(results, PICTURE)
    details = [results.details(group) for group, names in tables.GROUPS.items() if results.fitted(names)]
    picture = f"![Each model's test error against its time to fit](figures/{PICTURE.name})"
    return {
        "ordinary": results.summary(),
        "ordinary-tables": "\n\n".join([picture, *details]),
        "ordinary-predicting": results.predicting_and_seeds(),
    }
