"""Every family and every kind of encoder, through every back end, against the plain definition."""

import pickle
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from normnet import PlainNetwork, Predictor
from normnet.export import SavedModel, formula, onnx_inputs, read_model, to_onnx, to_sql, write_model
from normnet.export.pytorch import PredictorModule
from normnet.model import Column, Features
from normnet.model.families import FAMILIES, Quantile, Tweedie
from normnet.network import add_networks
from normnet.network.arrays import NUMPY, Ops
from normnet.solver.inference import network_outputs

pytestmark = pytest.mark.filterwarnings("ignore:column .* has unseen levels")

DAY = 86_400.0
LEVELS = tuple(f"town {k}" for k in range(30))
COLUMNS = (
    Column("area", 0),
    Column("town", 1, "category", LEVELS),
    Column("sold", 2, "date"),
    Column("offset", 3, "category", ("a", "b")),  # also the name of an input of the exports
)


def pieces(source, knots, **given):
    low, high = knots[:-1], knots[1:]
    fields = {"low": low, "high": high, "center": low, "scale": high - low, "fill": 0.4, "is_knot": True}
    return Features.of([source] * len(low), **fields, **given)


DIRECT = Features.join(
    [
        Features.of([0], low=-3.0, high=3.0, center=0.2, scale=1.5),
        Features.of([0, 1], low=0.0, high=0.0, fill=1.0),
        Features.of([3, 3], level=[0, 1], center=0.5, fill=-0.5),
    ]
)
TABULATED = Features.join(
    [
        pieces(0, np.linspace(-2, 2, 13)),
        pieces(0, np.array([-1.5, 0.1, 2.5])),
        pieces(2, np.linspace(0, 7 * DAY, 15), period=7 * DAY),
        Features.of([1] * 25, level=[0, 1, *range(4, 27)], center=0.1, scale=0.5, fill=0.3),
    ]
)
CASES = [Quantile((0.1, 0.3, 0.5, 0.7, 0.9)), Tweedie(1.2), *(family() for family in FAMILIES.values())]


def build(family, has_offset):
    """An additive part on all the inputs, plus a small network on those that are not in tables."""
    rng, features = np.random.default_rng(0), Features.join([DIRECT, TABULATED])
    n_outputs = 3 if family.name in ("softmax", "huber") else len(getattr(family, "levels", [0]))
    first = np.hstack([rng.normal(size=(4, len(DIRECT))), np.zeros((4, len(TABULATED)))])
    small = PlainNetwork([first, rng.normal(size=(3, 4)), rng.normal(size=(n_outputs, 3))])
    additive = PlainNetwork([rng.normal(size=(n_outputs, len(features)))], [rng.normal(size=n_outputs)])
    network = add_networks([small, additive], [0.3, 0.3])
    classes = {"logistic": np.array(["no", "yes"]), "softmax": np.array([2, 4, 8])}.get(family.link.name)
    given = {"classes": classes, "flat": n_outputs == 1, "family": family, "has_offset": has_offset}
    return Predictor(COLUMNS, features, network, 4, True, y_center=0.5, y_scale=0.8, y_high=1.5, **given)


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(1), 120
    frame = pd.DataFrame(
        {
            "area": np.append(np.linspace(-2, 2, 13), rng.normal(0, 2, n - 13)),
            "town": rng.choice([*LEVELS, "never seen"], n),
            "sold": pd.to_datetime(rng.integers(-500, 500, n) * 6, unit="h"),
            "offset": rng.choice(["a", "b", "c"], n),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


def by_definition(predictor, rows, offset):
    """The docstrings' formulas, an input at a time."""
    values, f, inputs = predictor.read(rows), predictor.features, []
    for j in range(len(f)):
        x = values[:, f.source[j]]
        v = x % f.period[j] if f.period[j] else x
        v = v == f.level[j] if f.level[j] >= 0 else v
        inputs.append(
            np.where(np.isnan(x), f.fill[j], (np.clip(v, f.low[j], f.high[j]) - f.center[j]) / f.scale[j])
        )
    h = np.column_stack(inputs)
    for weight, bias, activated, _ in predictor.network.layers:
        h = np.maximum(h @ weight.T + bias, 0 if activated else -np.inf)
    scores = np.minimum(0.8 * h + 0.5, 1.5) + (0 if offset is None else offset.reshape(len(rows), -1))
    links = {
        "identity": lambda s: s,
        "log": np.exp,
        "logistic": lambda s: np.hstack([expit(-s), expit(s)]),
        "softmax": lambda s: softmax(s, axis=1),
        "sorted": np.sort,
    }
    return links[predictor.link](scores)


def in_numpy(predictor, rows, offset):
    return (predictor.predict if predictor.classes is None else predictor.predict_proba)(rows, offset)


def row_by_row(predictor, rows, offset):
    values, offsets = predictor.read(rows), [None] * len(rows) if offset is None else offset[:, None]
    return [predictor.response(predictor.scores(values[[i]], offsets[i])) for i in range(len(rows))]


def compiled(predictor, rows, offset):
    outputs = network_outputs(predictor, predictor.read(rows))
    return predictor.response(predictor.scores_from(outputs, predictor.read_offset(offset, len(rows))))


def in_onnx(predictor, rows, offset):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(to_onnx(predictor).SerializeToString(), options)
    return session.run(None, onnx_inputs(predictor, rows, offset))[-1]


def in_sql(dialect, run_sql, predictor, rows, offset):
    names = [f"extra {k}" for k in range(predictor.n_offsets)]
    if names:
        rows = rows.assign(**dict(zip(names, offset.reshape(len(rows), -1).T, strict=True)))
    results = run_sql(to_sql(predictor, "t", dialect=dialect, offset=names or None), rows)
    return (results if predictor.classes is None else results.iloc[:, 1:]).to_numpy()


def in_torch(predictor, rows, offset):
    return PredictorModule(predictor)(rows, None if offset is None else torch.tensor(offset)).detach().numpy()


@pytest.mark.parametrize("back_end", [in_numpy, row_by_row, compiled, in_onnx, in_torch])
@pytest.mark.parametrize("family", CASES, ids=repr)
def test_each_back_end_computes_each_family(rows, family, back_end):
    check(rows, family, back_end)


@pytest.mark.parametrize("family", CASES, ids=repr)
def test_each_sql_engine_computes_each_family(rows, family, dialect, run_sql):
    check(rows, family, partial(in_sql, dialect, run_sql))


def check(rows, family, back_end):
    for has_offset in (False, True):
        predictor, offset = build(family, has_offset), None
        assert len(predictor.first_layer.encoders) >= 1 + 2 * (predictor.network.n_outputs < 4)
        if has_offset:
            offset = np.random.default_rng(2).normal(size=(len(rows), predictor.n_offsets)).squeeze()
            if family.link.takes_exposure:
                offset[:3] = -np.inf
        expected = by_definition(predictor, rows, offset)
        assert_allclose(np.reshape(back_end(predictor, rows, offset), expected.shape), expected, 1e-11, 1e-12)


@pytest.mark.parametrize("family", CASES, ids=repr)
def test_the_family_and_the_offset_are_kept(tmp_path, family):
    predictor = build(family, has_offset=True)
    write_model(SavedModel(predictor), tmp_path / "m")
    for copy in (
        read_model(tmp_path / "m").predictor,
        pickle.loads(pickle.dumps(predictor)),
        predictor.compact(),
    ):
        assert (copy.family, copy.link, copy.has_offset) == (family, family.link.name, True)


def test_the_link_follows_the_family():
    predictor = build(Tweedie(1.2), has_offset=False)
    assert replace(predictor, link="log").family == Tweedie(1.2)
    assert replace(predictor, link="identity").family.name == "squared"
    assert replace(predictor, family=Quantile()).link == "sorted"
    with pytest.raises(ValueError, match="link must be one of"):
        replace(predictor, link="probit")


def test_the_formula_shows_the_offset_and_the_sorting():
    rate = Predictor.of_network(PlainNetwork([[[2.0]]]), link="log", has_offset=True, y_high=3)
    assert formula(rate).splitlines()[0] == "y = exp(2 * x0 + offset)"
    assert "log(y) - offset is kept within [-inf, 3]" in formula(rate)
    assert "y0, y1, y2, y3, y4 are then sorted" in formula(build(CASES[0], has_offset=False))


@pytest.mark.parametrize(
    ("link", "offset", "message"),
    [
        ("log", None, "fitted with an offset"),
        ("log", [0, 1, 2], r"shape \(3,\), but it needs \(2,\)"),
        ("log", [0], r"shape \(1,\)"),
        ("log", [0, np.nan], r"row 1 \(from 0\) is nan"),
        ("log", [np.inf, 0], "-inf for a zero exposure"),
        ("identity", [-np.inf, 0], "must be finite"),
        ("log", ["a", "b"], "must hold numbers"),
    ],
)
def test_a_bad_offset_is_refused(link, offset, message):
    predictor = Predictor.of_network(PlainNetwork([[[1.0]]]), link=link, has_offset=True)
    for method in (
        predictor.predict,
        PredictorModule(predictor),
        lambda *given: onnx_inputs(predictor, *given),
    ):
        with pytest.raises(ValueError, match=message):
            method([[1], [2]], offset)
    with pytest.raises(ValueError, match="fitted without an offset"):
        replace(predictor, has_offset=False).predict([[1], [2]], [0, 0])


@pytest.mark.parametrize("n", range(1, 12))
def test_exchanges_sort_every_row(n):
    """A network of exchanges that sorts all rows of 0 and 1 sorts all rows."""
    bits = np.array(list(product([0.0, 1.0], repeat=n)))
    assert np.array_equal(Ops.sort(NUMPY, bits), np.sort(bits))


def test_looked_up_weights_get_their_gradients(rows):
    module = PredictorModule(build(CASES[2], has_offset=False))
    weight = module.network[0].weight
    (looked_up,) = torch.autograd.grad(module.scores(rows).sum(), weight)
    plain = (0.8 * module.network(module.features(rows)) + 0.5).clamp(max=1.5)
    assert_allclose(looked_up, torch.autograd.grad(plain.sum(), weight)[0], atol=1e-10)
