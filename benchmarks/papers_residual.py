"""The residual paper's experiments. Inputs lie in the unit cube, and biases stand for the constant input."""

import numpy as np
from matplotlib.figure import Figure
from papers_common import curve, shared_legend

import normnet
from normnet import PlainNetwork, bounds, norms
from normnet.network import Network
from normnet.network.constructions import sample_units, to_deep_plain, to_residual

INPUTS = 5


def barron_target(units: int = 2000) -> PlainNetwork:
    """Nearly a multiple of the distance from the cube's centre, with a Barron norm of at most 1."""
    directions = np.random.default_rng(0).normal(size=(units, INPUTS))
    target = PlainNetwork([directions, np.ones(units)], [-directions.sum(axis=1) / 2, None])
    outer = np.full(units, 1 / bounds.barron_norm_bound(target))
    return target.with_parameters([directions, outer], target.biases)


def train(X: np.ndarray, y: np.ndarray, hidden: tuple[int, ...], architecture: str = "residual") -> Network:
    """A fit under a light penalty, which `solve` takes on the scale of the sum for a plain network."""
    penalty, r = ("weighted_path", 1e-6) if architecture == "residual" else ("path", 3e-6 * len(X))
    return normnet.solve(X, y, r=r, penalty=penalty, hidden=hidden, bias=True, random_state=0).network


def rademacher(figure: Figure, n: int = 1000) -> None:
    rng, sizes = np.random.default_rng(0), [3, 10, 30, 100, 300]
    designs = {
        "Uniform on the cube": rng.random,
        "Corners of [-1, 1]^d": lambda size: rng.choice([-1.0, 1], size),
    }
    for axes, (title, draw) in zip(figure.subplots(1, 2, sharey=True), designs.items(), strict=True):
        axes.set(xlabel="inputs, with the constant", title=title)
        rows = [draw((n, d - 1)) for d in sizes]
        for factor, style in ((3, "o-"), (1, "x-")):
            found = [
                normnet.rademacher_complexity(X, factor=factor, bias=True, random_state=0).mean for X in rows
            ]
            curve(axes, sizes, found, f"estimate, factor {factor}", style, color="black")
        sharp = [bounds.general_rademacher_bound(1, bounds.sharp_psi(d), n=n) for d in sizes]
        curve(axes, sizes, sharp, "sharp_psi", "--", color="C2")
        curve(
            axes,
            sizes,
            [bounds.rademacher_bound(1, n=n, d=d) for d in sizes],
            "Theorem 2.10",
            "--",
            color="C3",
        )
    figure.axes[0].set_ylabel("complexity of the unit ball")
    shared_legend(figure, 4)


def approximation(figure: Figure) -> None:
    target, rng, sizes = barron_target(), np.random.default_rng(1), [4, 8, 16, 32, 64, 128]
    X, X_new = rng.random((2, 2000, INPUTS))
    y, y_new = target(X), target(X_new)
    print(f"the target's variance is {y_new.var():.3g}")
    families = {
        "constructed": [[to_residual(sample_units(target, M, i), 4) for i in range(30)] for M in sizes]
    }
    for blocks in (1, 4):
        families[f"trained, L = {blocks}"] = [[train(X, y, (M // blocks,) * blocks)] for M in sizes]
    panels = {
        "Squared error on new rows": (
            [bounds.approximation_bound(1, width=M) for M in sizes],
            lambda network: bounds.prediction_error(network, X_new, y_new),
        ),
        "Weighted path norm": (
            [bounds.reference_norm("weighted_path", 1)] * len(sizes),
            norms.weighted_path_norm,
        ),
    }
    for axes, (title, (limits, measure)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.set(xlabel="units, Lm", title=title)
        curve(axes, sizes, limits, "Theorem 2.7", "--", color="C3")
        for color, (name, family) in zip(("black", "C0", "C1"), families.items(), strict=True):
            curve(
                axes,
                sizes,
                [np.mean([measure(f) for f in networks]) for networks in family],
                name,
                color=color,
            )
    shared_legend(figure, 4)


def table_norms(residual: Network, plain: Network) -> list[float]:
    """Table 1's four norms, each on the architecture that the paper measures with it."""
    return [
        norms.weighted_path_norm(residual),
        norms.path_norm(residual),
        norms.spectral_complexity(plain),
        norms.variational_norm(plain),
    ]


def constructed_norms(depth: int, width: int) -> list[float]:
    # The plain network spends width on the inputs, the constant and two sums.
    two_layer = sample_units(barron_target(), (width - INPUTS - 3) * (depth - 1), 0)
    return table_norms(to_residual(two_layer, depth), to_deep_plain(two_layer, depth))


def trained_norms(depth: int, width: int) -> list[float]:
    X = np.random.default_rng(1).random((500, INPUTS))
    y = barron_target()(X)
    fits = train(X, y, (width,) * depth), train(X, y, (width,) * (depth - 1), "plain")
    left = [bounds.prediction_error(fit, X, y) / y.var() for fit in fits]
    print(f"L = {depth}: training leaves {left[0]:.3f} (residual) and {left[1]:.3f} (plain) of the variance")
    return table_norms(*fits)


def table_psi(depth: int, width: int, n: int = 10**6) -> list[float]:
    psi = [bounds.paper_psi(name, d=INPUTS + 1, depth=depth, width=width, n=n) for name in bounds.TABLE_NORMS]
    return [x.order if isinstance(x, bounds.Rate) else x for x in psi]


def norms_against_depth(figure: Figure, width: int = 16) -> None:
    depths = [2, 4, 8, 16, 32]
    built = np.array([constructed_norms(L, width) for L in depths])
    panels = {
        "The constructions": built,
        "Trained networks": [trained_norms(L, width) for L in depths],
        "The constructions, times psi": built * [table_psi(L, width) for L in depths],
    }
    for axes, (title, values) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.set(xlabel="depth L", title=title)
        for name, line in zip(bounds.TABLE_NORMS, np.transpose(values), strict=True):
            curve(axes, depths, line, name.replace("_", " "))
    sharp = built[:, 1] * [bounds.sharp_psi(INPUTS + 1, L) for L in depths]
    curve(figure.axes[-1], depths, sharp, "path, with sharp_psi", "o--", color="C1")
    shared_legend(figure, 5)
