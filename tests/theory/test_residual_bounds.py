from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, stats

from normnet import bounds, norms

quick = settings(max_examples=40, deadline=None, derandomize=True)
sizes = {"n": st.integers(2, 10**9), "d": st.integers(1, 10**5), "delta": st.floats(1e-9, 0.999)}
n, d = 10**6, 10


def test_worked_a_posteriori_bounds():
    assert bounds.rho(d) == approx(2.447747)
    assert bounds.rademacher_bound(10, n=n, d=d) == approx(0.0734324)
    assert bounds.general_rademacher_bound(10, bounds.sharp_psi(d), n=n) == approx(0.0271620, abs=1e-7)
    assert bounds.a_posteriori_gap(10, n=n, d=d) == approx(0.351390)
    assert bounds.sharp_gap(10, bounds.sharp_psi(d), n=n) == approx(0.110610, abs=1e-6)
    assert bounds.uniform_deviation(0.01, n=n) == approx(0.0259208, abs=1e-7)


def test_worked_a_priori_bounds():
    assert bounds.least_lambda(d) == approx(4.272359)
    assert bounds.penalty_strength(n=n, d=d) == approx(31.373 / 1000, abs=1e-6)
    assert bounds.a_priori_bound(1, n=n, d=d, depth=100, width=10) == approx(0.845125)
    cap = bounds.least_cap(n, 0.1)
    assert (cap, bounds.least_lambda(d, cap)) == approx((1.371692, 4.373593))
    assert bounds.penalty_strength(n=n, d=d, cap=cap) == approx(3 * 4.373593 * 1.371692 * 2.447747 / 1000)
    assert bounds.noisy_a_priori_bound(1, n=n, d=d, depth=100, width=10, sigma=0.1) == approx(1.190823)
    assert bounds.capping_error(n, 0.1) == approx(0.00208)


def test_worked_general_framework():
    psi = {name: bounds.paper_psi(name, d=d, depth=3, width=16, n=n) for name in bounds.TABLE_NORMS}
    assert (psi["path"], bounds.sharp_psi(d, 3)) == approx((19.581975, 3.396563))
    assert (psi["spectral"].order, psi["variational"].order) == approx((436.476550, 118.355906))
    assert bounds.general_gap(10, psi["path"], n=n) == approx(0.889894)
    assert bounds.general_a_priori_bound(10, psi["path"], n=n) == approx(1.780642)


def test_the_fewest_rows_at_which_each_bound_falls_below_one():
    for bound, rows in (
        (lambda n: bounds.a_posteriori_gap(10, n=n, d=d), 123_476),
        (lambda n: bounds.a_priori_bound(1, n=n, d=d, depth=10**15, width=1), 687_449),
        (lambda n: bounds.sharp_gap(10, bounds.sharp_psi(d), n=n), 12_235),
    ):
        assert bound(rows) < 1 <= bound(rows - 1)


def test_table_one():
    rates = [bounds.table_rates(name, n=100, depth=4, width=9) for name in bounds.TABLE_NORMS]
    assert [rate.a_posteriori.order for rate in rates] == approx([0.1, 1.6, 0.1, 0.8])
    assert [rate.a_priori.order - 1 / 36 for rate in rates] == approx([0.1, 1.6, 21.6, 2.4])
    references = [bounds.reference_norm(name, 1, depth=4, width=9) for name in bounds.TABLE_NORMS]
    assert references == approx([12, 4, 16 * 216, 12])


def test_a_rate_cannot_be_used_as_a_number():
    rate = bounds.paper_psi("spectral", d=d, width=16, n=n)
    for misuse in (float, np.sqrt, lambda r: r < 1, lambda r: 2 * r, lambda r: bounds.sharp_gap(1, r, n=n)):
        with pytest.raises(TypeError):
            misuse(rate)
    for result in (bounds.general_gap, bounds.general_a_priori_bound, bounds.general_rademacher_bound):
        assert result(10, rate, n=n).order == result(10, rate.order, n=n)
        assert "not a bound" in str(result(10, rate, n=n))


@quick
@given(barron=st.floats(0, 1e4), extra=st.floats(0, 10), **sizes)
def test_the_main_theorem_is_the_general_one_for_the_weighted_path_norm(barron, extra, n, d, delta):
    psi, lam = bounds.paper_psi("weighted_path", d=d), bounds.least_lambda(d) + extra
    general = bounds.general_a_priori_bound(12 * barron, psi, n=n, risk=barron**2, delta=delta, lam=lam)
    assert bounds.a_priori_bound(barron, n=n, d=d, depth=8, width=2, delta=delta, lam=lam) == approx(general)
    assert bounds.penalty_strength(n=n, d=d) == approx(bounds.general_penalty_strength(psi, n=n))


@quick
@given(norm=st.floats(0, 1e9), **sizes)
def test_the_gaps_follow_from_the_uniform_deviation(norm, n, d, delta):
    Q = max(1, np.ceil(norm))
    losses = 2 * bounds.rademacher_bound(Q, n=n, d=d)
    union = bounds.uniform_deviation(losses, n=n, delta=6 * delta / (np.pi * Q) ** 2)
    sharp = bounds.sharp_gap(norm, bounds.sharp_psi(d), n=n, delta=delta)
    assert sharp <= union <= bounds.a_posteriori_gap(norm, n=n, d=d, delta=delta)


@quick
@given(norm=st.floats(0, 1e9), **sizes)
def test_the_least_penalty_grows_as_fast_as_the_gap(norm, n, d, delta):
    gaps = [bounds.a_posteriori_gap(size, n=n, d=d, delta=delta) for size in (0, norm)]
    assert gaps[0] + bounds.penalty_strength(n=n, d=d) * norm == approx(gaps[1])


@quick
@given(sigma=st.floats(0.05, 20), shift=st.floats(-1, 1), n=st.integers(1, 10**6))
def test_capping_gaussian_losses_moves_the_risk_by_less_than_the_lemma(sigma, shift, n):
    cap, z = bounds.least_cap(n, sigma), np.linspace(-40, 40, 8001)
    excess = np.maximum((shift + sigma * z) ** 2 - cap**2, 0)
    assert integrate.trapezoid(excess * stats.norm.pdf(z), z) <= bounds.capping_error(n, sigma)


@settings(quick, max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_exact_rademacher_averages_of_many_networks_stay_below_each_bound(draws, extreme_units, seed):
    draw, n = draws(seed), 10
    X = np.column_stack([draw.rng.choice([-1, -0.5, 0, 1], (n, 2)), np.ones(n)])
    signs = np.array(list(product([-1, 1], repeat=n)))
    networks = [draw.residual(inputs=2, outputs=1) for _ in range(30)]

    def complexity(factor):
        sizes = [norms.weighted_path_norm(f, factor, collapsed=True, intercept=True) for f in networks]
        scaled = [f(X[:, :2]) / size for f, size in zip(networks, sizes, strict=True) if size]
        return np.abs(signs @ np.hstack([X, extreme_units(X) / factor, *scaled])).max(axis=1).mean() / n

    assert np.abs(signs @ X).max(axis=1).mean() / n <= bounds.rho(3) / np.sqrt(n)
    assert complexity(3) <= bounds.rademacher_bound(1, n=n, d=3)
    assert complexity(2) <= bounds.general_rademacher_bound(1, bounds.sharp_psi(3), n=n)
    assert complexity(1) <= bounds.general_rademacher_bound(1, bounds.sharp_psi(3, 3), n=n)


@quick
@given(d=st.integers(1, 10**6), depth=st.integers(0, 200))
def test_the_moment_recursion_gives_the_sharp_psi(d, depth):
    for factor, psi in ((2, bounds.sharp_psi(d)), (1, bounds.sharp_psi(d, depth))):
        inputs = moment = np.log(2 * d) + psi**2 / 2  # the log of E exp(t Z) at n = 1, t = psi
        for _ in range(depth):
            moment = np.logaddexp(inputs, np.log(2) + moment / factor)
        assert moment / psi <= psi * (1 + 1e-12)


def test_gaps_cover_the_risk_of_the_best_of_many_networks(draws):
    draw, n = draws(0), 2000
    population = draw.rng.random((50, 2))  # x is uniform on these rows and y is a fair coin
    networks = [draw.residual(inputs=2, outputs=1) for _ in range(200)]
    sizes = np.array([norms.weighted_path_norm(f, intercept=True) for f in networks])
    scaled = [f(population) / size for f, size in zip(networks, sizes, strict=True) if size]
    f = np.clip(np.hstack(scaled), 0, 1)
    losses = np.vstack([f**2, (1 - f) ** 2])
    gaps = losses.mean(axis=0) - draw.rng.multinomial(n, np.full(100, 0.01), 200) @ losses / n
    assert np.mean(gaps.max(axis=1) > bounds.sharp_gap(1, bounds.sharp_psi(3), n=n)) <= 0.05
    assert np.mean(np.abs(gaps).max(axis=1) > bounds.a_posteriori_gap(1, n=n, d=3)) <= 0.05


def test_huge_norms_and_depths_give_infinite_bounds():
    assert bounds.sharp_gap(np.inf, 3.0, n=n) == bounds.a_posteriori_gap(np.inf, n=n, d=d) == np.inf
    assert bounds.general_gap(1, bounds.paper_psi("path", d=d, depth=5000), n=n) == np.inf
    assert np.isfinite(bounds.sharp_gap(1e300, bounds.sharp_psi(d, 5000), n=n))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.a_posteriori_gap(np.nan, n=n, d=d), "norm must be at least 0"),
        (lambda: bounds.a_posteriori_gap(1, n=0, d=d), "n must be at least 1"),
        (lambda: bounds.a_posteriori_gap(1, n=n, d=d, delta=1), "delta"),
        (lambda: bounds.penalty_strength(n=n, d=d, lam=4), "lam must be at least 4.27"),
        (lambda: bounds.noisy_a_priori_bound(1, n=n, d=d, depth=1, width=1, sigma=1, cap=2), "cap must be"),
        (lambda: bounds.paper_psi("path", d=d), "needs `depth`"),
        (lambda: bounds.paper_psi("frobenius", d=d), "norm must be one of"),
    ],
)
def test_arguments_outside_a_theorem_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
