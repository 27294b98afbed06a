"""The table of effects: what it lists, how it prints, what it refuses, and how often its intervals hold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import expit, softmax

import normnet
from normnet import NormNetRegressor, PlainNetwork, Predictor
from normnet.effects import effects
from normnet.model import Features, LabelledRows
from normnet.model.families import Cox, Gamma, Huber, Logistic, Poisson, Quantile, Softmax, Squared
from normnet.report.dependence import Dependence
from normnet.storage import SavedModel


@pytest.fixture(scope="module")
def claims():
    rng, n = np.random.default_rng(0), 1500
    X = pd.DataFrame(
        {"age": rng.integers(18, 80, n) + 0.0, "zone": rng.choice(list("abc"), n, p=[0.2, 0.5, 0.3])}
    )
    X["colour"], X["policy"], X["country"] = rng.choice(["red", "blue"], n), [f"p{i}" for i in range(n)], "SE"
    X.loc[:99, "age"] = np.nan
    offset = np.log(rng.uniform(0.5, 2, n))
    y = rng.poisson(np.exp(offset + (50 - X.age.fillna(20)) / 50 + 0.7 * (X.zone == "a")))
    model = NormNetRegressor(loss="poisson", hidden=(), max_features=2, random_state=0)
    return model.fit(X, y, offset=offset), {"X": X, "y": y, "offset": offset}


def of_line(slopes, X, y, family=None, **given):
    """The table of a linear predictor with these slopes, which drops the columns whose slope is 0."""
    network = PlainNetwork([np.atleast_2d(slopes)])
    options = {name: given.pop(name) for name in ("at", "reference") if name in given}
    model = {name: given.pop(name) for name in ("classes", "y_scale") if name in given}
    predictor = Predictor.of_network(network, family=family, **model).compact()
    return effects(SavedModel(predictor), LabelledRows.of(X, y, **given), **options)


def test_the_rows_hold_levels_and_round_values_with_their_exposure(claims):
    model, rows = claims
    table, X, exposure = model.effects(**rows), rows["X"], np.exp(rows["offset"])
    frame = pd.DataFrame(table.rows)
    assert list(frame) == ["column", "value", "weight", "effect", "lower", "upper"]
    assert frame.groupby("column", sort=False).weight.sum().to_dict() == pytest.approx(
        dict.fromkeys(["age", "zone", "colour"], exposure.sum())
    )
    assert frame.weight[frame.value == "a"].item() == pytest.approx(exposure[X.zone == "a"].sum())
    assert table.reference["zone"] == "b"
    assert abs(table.reference["age"] - X.age.median()) <= 1
    ages = frame.value[frame.column == "age"].tolist()
    assert ages[-1] == "(missing)"
    assert [age % 5 for age in ages[:-1] if age != table.reference["age"]] == [0] * 4
    assert frame[frame.value == "b"].iloc[0, 3:].tolist() == [0, 0, 0]


def test_the_print_shows_ratios_beside_the_models_own(claims):
    model, rows = claims
    table = model.effects(**rows, at={"age": [30, 60]}, reference={"zone": "A ", "age": 45})
    assert [row.value for row in table.rows if row.column == "age"] == [30, 45, 60]
    young, lines = table.rows[0], str(table).splitlines()
    assert young.lower < 0.3 < young.upper
    assert lines[2].split() == ["exposure", "rate", "ratio", "95%", "interval", "in", "the", "model"]
    pair = rows["X"][:2].assign(age=[30, 45], zone="a")
    ratios = [*np.exp(young[3:]), np.divide(*model.predict(pair, offset=0))]
    assert [float(x) for x in lines[4].split()[2:] if x != "to"] == pytest.approx(ratios, abs=0.006)
    assert "colour (not in the model)" in lines


def test_a_loaded_model_gives_a_dropped_column_its_interval(claims, tmp_path):
    model, rows = claims
    model.save(tmp_path / "m.normnet")
    shuffled = rows["X"].iloc[:, ::-1].assign(claims=rows["y"])  # a new column adjusts nothing
    table = normnet.load(tmp_path / "m.normnet").effects(**rows | {"X": shuffled})
    assert table.rows == model.effects(**rows).rows
    assert table.dropped == ("colour",)
    assert 0.05 < max(row.upper - row.lower for row in table.rows if row.column == "colour") < 0.25


def test_only_the_weights_ratios_matter_and_weight_zero_removes_a_row(claims):
    model, rows = claims
    weights = np.random.default_rng(0).choice([0.0, 1, 2.5], len(rows["y"]))
    kept = {name: x[weights > 0] for name, x in rows.items()}
    first = model.effects(**rows, sample_weight=weights).rows
    second = model.effects(**kept, sample_weight=1e6 * weights[weights > 0]).rows
    np.testing.assert_allclose([x[3:] for x in first], [x[3:] for x in second], atol=1e-8)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"at": {"aeg": [30]}}, "at names 'aeg'.*did you mean 'age'"),
        ({"at": {"age": ["old"]}}, "at cannot be read.*'old'"),
        ({"at": {"age": []}}, "no value for 'age'"),
        ({"at": [30]}, "dict by column"),
        ({"reference": {"zone": "q"}}, "'q', which is not a level of 'zone'"),
        ({"reference": {"age": [30, 40]}}, "one value"),
        ({"level": 95}, "between 0 and 1"),
        ({"offset": None}, "needs `offset=`"),
        ({"y": np.full(1500, -1)}, "y >= 0"),
        ({"y": None}, "y needs an entry"),
        ({"groups": np.zeros(1500)}, "single group"),
    ],
)
def test_bad_input_is_named(claims, given, message):
    model, rows = claims
    with pytest.raises(ValueError, match=message):
        model.effects(**rows | given)


def test_what_the_rows_cannot_tell_has_no_interval():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))[:, [0, 0, 1]]
    table = of_line([1.0, 0, 0], X, X[:, 0] + rng.normal(size=200), at={2: [1, 50]})
    is_known = {(row.column, row.value): row.upper < np.inf for row in table.rows if row.lower < row.upper}
    assert [key for key in is_known if is_known[key]] == [("x2", 1)]
    assert "not determined" in str(table)


def test_a_level_without_events_gets_a_finite_interval_below_one():
    rng = np.random.default_rng(0)
    X = 1.0 * (np.arange(400) < 30)[:, None]
    rare = of_line([0.0], X, rng.poisson(1 - X[:, 0]), Poisson()).rows[1]
    assert -12 < rare.lower < rare.upper < -1


def test_an_interaction_is_averaged_and_its_share_is_told():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 2, (800, 2)), rng.normal(size=800)])
    network = PlainNetwork([[[1, 1, 0], [0, 0, 1]], [[2, 1]]], [[-1, 10], [0]])  # 2 x0 x1 + x2
    predictor = Predictor.of_network(network)
    y = predictor.predict(X) + rng.normal(0, 0.1, 800)
    table = effects(SavedModel(predictor), LabelledRows.of(X, y), reference={0: 0})
    assert table.rows[1].effect == pytest.approx(2 * X[:, 1].mean(), abs=0.02)
    assert table.interaction == pytest.approx({"x0": 1 - X[:, 1].mean(), "x1": 1 - X[:, 0].mean(), "x2": 0})
    assert f"leaves out {1 - X[:, 1].mean():.0%} of its effect" in str(table)


def test_more_columns_than_rows_and_sparse_rows():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((80, 150)) < 0.3)
    y, slopes = 2 * X[:, 0] + rng.normal(size=80), np.eye(150)[0]
    rows = [row for row in of_line(slopes, X, y).rows if row.lower < row.upper]
    assert rows[0].lower > 0.8
    assert 0.9 < np.mean([row.lower < 0 < row.upper for row in rows[1:]]) < 1
    assert [row for row in of_line(slopes, sparse.csr_array(X), y).rows if row.lower < row.upper] == rows


def test_a_column_that_was_kept_out_adjusts_no_other():
    rng = np.random.default_rng(0)
    X = {"arm": rng.integers(0, 2, 300)}
    y = X["arm"] + rng.normal(size=300)
    X["leak"] = y + rng.normal(0, 0.1, 300)
    model = NormNetRegressor(hidden=(), alpha=0.01, penalty_factor={"leak": np.inf}).fit(X, y)
    arm = model.effects(X, y, reference={"arm": 0}).rows[1]
    assert arm.effect == pytest.approx(np.polyfit(X["arm"], y, 1)[0], abs=0.01)


def test_words_and_numbers_with_a_unit_take_plain_values():
    rng = np.random.default_rng(0)
    words = rng.choice(["good", "bad", "late", "fine", "blue", "tall"], (300, 3))
    X = {
        "note": [f"{' '.join(x)} n{i}" for i, x in enumerate(words)],
        "tax": [f"{i % 40}%" for i in range(300)],
    }
    y = 2 * (words == "late").any(axis=1) + rng.normal(size=300)
    model = NormNetRegressor(hidden=(), alpha=0.02, random_state=0).fit(X, y)
    table = model.effects(X, y, at={"tax": [0.1, "30%"]}, reference={"note has 'late'": "no"})
    rows = {(row.column, row.value): row for row in table.rows}
    assert rows["note has 'late'", "yes"].effect == pytest.approx(2, abs=0.4)
    assert {("tax", 0.1), ("tax", 0.3)} < set(rows)


def survival(u, score):
    return {"time": np.minimum(-np.log(u) * np.exp(-score), 2), "event": -np.log(u) * np.exp(-score) < 2}


def three_classes(u, score):
    return (u[:, None] > softmax(score[:, None] * [0, 1, 1], axis=1).cumsum(axis=1)).sum(axis=1)


# Each family, and a target from uniform noise and the true score.
DRAWS = {
    Squared(): lambda u, score: score + stats.norm.ppf(u) * np.exp(score / 2),
    Huber(): lambda u, score: score + stats.t.ppf(u, 2),
    Quantile((0.8,)): lambda u, score: score + (-np.log(1 - u) + np.log(0.2)) * np.exp(score / 3),
    Poisson(): lambda u, score: stats.poisson.ppf(u, np.exp(score)),
    Gamma(): lambda u, score: -np.exp(score) * np.log(u),
    Logistic(): lambda u, score: 1 * (u < expit(score)),
    Softmax(): three_classes,
    Cox(): survival,
}


@pytest.mark.parametrize("family", DRAWS, ids=lambda family: family.name)
def test_intervals_hold_the_truth_that_a_poor_model_misses(family):
    """The model shrinks one effect and drops a curve. Half of the tables have weights and 15 groups."""
    rng, held, widths, n = np.random.default_rng(0), [], [], 400
    curves = {"x0": lambda x: 0.6 * x, "x1": lambda x: 0.3 * x**2, "x2": lambda x: 0.3 * x}
    slopes = np.outer([0, 1, 1] if family.link.is_relative else 1, [0.3, 0, 0])
    classes = np.arange(max(len(slopes), 2)) if family.has_labels else None
    for trial in range(24):
        X, noise, given = (
            rng.normal(size=(n, 3)) @ [[1, 0.6, 0], [0, 0.8, 0], [0, 0, 1]],
            rng.normal(size=n),
            {},
        )
        if trial % 2:
            given = {"groups": rng.integers(0, 15, n), "sample_weight": rng.lognormal(0, 0.5, n)}
            X[:, 2], shared = rng.normal(size=(2, 15))[:, given["groups"]]
            noise = 0.8 * noise + 0.6 * shared
        y = DRAWS[family](stats.norm.cdf(noise), sum(f(x) for f, x in zip(curves.values(), X.T, strict=True)))
        table = of_line(slopes, X, y, family, classes=classes, **given)
        for row in (row for row in table.rows if row.lower < row.upper):
            truth = curves[row.column](row.value) - curves[row.column](table.reference[row.column])
            held, widths = [*held, row.lower < truth < row.upper], [*widths, row.upper - row.lower]
    assert 0.91 < np.mean(held) < 0.995
    assert np.median(widths) < 2


@pytest.mark.parametrize("family", [Huber(), Gamma()], ids=lambda family: family.name)
def test_a_band_holds_the_mean_prediction_for_a_column_of_twelve_groups(family):
    rng, groups, held = np.random.default_rng(0), np.arange(360) % 12, []
    unit = 100 if family.link.has_unit else 1
    model = Predictor.of_network(PlainNetwork([[[0.2, 0.1]]]), family=family, y_scale=unit)
    for _ in range(40):
        site, shared = rng.normal(size=(2, 12))[:, groups]
        X = np.column_stack([site, 0.5 * site + rng.normal(size=360)])
        y = unit * DRAWS[family](stats.norm.cdf(0.6 * shared + 0.8 * rng.normal(size=360)), X.sum(axis=1) / 2)
        effect = Dependence(SavedModel(model), LabelledRows.of(X, y, groups=groups)).effect("x0")
        truth = model.response(unit * (effect.grid[:, None] + X[:, 1]) / 2).mean(axis=1)
        held += list((effect.low[:, 0] < truth) & (truth < effect.high[:, 0]))
    assert 0.92 < np.mean(held) < 1


def test_a_model_that_memorised_the_groups_does_not_narrow_their_columns_interval():
    rng, groups, held = np.random.default_rng(0), np.repeat(np.arange(20), 15), []
    knots = np.arange(20.0)
    ramps = Features.of([0] * 19, low=knots[:-1], high=knots[1:], center=knots[:-1], is_knot=True)
    for _ in range(30):
        y = rng.normal(size=20)[groups] + rng.normal(0, 0.5, 300)
        network = PlainNetwork([[np.diff(np.bincount(groups, y) / 15)]])
        model = replace(Predictor.of_network(PlainNetwork([[[1.0]]])), features=ramps, network=network)
        table = effects(SavedModel(model), LabelledRows.of(knots[groups, None], y, groups=groups))
        held += [row.lower < 0 < row.upper for row in table.rows if row.lower < row.upper]
    assert np.mean(held) > 0.93


def test_several_quantiles_name_their_output():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (2000, 1))
    table = of_line(
        [[-0.5], [0.5]], X, rng.normal(size=2000) * (1 + X[:, 0]), Quantile((0.1, 0.9)), reference={0: 0}
    )
    found = {row.output: row for row in table.rows if row.value == 1}
    assert all(found[level].lower < stats.norm.ppf(level) < found[level].upper for level in (0.1, 0.9))
    assert "x0 (for 0.9)" in str(table)
