"""The residual paper's experiments. Inputs lie in the unit cube, and biases stand for the constant input."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure
from papers_common import curve, shared_legend

import normnet
from normnet import PlainNetwork, bounds, norms
from normnet.network import Network
from normnet.network.constructions import sample_units, to_deep_plain, to_residual

INPUTS = 5
STRENGTHS = (1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1)  # as shares of the strength that gives a constant
# Table 1's norms on the paper's architectures, and last a control that tells the norm from the architecture.
ESTIMATORS = [
    ("weighted_path", "residual", norms.weighted_path_norm),
    ("path", "residual", norms.path_norm),
    ("spectral", "plain", norms.spectral_complexity),
    ("variational", "plain", norms.variational_norm),
    ("path", "plain", norms.path_norm),
]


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


def validated_fit(name: str, architecture: str, depth: int, X: np.ndarray, y: np.ndarray, n: int) -> Network:
    """Estimator (4.4) under one norm on the first n rows, at the strength that is best on the other rows."""
    options = {
        "penalty": name,
        "architecture": architecture,
        "hidden": (16,) * (depth if architecture == "residual" else depth - 1),
        "bias": True,
        "intercept": True,
        "random_state": 0,
    }
    largest = normnet.r_max(X[:n], y[:n], **options | {"hidden": options["hidden"][:1]})
    fits = [
        normnet.solve(X[:n], y[:n], r=share * largest, restarts=1, max_iter=1200, **options).network
        for share in STRENGTHS
    ]
    errors = [bounds.prediction_error(fit, X[n:], y[n:]) for fit in fits]
    print(f"{STRENGTHS[np.argmin(errors)]:g}", end=" ", flush=True)
    return fits[np.argmin(errors)]


def estimators_against_depth(figure: Figure, n: int = 300, draws: int = 5) -> None:
    """Train under each of Table 1's norms, on noisy rows. The inputs are centred, to lie in [-1, 1]."""
    depths, target = [2, 4, 8], barron_target()
    X_new = np.random.default_rng(1).random((5000, INPUTS))
    center, scale = target(X_new).mean(), target(X_new).std()
    errors, sizes = np.zeros((2, len(ESTIMATORS), len(depths), draws))
    print("the chosen shares of r_max:")
    for (i, (name, architecture, norm)), (j, depth) in product(enumerate(ESTIMATORS), enumerate(depths)):
        print(f"  {name}, {architecture}, L = {depth}:", end=" ")
        for draw in range(draws):
            rng = np.random.default_rng([2, draw])
            X = rng.random((2 * n, INPUTS))
            y = (target(X) - center) / scale + 0.3 * rng.normal(size=(2 * n, 1))
            fit = validated_fit(name, architecture, depth, 2 * X - 1, y, n)
            errors[i, j, draw] = bounds.prediction_error(fit, 2 * X_new - 1, (target(X_new) - center) / scale)
            sizes[i, j, draw] = norm(fit)
        print()
    print(
        f"the standard errors of the errors are {errors.std(axis=2, ddof=1).max() / draws**0.5:.3f} at most"
    )
    psi = np.transpose([table_psi(depth, 16, n) for depth in depths])
    panels = {
        "Squared error on new rows": errors.mean(axis=2),
        "The norm that was penalised": np.median(sizes, axis=2),
        "Norm times psi / sqrt(n)": np.median(sizes, axis=2)[:-1] * psi / np.sqrt(n),
    }
    for axes, (title, values) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.set(xlabel="depth L", title=title)
        for (name, architecture, _), line in zip(ESTIMATORS, values, strict=False):
            curve(axes, depths, line, f"{name.replace('_', ' ')}, {architecture}")
    shared_legend(figure, 5)
