"""The pictures show the model's own numbers, and the page is whole, inert and honest."""

import re
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import LinearRegression

from normnet import NormNetClassifier, NormNetRegressor, PlainNetwork, Predictor, ResidualNetwork, report
from normnet.export import SavedModel
from normnet.model import Column, Features, LabelledRows, Path
from normnet.network import add_networks
from normnet.report.dependence import Dependence
from normnet.report.diagram import wiring
from normnet.report.errors import Errors
from normnet.report.evaluation import compare
from normnet.report.measuring import measure
from normnet.report.path import entries
from normnet.report.summary import summarize

HOSTILE = "<script>alert(1)</script>"
MONEY = r"$\frac{cost$ 价格"


def frame_of(rows):
    return pd.DataFrame({name: rows.table.raw(j) for j, name in enumerate(rows.table.names)})


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def fitted():
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {HOSTILE: rng.normal(size=n), MONEY: rng.normal(size=n), "town": rng.choice(["a", "<b>"], n)}
    )
    y = pd.Series(3 * abs(X[HOSTILE]) + X[MONEY] + (X["town"] == "a") + rng.normal(0, 0.2, n), name="<i>y")
    train, test = LabelledRows.of(X[:300], y[:300]), LabelledRows.of(X[300:], y[300:])
    model = NormNetRegressor(random_state=0).fit(train.table, train.y)
    model.calibrate(test.table, test.y).certify(test.table, test.y, cap=2.0)
    return model, train, test


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(file.read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_names_stay_text(fitted, tmp_path):
    model, train, test = fitted
    report.write_report(
        model, tmp_path / "r.html", test.table, test.y, train=(train.table, train.y), target="<i>y"
    )
    page = Page(tmp_path / "r.html")
    assert not page.tags & {"script", "link", "i"}
    assert all(
        x in page.text for x in (HOSTILE, MONEY, "Predicting <i>y", "A linear model", "given as a test")
    )
    assert model.certificate_.sentences[0] in page.text
    assert "path norm" not in page.text
    assert all(address.startswith("data:image/svg+xml;base64,") for address in page.addresses)
    pictures = [ElementTree.fromstring(b64decode(address.split(",")[1])) for address in page.addresses]
    assert {HOSTILE, MONEY} <= {text for picture in pictures for text in picture.itertext()}


def test_the_page_says_when_it_was_given_training_rows(fitted, tmp_path):
    model, train, _ = fitted
    report.write_report(model, tmp_path / "r.html", train.table, train.y)
    assert "include training rows" in Page(tmp_path / "r.html").text


@pytest.mark.filterwarnings("ignore:the model is a constant")
def test_the_page_of_a_model_that_uses_nothing(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60.0)
    report.write_report(
        NormNetRegressor(alpha=1e3).fit(X[::2], y[::2]), tmp_path / "r.html", X[1::2], y[1::2]
    )
    text = Page(tmp_path / "r.html").text
    assert "0 of 2" in text and "no better than a constant" in text and "no bound" in text


def test_the_page_of_a_classifier_of_sparse_rows(tmp_path):
    X = sparse.random(200, 6, density=0.5, random_state=0, format="csr")
    y = np.array(["_a", "b", "c"])[X[:, :3].toarray().argmax(axis=1)]
    model = NormNetClassifier(alpha=1e-3, hidden=(8,), random_state=0).fit(X[:150], y[:150])
    report.write_report(model, tmp_path / "r.html", X[150:], y[150:])
    wrong = np.mean(model.predict(X[150:]) != y[150:])
    assert re.search(rf"error rate ?{wrong:.1%}", Page(tmp_path / "r.html").text)


def test_the_baselines_are_what_scikit_learn_gives(fitted):
    model, train, test = fitted
    errors = measure(compare(model, test, train), "")
    X, new = frame_of(train), frame_of(test)
    linear = LinearRegression().fit(pd.get_dummies(X), train.y).predict(pd.get_dummies(new))
    expected = [
        np.sqrt(np.mean((x - test.y) ** 2)) for x in (model.predict(test.table), train.y.mean(), linear)
    ]
    assert [errors.model, errors.constant] == pytest.approx(expected[:2])
    assert errors.linear == pytest.approx(expected[2], rel=0.05)


def test_plots_draw_the_models_numbers(fitted):
    model, _, test = fitted
    pyplot.switch_backend("Agg")
    drawn = report.plot_path(model).axes[0].lines
    points = np.column_stack([model.path_.n_weights.clip(min=1), model.path_.errors])
    assert any(np.array_equal(line.get_xydata(), points, equal_nan=True) for line in drawn)
    bars = report.plot_importances(model).axes[0].patches
    assert [bar.get_width() for bar in bars] == sorted(model.feature_importances_, reverse=True)
    points = report.plot_predictions(model, test.table, test.y).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(
        sorted(points.tolist()), sorted(zip(test.y, model.predict(test.table), strict=True))
    )
    assert len(report.plot_effects(model, test.table).axes) == 3
    with pytest.raises(ValueError, match="did you mean 'town'"):
        report.plot_effect(model, test.table, "twon")
    pyplot.close("all")


def test_an_effect_is_the_mean_prediction_with_the_column_set(fitted):
    model, _, test = fitted
    effect = Dependence(model.to_saved(), test).effect(HOSTILE)
    expected = [
        model.predict(frame_of(test).assign(**{HOSTILE: value})).mean() for value in effect.grid[::10]
    ]
    np.testing.assert_allclose(effect.mean[::10, 0], expected)


def test_the_path_has_error_bars_and_names_columns_where_they_enter(ax):
    full = Predictor.of_network(PlainNetwork([[[1.0, 1.0, 1.0]]]))
    points = [replace(full, network=PlainNetwork([[row]])).compact() for row in np.tri(3)[::-1]]
    errors = np.array([1.0, 1.1, 2.0])
    path = Path(np.ones(3), tuple(points), np.tri(3)[::-1], errors, "RMSE", 1, np.full(3, 0.25))
    assert entries(path) == {2: ["x0"], 1: ["x1"], 0: ["x2"]}
    report.plot_path(SavedModel(full, path=path), ax)
    assert {text.get_text(): text.get_position()[0] for text in ax.texts} == {"x0": 1, "x1": 2, "x2": 3}
    assert ax.collections[0].get_segments()[2].tolist() == [[1, 1.75], [1, 2.25]]
    assert ax.get_xscale() == "log" and ax.get_xlabel() == "weights (the chosen model has 2)"
    assert [[2, 1.1]] in [line.get_xydata().tolist() for line in ax.lines]


@pytest.mark.parametrize("n_levels", [30, 2000])
def test_an_effect_shows_every_level(ax, n_levels):
    levels = tuple(f"level {k}" for k in range(n_levels))
    dummies, weights = Features.of([0] * n_levels, level=range(n_levels)), np.sin(np.arange(n_levels))
    predictor = Predictor((Column("shop", 0, "category", levels),), dummies, PlainNetwork([weights]), 1, True)
    report.plot_effect(predictor, {"shop": np.array(levels[:20] * 3)}, "shop", ax, y=np.arange(60.0))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.sort(weights))
    assert len(ax.get_xticklabels()) == (30 if n_levels == 30 else 3)


def test_control_characters_reach_neither_the_page_nor_a_notebook(tmp_path):
    rng, odd = np.random.default_rng(0), "\x1b[31m\x00\x07\u202e<b>"
    X = pd.DataFrame({f"name{odd}": rng.choice([f"a{odd}z", "b"], 120)})
    y = pd.Series(np.where(X.iloc[:, 0] == "b", f"no{odd}", f"yes{odd}"), name=f"y{odd}")
    model = NormNetClassifier(alpha=0.01, hidden=()).fit(X[:80], y[:80])
    report.write_report(model, tmp_path / "r.html", X[80:], y[80:])
    pictures = [b64decode(address.split(",")[1]).decode() for address in Page(tmp_path / "r.html").addresses]
    for text in [(tmp_path / "r.html").read_text("utf-8"), *pictures, model._repr_mimebundle_()["text/html"]]:
        assert not re.search("[\x00\x07\x1b\u202e]|\u202e<b>|202e<b>", text)
    assert "name\\x1b[31m" in model._repr_html_() and "uses 1 of 1 column" in model._repr_html_()
    assert "It uses" not in NormNetClassifier()._repr_html_()


def test_edges_carry_their_share_of_the_paths(ax):
    network = PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]])  # paths of weight 3, 1 and 16
    rescaled = PlainNetwork([[[30, -10], [-4, 0]], [[0.1, -4]]])
    for same in (network, rescaled):
        _, signs, flows = wiring(Predictor.of_network(same))
        np.testing.assert_allclose(flows[0], [[0.15, 0.05], [0.8, 0]])
        np.testing.assert_allclose(flows[1], [[0.2, 0.8]])
        assert signs[0].tolist() == [[1, -1], [-1, 0]]
    report.plot_network(network, ax, target="price")
    assert {"x0", "x1", "price", "2 units"} <= {text.get_text() for text in ax.texts}


def test_a_columns_pieces_are_drawn_as_one_input():
    pieces = Features.of([0, 0], low=[0, 1], high=[1, 2], is_knot=True)
    network = PlainNetwork([[[1, 2], [-1, -1], [1, -1]], [[1, 1, 1]]])
    inputs, signs, _ = wiring(Predictor((Column("age", 0),), pieces, network, 1))
    assert (inputs, signs[0].ravel().tolist()) == (["age"], [1, -1, 0])


def test_flows_follow_a_skip_connection():
    # Each input has a path of mass 1 along the skip stream, and the first has 2 x 3 more through the block.
    network = ResidualNetwork(np.eye(2), [[[2, 0]]], [[[0], [3]]], [1, 1])
    np.testing.assert_allclose(wiring(Predictor.of_network(network)).flows[0], [[7 / 8, 0], [0, 1 / 8]])


def test_a_deep_residual_network_is_drawn_without_overflow(ax):
    big = np.full((2, 2), 1e9)
    network = ResidualNetwork(np.eye(2), [big] * 20, [big] * 20, [1, 1])
    assert [flow.sum() for flow in wiring(Predictor.of_network(network)).flows] == pytest.approx([1] * 42)
    assert len(report.plot_network(network, ax).axes[0].lines) == 20


def findings(X, y, used, errors=None):
    """The summary of a model that reads the columns `used`."""
    columns = tuple(Column(x, list(X).index(x), "category" if x == "town" else "number") for x in used)
    predictor = Predictor(
        columns, Features.of(range(len(used))), PlainNetwork([np.ones(len(used))]), len(X), True
    )
    if y.dtype.kind == "U":
        predictor = replace(predictor, link="logistic", classes=np.unique(y))
    return summarize(
        SavedModel(predictor, importances=np.full(len(X), 0.5)), LabelledRows.of(X, y), "y", errors
    )


def test_twins_and_row_numbers_are_remarked_on():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 200))
    town = rng.choice(["p", "q", "r"], 200)
    X = {"a": a, "feet": np.where(noise > 1, np.nan, -3 * a + noise / 20), "b": b, "cousin": b + noise / 2}
    X |= {"town": town, "code": np.char.upper(town), "n": np.arange(200)}
    remarks = [column.remark for column in findings(X, a, ["a", "b", "town", "n"]).columns]
    assert remarks[:2] == ["near-identical to feet, which would do as well", ""]
    assert "near-identical to code" in remarks[2] and "numbers the rows" in remarks[3]


@pytest.mark.parametrize(
    ("slope", "remark"), [(0, "used only for its gaps"), (0.05, "used almost only for its gaps"), (1, "")]
)
def test_a_column_that_is_used_for_its_gaps(slope, remark):
    x = np.random.default_rng(0).normal(size=300)
    x[::3] = np.nan
    value_and_flag = Features.of([0, 0], low=[-np.inf, 0], high=[np.inf, 0], fill=[0, 1])
    predictor = Predictor((Column("x", 0),), value_and_flag, PlainNetwork([[[slope, 2]]]), 1).compact()
    rows = LabelledRows.of({"x": x}, np.arange(300.0))
    assert summarize(SavedModel(predictor), rows, "y").columns[0].remark == remark


def test_columns_that_give_the_target_away():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 300))
    a.sort()  # rows in the target's order must not make a constant look guilty
    X = {"strong": a + b / 5, "noise": b, "constant": np.ones(300), "log": np.exp(a)}
    assert findings(X, a, ["noise"]).giveaways == ["log"]
    X["left_on"] = np.where(a > 0, b, np.nan)
    assert findings(X, np.where(a > 0, "left", "stayed"), ["noise"]).giveaways == ["log", "left_on"]
    perfect = Errors("RMSE", 1e-4, 1e-9, 1.4, 60, "")
    assert findings({"a": a, "b": b}, a + b, ["a", "b"], perfect).giveaways == ["a", "b"]
    assert (
        findings({"a": a, "b": b}, a + b, ["a", "b"], replace(perfect, model=0.1, linear=0.1)).giveaways == []
    )


@pytest.mark.parametrize("never", ["0001-01-01", "9999-12-31"])
def test_a_date_that_stands_for_never_can_be_drawn(ax, never):
    predictor = Predictor.of_network(PlainNetwork([[[1.0]]]), by_name=True)
    predictor = replace(predictor, columns=(Column("ends", 0, "date"),))
    X = {"ends": np.array(["2020-01-01", "2021-01-01", never], "datetime64[s]")}
    report.plot_effect(predictor, X, "ends", ax).draw_without_rendering()
    assert any(tick.get_text() for tick in ax.get_xticklabels())


@pytest.mark.parametrize(("first", "caption"), [(1.0, "1 of 2 units"), (0.0, "0 of 2 units")])
def test_a_unit_that_no_input_reaches_is_counted_but_not_drawn(ax, first, caption):
    report.plot_network(PlainNetwork([[[first], [0.0]], [[1.0, 1.0]]], [[0.0, 1.0], [0.0]]), ax)
    assert caption in [text.get_text() for text in ax.texts]


def test_the_additive_part_is_drawn_once_with_its_own_signs(ax):
    hinge = PlainNetwork([[[1.0, 1.0]], [[1.0]], [[1.0]]])
    report.plot_network(add_networks([PlainNetwork([[[2.0, 3.0]]]), hinge]), ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["positive", "a plain sum"]
    assert "3 units" in {text.get_text() for text in ax.texts}


def test_a_dates_effect_averages_over_a_cycle_that_is_too_short_to_draw():
    day = 86400
    features = Features.of([0, 0], period=[0, day], scale=[100 * day, day])
    predictor = Predictor((Column("sent", 0, "date"),), features, PlainNetwork([[[1.0, 5.0]]]), 1, True)
    seconds = np.random.default_rng(0).integers(0, 100 * day, 200)
    effect = Dependence(
        SavedModel(predictor), LabelledRows.of({"sent": seconds.astype("datetime64[s]")}, None)
    ).effect("sent")
    trend = effect.grid / (100 * day) + 5 * np.mean(seconds % day) / day
    np.testing.assert_allclose(effect.mean[:, 0], trend, atol=0.005)


def test_one_huge_effect_does_not_flatten_the_others():
    X = np.random.default_rng(0).normal(size=(50, 3))
    figure = report.plot_effects(
        Predictor.of_network(PlainNetwork([[[1000.0, 2.0, 1.0]]])), X - X.mean(axis=0)
    )
    huge, larger, smaller = (np.ptp(ax.get_ylim()) for ax in figure.axes)
    pyplot.close(figure)
    assert huge > 100 * larger
    assert smaller == pytest.approx(larger, rel=0.05)


@pytest.mark.parametrize(("sign", "words"), [(1, "share the credit"), (-1, "mostly cancel")])
def test_twins_whose_effects_cancel_are_told_from_twins_that_share_one(sign, words):
    x, noise, y = np.random.default_rng(0).normal(size=(3, 200))
    summary = findings({"a": x, "b": sign * x + noise / 100}, y, ["a", "b"])
    assert all(words in column.remark for column in summary.columns)
