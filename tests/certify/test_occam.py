import warnings
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

from normnet import PlainNetwork, Predictor
from normnet.certify import BoundedLoss, certify, occam_bound
from normnet.certify.occam import Blueprint, Schema, decode, encode
from normnet.certify.occam.bits import Reader, Tally, Writer
from normnet.certify.occam.blueprint import CodedLayer, Input, coded_cap
from normnet.certify.occam.code import code_length, read_blueprint
from normnet.certify.occam.curvature import ForwardPass, Objective, from_matrices, matrices
from normnet.model import Column, Features, UnseenLevelWarning

small, large = st.integers(-9, 9), st.integers(-(2**52), 2**52)


@st.composite
def blueprints(draw):
    inputs = []
    for position in sorted(draw(st.sets(st.integers(0, 39), max_size=4))):
        kind = draw(st.sampled_from(["number", "category", "date"]))
        here = {"position": st.just(position), "kind": st.just(kind)}
        ramp = {"period": st.sampled_from([0, 86_400]), "exponent": small, "center": small | large}
        ends = {"low": st.none() | small, "high": st.none() | small, "fill": small}
        given_ = {"level": st.text()} if kind == "category" else ramp | ends
        one = st.fixed_dictionaries(here | given_) | st.fixed_dictionaries(here | {"is_flag": st.just(True)})
        inputs += [Input(**fields) for fields in draw(st.lists(one, min_size=1, max_size=3))]
    kind = draw(st.sampled_from([(False, "relu"), (False, "tanh"), (False, "leaky_relu"), (True, "relu")]))
    hidden = (
        [2, 3, 2] if kind[0] else draw(st.lists(st.integers(0, 3), min_size=kind[1] != "relu", max_size=2))
    )
    if len(hidden) == 2 and draw(st.booleans()):
        kind = False, tuple(draw(st.permutations(["relu", "leaky_relu", "tanh"]))[:2])
    widths, rng = [len(inputs), *hidden, 2], np.random.default_rng(draw(st.integers(0, 99)))
    layers = [
        CodedLayer(rng.integers(-5, 6, (b, a)), np.full(b, draw(large)), draw(small), draw(st.integers(0, 3)))
        for a, b in pairwise(widths)
    ]
    cap = coded_cap(draw(st.floats(1e-30, 1e30)))
    return Blueprint(tuple(inputs), tuple(layers), *kind, draw(st.booleans()), cap)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(blueprints(), st.lists(st.booleans(), max_size=200))
def test_a_code_word_decodes_to_its_blueprint_whatever_follows(blueprint, junk):
    schema = Schema(40, n_outputs=2)
    code = encode(blueprint, schema)
    back = read_blueprint(Reader([*code, *junk]), schema)
    assert back._replace(layers=()) == blueprint._replace(layers=())
    np.testing.assert_equal(back.layers, blueprint.layers)
    assert -1e-6 <= len(code) - code_length(blueprint, schema) <= 2 + 1e-6


def test_no_code_word_starts_another():
    words = []
    for members, a, b in product([[], [0], [2], [0, 1], [0, 1, 2]], range(-9, 10), range(6)):
        writer = Writer()
        writer.subset(members, 3)
        writer.integer(a, "x")
        writer.natural(b, "x")
        words.append("".join(map(str, writer.finish())))
    words.sort()
    assert not any(after.startswith(word) for word, after in pairwise(words))
    assert sum(2.0 ** -len(word) for word in words) <= 1


def test_columns_cost_the_log_of_their_combinations():
    tally, size = Tally(), Tally()
    tally.subset(range(0, 1000, 50), 1000)
    size.natural(20, "subset")
    assert tally.bits - size.bits == pytest.approx(np.log2(special.comb(1000, 20)))


def test_a_cut_word_is_refused():
    with pytest.raises(ValueError, match="cut short"):
        decode([1, 0], Schema(5))


@pytest.mark.parametrize("kind", ["relu", "leaky_relu", "tanh", "residual"])
@pytest.mark.parametrize(("link", "outputs"), [("identity", 2), ("log", 1), ("logistic", 1), ("softmax", 3)])
def test_gradients_match_finite_differences(rng, random_network, kind, link, outputs):
    network, X = random_network(kind, 3, outputs), rng.normal(size=(30, 3))
    classes = np.arange(max(2, outputs)) if link in ("logistic", "softmax") else None
    y = rng.normal(size=(30, outputs)) if classes is None else rng.choice(classes, 30)
    loss = BoundedLoss("capped", 2.0) if classes is None else BoundedLoss("error")
    objective = Objective(
        Predictor.of_network(network, link=link, classes=classes), loss, y, np.ones(30) / 30, 30
    )
    forward, towards = ForwardPass.of(network, X), [rng.normal(size=x.shape) for x in matrices(network)]
    slopes = zip(
        forward.backward(objective.gradients(forward.scores)[0]), forward.inputs(), towards, strict=True
    )

    def at(step):
        moved = [x + step * d for x, d in zip(matrices(network), towards, strict=True)]
        return objective.smooth(from_matrices(network, moved)(X))

    derivative = sum(np.sum(slope.T @ h * d) for slope, h, d in slopes)
    assert derivative == pytest.approx((at(1e-7) - at(-1e-7)) / 2e-7, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("kind", ["linear", "relu", "leaky_relu", "tanh", "residual"])
def test_the_bound_can_be_recomputed_from_the_code_word_alone(rng, random_network, kind):
    teacher, X = random_network(kind, 3), rng.normal(size=(4500, 3))
    model = replace(Predictor.of_network(teacher), features=Features.of([0, 1, 2], center=1e6, scale=1e-3))
    y, X = 50 + teacher(X)[:, 0] / teacher(X).std() + 0.1 * rng.normal(size=4500), 1e6 + 1e-3 * X
    model = replace(model, y_center=50, y_scale=1 / model.predict(X).std())
    c = certify(model, X, y, method="occam", cap=1.0)
    predictions = decode(c.code, Schema(3)).predict(X)
    assert np.array_equal(predictions, c.model.predict(X))
    assert c.empirical == pytest.approx(np.minimum((predictions - y) ** 2, 1).mean())
    assert c.bound == pytest.approx(occam_bound(c.empirical, 4500, len(c.code)))
    assert c.bound < 0.4 * c.baseline
    assert "stand-in" in str(c)


def test_categories_dates_gaps_and_knots_are_in_the_code_word(rng):
    n, week = 4000, 7 * 86_400
    X = pd.DataFrame(
        {
            "shop": rng.choice(["Ås", "b", "c"], n),
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**8, n), unit="s"),
            "size": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
        }
    )
    columns = (Column("shop", 0, "category", ("b", "c", "Ås")), Column("when", 1, "date"), Column("size", 2))
    parts = [
        Features.of([0], level=2),
        Features.of([1], period=week, scale=week),
        Features.of([2, 2], low=[0, 0], high=[0, 0.5], fill=[1, 0], is_knot=[False, True]),
    ]
    model = Predictor(columns, Features.join(parts), PlainNetwork([[[2, 4, -2, 5]]]), 3, True)
    y = model.predict(X) + 0.1 * rng.normal(size=n)
    c = certify(model, X, y, method="occam", cap=1.0)
    decoded = decode(c.code, Schema(3, list(X)))
    assert [(x.kind, x.levels) for x in decoded.columns] == [
        ("category", ("Ås",)),
        ("date", ()),
        ("number", ()),
    ]
    with pytest.warns(UnseenLevelWarning):  # the word names only the level that has a weight
        predictions = decoded.predict(X)
    assert np.mean((predictions - y) ** 2) < 0.06
    with warnings.catch_warnings(action="error"):
        assert np.array_equal(c.model.predict(X), predictions)


def test_the_stand_in_reads_text_as_the_fitted_model_does(rng):
    days, amounts = rng.integers(1, 13, 900), rng.integers(1000, 9999, 900)
    X = pd.DataFrame({"day": [f"{d:02d}/03/2020" for d in days], "sum": [f"{a / 1000:.3f}" for a in amounts]})
    columns = (Column("day", 0, "date", convention="dmy"), Column("sum", 1, convention=","))
    features = Features.of([0, 1], center=[1582934400, 0], scale=[86_400, 1000])
    model, y = Predictor(columns, features, PlainNetwork([[[1, 1]]]), 2, True), days + amounts / 1000
    assert model.predict(X) == pytest.approx(y)
    assert certify(model, X, y, method="occam", cap=3).model.predict(X) == pytest.approx(y, abs=0.5)


def test_a_cap_or_range_from_the_rows_is_charged_and_rounded_safely(rng):
    X = rng.normal(size=(500, 2))
    y = X[:, 0] + 0.2 * rng.normal(size=500)
    for given_ in ({"cap": y.std()}, {"y_range": (y.min(), y.max())}):
        c = certify(PlainNetwork([[[1, 0]]]), X, y, method="occam", **given_)
        coded = read_blueprint(Reader(c.code), Schema(2))
        assert 0.98 * c.loss.scale < coded.cap <= c.loss.scale
        observed = np.minimum((coded.predictor(Schema(2)).predict(X) - y) ** 2 / coded.cap**2, 1).mean()
        assert c.empirical <= observed
        assert c.bound == pytest.approx(occam_bound(observed, 500, c.bits))


def test_memorised_noise_gets_no_bound_below_a_coin(rng):
    for _ in range(10):
        X, y = rng.normal(size=(40, 60)), rng.integers(2, size=40)
        weight = np.linalg.lstsq(X, 2 * y - 1)[0]
        model = Predictor.of_network(PlainNetwork([weight]), link="logistic", classes=np.array([0, 1]))
        assert np.array_equal(model.predict(X), y)
        assert certify(model, X, y, method="occam").bound >= 0.5


def test_sparse_rows_many_classes_and_groups(rng):
    X = sparse.random_array((1500, 30), density=0.5, rng=rng, format="csr")
    network = PlainNetwork([10 * np.eye(3, 30)], [[0, 0, 1]])
    model = Predictor.of_network(network, link="softmax", classes=np.array(list("abc")))
    rows = np.repeat(np.arange(1500), 2)
    c = certify(model, X[rows], model.predict(X)[rows], method="occam", groups=rows)
    assert c.bound == pytest.approx(occam_bound(c.empirical, 1500, c.bits))
    assert c.bound < 0.2


@pytest.mark.parametrize("n", [1, 2, 30])
@pytest.mark.parametrize("inputs", [0, 2])
def test_tiny_tables_constant_targets_and_empty_models(rng, random_network, n, inputs):
    network = random_network("relu", 2) if inputs else PlainNetwork([np.zeros((1, 2))], [[3]])
    c = certify(network, rng.normal(size=(n, 2)), np.full(n, 3.0), method="occam", cap=5)
    assert c.empirical <= c.bound <= 1


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units_cost_only_the_bits_of_their_exponents(rng, unit):
    X = rng.normal(size=(2000, 1))
    y = X[:, 0] + 0.1 * rng.normal(size=2000)
    model = Predictor.of_network(PlainNetwork([[[1]]]), y_scale=unit)
    model = replace(model, features=Features.of([0], scale=unit))
    assert certify(model, X * unit, y * unit, method="occam", cap=unit).bound < 0.08


def test_repeated_rows_are_printed_as_an_assumption(rng):
    X = np.tile(rng.normal(size=(50, 1)), (4, 1))
    assert "75% of rows that repeat" in str(certify(PlainNetwork([[[1]]]), X, X[:, 0], method="occam", cap=1))
