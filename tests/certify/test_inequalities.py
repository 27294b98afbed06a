import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from normnet.certify import (
    bernstein_bound,
    betting_bound,
    binomial_bound,
    kl_bound,
    occam_bound,
    risk_bound,
)
from normnet.certify.inequalities import bet_in_order

ALTERNATING = np.tile([0, 0.1], 100)
losses = st.lists(st.floats(0, 1), min_size=1, max_size=60).map(np.array)
quick = settings(max_examples=60, deadline=None, derandomize=True)


def test_known_values():
    assert kl_bound(ALTERNATING) == pytest.approx(0.0968332, abs=1e-7)
    assert bernstein_bound(ALTERNATING) == pytest.approx(0.1028805, abs=1e-7)
    assert bet_in_order(ALTERNATING, 0.05) == pytest.approx(0.0666220, abs=1e-7)
    assert kl_bound(np.zeros(200)) == pytest.approx(1 - 0.05 ** (1 / 200))


@pytest.mark.parametrize(("n", "bound"), [(500, 0.399713), (5000, 0.0894141), (50_000, 0.0356246)])
def test_known_occam_values(n, bound):
    bits = 2 * np.floor(np.log2(21)) + 1 + np.log2(special.comb(1000, 20)) + 20 * 6 + 32
    assert bits == pytest.approx(298.962390)
    assert occam_bound(0.02, n, bits) == pytest.approx(bound, rel=2e-6)


@pytest.mark.parametrize(("errors", "n"), [(0, 1), (0, 59), (3, 20), (500, 1000)])
def test_binomial_is_clopper_pearson(errors, n):
    exact = stats.beta.ppf(0.95, errors + 1, n - errors)
    assert exact * (1 - 1e-12) <= binomial_bound(np.arange(n) < errors) <= exact * (1 + 1e-8)


@quick
@given(losses, st.sampled_from([1e-6, 0.05, 0.9]))
def test_betting_agrees_with_a_gambler_played_row_by_row(z, delta):
    def best_log_wealth(q):
        wealth, best, total, squares, variance = 0.0, -np.inf, 0.5, 0.25, 0.25
        for i, loss in enumerate(z, 1):
            wealth += np.log1p(min(0.99, np.sqrt(-2 * np.log(delta) / len(z) / variance)) * (q - loss))
            best, total = max(best, wealth), total + loss
            squares += (loss - total / (i + 1)) ** 2
            variance = squares / (i + 1)
        return best + np.log(delta)

    root = optimize.brentq(best_log_wealth, 0, 1, xtol=1e-14) if best_log_wealth(1) > 0 else 1
    assert root - 1e-12 <= bet_in_order(z, delta) <= root + 1e-4


@quick
@given(losses, st.sampled_from([kl_bound, bernstein_bound, betting_bound]))
def test_bounds_are_probabilities_that_grow_with_confidence(z, bound):
    assert 0 < bound(z, 0.2) <= bound(z, 0.001) <= 1
    assert bound is betting_bound or bound(z, 0.2) >= z.mean()


SOURCES = {
    "rare disaster": (lambda rng, n: 1.0 * (rng.random(n) < 0.03), 0.03),
    "coin": (lambda rng, n: 1.0 * (rng.random(n) < 0.5), 0.5),
    "capped Cauchy": (lambda rng, n: np.minimum(rng.standard_cauchy(n) ** 2, 1), 2 / np.pi),
}


@pytest.mark.parametrize("method", ["betting", "kl", "bernstein"])
@pytest.mark.parametrize(("source", "n"), [("rare disaster", 100), ("coin", 8), ("capped Cauchy", 30)])
def test_fails_no_more_often_than_delta_even_on_sorted_losses(rng, method, source, n):
    draw, risk = SOURCES[source]
    failures = sum(risk_bound(np.sort(draw(rng, n)), method=method, delta=0.1) < risk for _ in range(1000))
    assert failures <= 100


@pytest.mark.parametrize("n", [10, 20, 50, 200])
def test_betting_on_sorted_zeros_and_ones_fails_within_delta_at_every_risk(n):
    errors = np.arange(n + 1)
    bounds = np.array([betting_bound(np.arange(n) >= n - k) for k in errors])
    risks = bounds[bounds < 1, None] + 1e-9  # the chance of failure peaks just above each possible bound
    assert (stats.binom.pmf(errors, n, risks) * (bounds < risks)).sum(axis=1).max() <= 0.05


def test_betting_never_bounds_the_risk_below_the_observed_loss(rng):
    for z in rng.random((300, 200)):
        assert betting_bound(z) >= z.mean()


def test_betting_on_sorted_losses_would_be_wrong_without_the_shuffle(rng):
    z = np.sort(rng.random(1000))
    assert bet_in_order(z, 0.05) < 0.4
    assert 0.5 < betting_bound(z) < 0.56


@pytest.mark.parametrize("n", [1, 5, 40])
def test_binomial_failure_chance_is_exactly_within_delta(n):
    bounds = np.array([binomial_bound(np.arange(n) < k) for k in range(n + 1)])
    for risk in np.linspace(0.01, 0.99, 50):
        assert stats.binom.pmf(np.arange(n + 1), n, risk)[bounds < risk].sum() <= 0.05


def test_groups_and_candidates(rng):
    z = rng.random(30)
    repeated = risk_bound(np.repeat(z, 7), groups=np.repeat(np.arange(30), 7), method="kl")
    assert repeated == pytest.approx(kl_bound(z))
    assert risk_bound(z, candidates=5) == betting_bound(z, 0.01)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"losses": []}, "at least one"),
        ({"losses": [0.5, 1.1]}, r"\[0, 1\]"),
        ({"losses": [np.nan]}, "NaN"),
        ({"losses": [0.5], "delta": 1}, "delta"),
        ({"losses": [0.5], "method": "best"}, "method"),
        ({"losses": [0.5], "method": "binomial"}, "0 or 1"),
        ({"losses": [1, 1], "method": "binomial", "groups": [0, 0]}, "group"),
        ({"losses": [0.5], "candidates": 0}, "candidates"),
    ],
)
def test_bad_input_names_its_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        risk_bound(**given)
