"""The sparsity paper's experiments. Inputs are standard normal, and the target is a small ReLU network."""

import numpy as np
from matplotlib.figure import Figure
from papers_common import curve, shared_legend

import normnet
from normnet import PlainNetwork, bounds, norms
from normnet.network.rescale import optimal_rescaling
from normnet.report import plot_network

PENALTIES = {"connection": "C0", "node": "C1"}
SIGMA = 0.5


def teacher(depth: int, sign: float = 1.0) -> PlainNetwork:
    """relu(x1 + x2) + sign * relu(x3 - x4) on 10 inputs. With sign -1, the two units can never merge."""
    first = np.zeros((2, 10))
    first[:, :4] = [[1, 1, 0, 0], [0, 0, 1, -1]]
    if sign > 0:
        return PlainNetwork([first, [1, 1], *[[1]] * (depth - 1)])
    return PlainNetwork([first, *[np.eye(2)] * (depth - 1), [1, -1]])


def least_norm(network: PlainNetwork, penalty: str) -> float:
    """The last layer's norm once the network is feasible for (3) or (6), at its best scaling."""
    return float(norms.layer_norms(optimal_rescaling(network, penalty), penalty).prod())


def sample(truth: PlainNetwork, n: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inputs, noise-free responses and noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, truth.n_inputs))
    signal = truth(X)
    return X, signal, SIGMA * rng.normal(size=signal.shape)


def mean_error_and_bound(
    penalty: str, n: int = 800, width: int = 16, depth: int = 1, sign: float = 1.0, draws: int = 8
) -> np.ndarray:
    """The err of the fit at the oracle r, and Corollary 1's bound on it."""
    truth, hidden, results = teacher(depth, sign), (width,) * depth, []
    norm = least_norm(truth, penalty)
    for seed in range(draws):
        X, signal, u = sample(truth, n, seed)
        r = normnet.effective_noise(X, u, penalty=penalty, hidden=hidden)
        fit = normnet.solve(X, signal + u, r=r, penalty=penalty, hidden=hidden, random_state=seed)
        results.append((bounds.prediction_error(fit.network, X, signal), bounds.oracle_bound(norm, r=r, n=n)))
    return np.mean(results, axis=0)


def error_against_size(figure: Figure) -> None:
    panels = [
        ("n", [50, 200, 800, 3200, 12800], "rows", "Sum of two units", 1),
        ("width", [2, 8, 32, 128], "width", "Sum of two units", 1),
        ("depth", [1, 2, 3, 4, 6], "hidden layers", "Sum of two units", 1),
        ("depth", [1, 2, 3, 4, 6], "hidden layers", "Their difference", -1),
    ]
    for axes, (name, sizes, label, title, sign) in zip(
        figure.subplots(1, 4, sharey=True), panels, strict=True
    ):
        axes.set(xlabel=label, title=title)
        for penalty, color in PENALTIES.items():
            errors, limits = np.transpose(
                [mean_error_and_bound(penalty, sign=sign, **{name: x}) for x in sizes]
            )
            curve(axes, sizes, errors, f"{penalty}: err", color=color)
            curve(axes, sizes, limits, f"{penalty}: Corollary 1", "--", color=color)
    figure.axes[0].set_ylabel("mean squared error")
    shared_legend(figure, 4)


def oracle_draw(penalty: str, seed: int, n: int = 200) -> tuple[float, float, float, float, float]:
    """r / r*, err, Theorem 1's bound, its full form, and the fit's objective less the truth's."""
    truth = teacher(1, -1)
    X, signal, u = sample(truth, n, seed)
    noise = normnet.effective_noise(X, u, penalty=penalty, hidden=(16,))
    ratio = 10 ** np.random.default_rng([seed, 1]).uniform(-2, 1)
    r, norm = ratio * noise, least_norm(truth, penalty)
    fit = normnet.solve(X, signal + u, r=r, penalty=penalty, hidden=(16,), random_state=seed)
    excess = fit.objective - (np.square(u).sum() + r * norm)
    fit_norm = norms.layer_norms(fit.network, penalty)[-1]
    full = bounds.local_oracle_bound(
        norm, r=r, n=n, effective_noise=noise, fit_norm=fit_norm, excess_objective=excess
    )
    return (
        ratio,
        bounds.prediction_error(fit.network, X, signal),
        bounds.oracle_bound(norm, r=r, n=n),
        full,
        excess,
    )


def oracle_inequality(figure: Figure, draws: int = 150) -> None:
    for axes, (penalty, color) in zip(figure.subplots(1, 2, sharey=True), PENALTIES.items(), strict=True):
        ratio, error, simple, full, excess = np.transpose(
            [oracle_draw(penalty, seed) for seed in range(draws)]
        )
        axes.loglog(ratio, error / simple, "x", color="gray", label="err / Theorem 1 as printed")
        axes.loglog(ratio, error / full, ".", color=color, label=f"{penalty}: err / full form")
        axes.axhline(1, color="black", linewidth=0.8)
        axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
        axes.set(xlabel="r / effective noise", title=penalty)
        print(f"{penalty}: {np.sum(excess > 0)} of {draws} fits end above the truth's objective")
        shares = {
            "full form": error / full,
            "as printed, r >= r*": (error / simple)[ratio >= 1],
            "as printed, r < r*": (error / simple)[ratio < 1],
        }
        for name, share in shares.items():
            print(f"  {name}: fails in {np.sum(share > 1)} of {len(share)}; err / bound <= {share.max():.2f}")
        print(f"  median r / r* of the 10 least errors: {np.median(ratio[np.argsort(error)[:10]]):.2f}")
    shared_legend(figure, 3)


def noise_and_bounds(n: int = 300, d: int = 10, draws: int = 100) -> list[float]:
    rng = np.random.default_rng(0)
    X, hidden = rng.normal(size=(n, d)), (32,)
    searched = [normnet.effective_noise(X, u, hidden=hidden) for u in rng.normal(size=(draws, n))]
    rates = [bounds.effective_noise_rate(X, hidden=hidden, penalty=penalty).order for penalty in PENALTIES]
    return [np.quantile(searched, 0.95), bounds.effective_noise_bound(X, 1.0, depth=1), *rates]


def effective_noise(figure: Figure) -> None:
    lines = {
        "searched, 95% quantile": ("o-", "black"),
        "effective_noise_bound": ("--", "C2"),
        "Proposition 2, connection": (":", "C0"),
        "Proposition 2, node": (":", "C1"),
    }
    panels = [("n", [30, 100, 300, 1000, 3000], "rows"), ("d", [3, 10, 30, 100, 300], "inputs")]
    for axes, (name, sizes, label) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        axes.set(xlabel=label, title=f"Effective noise against {label}")
        results = np.transpose([noise_and_bounds(**{name: x}) for x in sizes])
        for (line, (style, color)), values in zip(lines.items(), results, strict=True):
            curve(axes, sizes, values, line, style, color=color)
    shared_legend(figure, 4)


def two_kinds_of_sparsity(figure: Figure, n: int = 2000, r: float = 10.0) -> None:
    """Both estimators on one table, whose three outputs depend on 5 of its 10 inputs."""
    rng = np.random.default_rng(0)
    first = np.pad(rng.normal(size=(4, 5)), [(0, 0), (0, 5)])
    X, signal, u = sample(PlainNetwork([first, rng.normal(size=(3, 4))]), n, 0)
    figure.set_figheight(5.4)
    for half, penalty in zip(figure.subfigures(1, 2), PENALTIES, strict=True):
        fit = normnet.solve(X, signal + u, r=r, penalty=penalty, hidden=(8, 8), random_state=0).network
        panels = half.subplot_mosaic("nnn;012", height_ratios=[3, 1], width_ratios=[10, 8, 8])
        half.suptitle(f"{penalty}-sparse")
        plot_network(fit, panels["n"])
        for k, weight in enumerate(fit.weights):
            panels[str(k)].imshow(weight != 0, cmap="Greys", vmin=-0.1, vmax=1.2)
            panels[str(k)].set_title(f"non-zeros of T{k}", fontsize=9)
            panels[str(k)].set_axis_off()
        live, error = fit.compact()[0], bounds.prediction_error(fit, X, signal)
        possible = sum(weight.size for weight in live.weights)
        print(f"{penalty}: {live}, of {possible} among its live nodes; err {error:.3f}")
