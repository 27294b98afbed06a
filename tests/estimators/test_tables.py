"""Tables as people have them."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


def test_a_frame_of_every_kind_works_by_name(regressor, frame):
    X, y = frame
    model = regressor().fit(X[:400], y[:400])
    assert list(model.get_feature_names_out()) == ["size", "city", "new", "day", "test"]
    new, expected = X[400:], model.predict(X[400:])
    assert rmse(expected, y[400:]) < 0.35
    assert np.array_equal(model.predict(new[new.columns[::-1]].drop(columns="noise")), expected)
    assert np.array_equal(model.predict(pl.from_pandas(new)), expected)
    assert np.array_equal(model.predict(new.assign(day=new["day"].astype(str))), expected)
    assert np.abs(model.predict(new.assign(city="Bern")) - expected).max() < 3
    with pytest.raises(ValueError, match=r"missing: \['city'\].*'City'"):
        model.predict(new.rename(columns={"city": "City"}))
    with pytest.raises(ValueError, match=r"'size' holds numbers, but row 0 .* 'big'"):
        model.predict(new.assign(size="big"))


def test_pandas_polars_and_nullable_types_give_one_model(regressor, frame):
    X, y = frame
    X = X.drop(columns="team").assign(city=X["city"].mask(X.index % 9 == 0))
    expected = regressor(alpha="noise").fit(X, y).predict(X)
    for other in (pl.from_pandas(X), X.convert_dtypes(), X.astype(object)):
        np.testing.assert_allclose(regressor(alpha="noise").fit(other, y).predict(other), expected)


def test_numbers_with_a_stray_word_do_not_become_a_category(regressor, table):
    X, y = table
    text = pd.DataFrame({"a": X[:, 0].astype(str)})
    assert regressor().fit(text, y).score(text, y) > 0.8
    text.loc[5, "a"] = "ask"
    with pytest.raises(ValueError, match=r"'a' holds numbers, but row 5 .* 'ask'"):
        regressor().fit(text, y)


def test_very_wide_and_badly_scaled(regressor):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(100, 30_000))
    X, y = Z * 10 ** rng.uniform(-3, 6, 30_000), 1e6 + 5 * Z[:, 7] + rng.normal(size=100)
    regressor().fit(X[:, :10], y)  # so that compiling is not counted
    tracemalloc.start()
    model = regressor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.feature_importances_.argmax() == 7 and model.score(X, y) > 0.9
    assert peak < 3 * X.nbytes + 100e6


def test_a_timestamp_fits_like_its_centred_copy(regressor, table):
    X, y = table
    shifted = X + np.eye(8)[0] * 1.7e9
    assert rmse(regressor().fit(shifted, y).predict(shifted), regressor().fit(X, y).predict(X)) < 0.1


def test_useless_columns_are_dropped(regressor, table):
    X, y = table
    extra = {
        "flat": 1.0,
        "gone": np.nan,
        "twin": X[:, 0],
        "id": [f"row {i}" for i in range(300)],
        "row": range(300),
    }
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(**extra)
    model = regressor().fit(frame, y)
    assert set(model.get_feature_names_out()) <= {"a", "b", "twin"} and model.score(frame, y) > 0.98


def test_a_constant_target_says_so(regressor, table):
    with pytest.warns(UserWarning, match="constant"):
        model = regressor().fit(table[0], np.full(300, 0.1))
    assert np.all(model.predict(table[0]) == 0.1) and not model.feature_importances_.any()


def test_ten_rows_and_a_class_of_two(regressor, classifier, table):
    X, y = table
    assert regressor().fit(X[:10, :2], y[:10]).score(X[:, :2], y) > 0.8
    labels = np.where(y > 0, "up", "down")
    labels[:2] = "odd"
    model = classifier().fit(X, labels)
    assert list(model.classes_) == ["down", "odd", "up"] and model.score(X, labels) > 0.9


def test_one_wild_input_harms_nothing(regressor, table):
    X, y = table
    wild = X.copy()
    wild[0, 0] = 1000
    model = regressor().fit(wild, y)
    assert rmse(model.predict(X[1:]), y[1:]) < 0.45
    assert abs(model.predict(wild[:1])[0]) < 4 * np.abs(y).max()


def test_row_order_and_storage_change_nothing(regressor, table):
    X, y = np.rint(table[0] * 100), table[1]
    expected, order = regressor().fit(X, y).predict(X), np.argsort(y)
    locked = X.copy()
    locked.flags.writeable = False
    for other, target in [(X[order], y[order]), (np.asfortranarray(X), y), (X.astype(int), y), (locked, y)]:
        before = other.copy()
        assert np.array_equal(regressor().fit(other, target).predict(X), expected)
        assert np.array_equal(other, before)


@pytest.mark.parametrize("width", [40, 2000])
def test_sparse_input_is_as_good(regressor, width):
    """Beside its rare columns it has a full one far from zero, and one with gaps."""
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(3000, width)) * (rng.random((3000, width)) < 0.02)
    dense[:, 1], dense[:, 2] = 2000 + rng.normal(size=3000), np.where(rng.random(3000) < 0.1, np.nan, 0)
    signal = 4 * np.abs(dense[:, 0]) + dense[:, 1] + np.isnan(dense[:, 2])
    X, y = sparse.csr_matrix(dense), signal + 0.2 * rng.normal(size=3000)
    model = regressor().fit(X[:2000], y[:2000])
    assert list(model.get_support(indices=True)) == [0, 1, 2] and rmse(model.predict(X), signal) < 0.1
    np.testing.assert_allclose(model.predict(dense), model.predict(X))
    np.testing.assert_allclose(regressor().fit(X[:2000].tocsc(), y[:2000]).predict(X), model.predict(X))
    assert np.array_equal(X.toarray(), dense, equal_nan=True)


def test_a_long_tail_is_not_mistaken_for_outliers(regressor):
    rng = np.random.default_rng(1)
    X = np.exp(2 * rng.normal(size=(500, 3)))
    X[0, 0] = 5 * X[:, 0].max()
    assert rmse(regressor().fit(X, X @ [2, 1, 0] + rng.normal(size=500)).predict(X), X @ [2, 1, 0]) < 0.5


def test_repeats_of_a_few_patterns_are_evidence(classifier):
    X = np.random.default_rng(0).integers(2, size=(400, 3))
    model = classifier().fit(X, X[:, 0] ^ X[:, 1])
    assert model.score(X, X[:, 0] ^ X[:, 1]) == 1 and list(model.get_support()) == [True, True, False]


def test_rare_flags_are_found(classifier):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 40)) < 0.03
    y = rng.logistic(size=3000) < -2 + 2.5 * X[:, 0] + 2.5 * X[:, 1]
    assert list(classifier(alpha="noise").fit(X, y).get_support(indices=True)) == [0, 1]


def test_collinear_columns(regressor):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1)) + 0.02 * rng.normal(size=(300, 5))
    y = 50 * (X[:, 0] - X[:, 1])
    assert rmse(regressor(hidden=()).fit(X, y + 0.1 * rng.normal(size=300)).predict(X), y) < 0.05


def test_target_shapes_and_label_types(regressor, classifier, table):
    X, y = table
    for target in (y, y[:, None], np.column_stack([y, 1000 * X[:, 2], -y])):
        model = regressor().fit(X, target)
        assert model.predict(X).shape == target.shape and model.score(X, target) > 0.97
    assert list(model.get_support(indices=True)) == [0, 1, 2]
    for labels in (y > 0, np.where(y > 0, "yes", "no"), np.digitize(y, [-1, 1]) * 10):
        predicted = classifier().fit(X, labels).predict(X)
        assert predicted.dtype == labels.dtype and np.mean(predicted == labels) > 0.9


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (np.ones((3, 2)), [1, np.nan, 2], "y contains NaN"),
        (np.ones((3, 2)), [1, np.inf, 2], "y contains infinity"),
        (np.ones((3, 2)), ["a", "b", "c"], "y must hold numbers"),
        (np.ones((3, 2)), [1, 2], "X has 3 rows, but y has 2"),
        (np.ones((0, 2)), [], "empty"),
        (np.ones(3), [1, 2, 3], "2 dimensions"),
        ([[1, 2], [3, np.inf], [5, 6]], [1, 2, 3], "'x1' holds infinity"),
        (pd.DataFrame(np.ones((3, 2)), columns=["a", "a"]), [1, 2, 3], "repeated"),
    ],
)
def test_bad_data_is_named(regressor, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        regressor().fit(X, y)
