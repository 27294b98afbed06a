"""Free text: splitting it, which words are offered, and how the model speaks of them."""

import pickle
import subprocess
import sys
import warnings
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score

import normnet
from normnet import NormNetClassifier, NormNetRegressor, NormNetSurvival
from normnet.fit import WordColumns
from normnet.model import Column, LabelledRows, Table, words
from normnet.report.reasons import Reasons

FILLERS = [a + b for a in ("ba", "ko", "mi", "su") for b in ("n", "rt", "lly", "x", "ck", "pe")]
SENTENCE = "please ring Zebediah about the ban"


def reviews(n, seed=0):
    """A table and a target that rises by 3 with the word "superb", and falls by 2 with "awful"."""
    rng = np.random.default_rng(seed)
    x, (up, down) = rng.normal(size=n), rng.random((2, n)) < 0.25
    texts = [
        " ".join([*rng.choice(FILLERS, 5), *["Superb"] * int(a), *["awful"] * int(b)])
        for a, b in zip(up, down, strict=True)
    ]
    table = pd.DataFrame({"review": texts, "x": x, "id": [f"r{i}" for i in range(n)]})
    return table, x + 3 * up - 2 * down + 0.2 * rng.normal(size=n)


def offered(table, y, **arguments):
    return WordColumns(LabelledRows.of(table, np.asarray(y), **arguments).typed()).rows.table.learnt


def words_of(columns):
    return [column.word for column in columns if column.word]


@pytest.fixture(scope="module")
def model():
    table, y = reviews(300)
    table.loc[:2, "review"], y[:3] = [SENTENCE, SENTENCE, SENTENCE.upper()], 4.0
    return NormNetRegressor(hidden=(), random_state=0).fit(table, y)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Good, GOOD_food!", ["good", ",", "good", "food", "!"]),
        (normalize("NFD", "CAFÉ crème"), ["café", "crème"]),
        ("Stra\u00ad\u00dfe \uff21\uff22 don\u2019t", ["strasse", "ab", "don", "'", "t"]),
        ("ОЧЕНЬ плохой", ["очень", "плохой"]),
        ("İyi", ["iyi"]),
        ("हिन्दी किताब", ["हिन्दी", "किताब"]),
        ("很好吃ok", ["很", "好", "吃", "很好", "好吃", "ok"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก", "ดีม", "มา", "าก"]),
        ("yes\u2764\ufe0f", ["yes", "\u2764"]),
    ],
)
def test_words_are_split_in_any_script(text, expected):
    assert words.split(text) == expected


def test_each_different_text_is_split_once_and_a_gap_has_no_words(monkeypatch):
    calls, split = [], words.split
    monkeypatch.setattr(words, "split", lambda text: calls.append(text) or split(text))
    columns = [Column("t", 0).for_word(word) for word in ("a", "na", "b", "c", "absent")]
    values = Table({"t": ["a b", None, "NA", "B, na"] * 50}).values(columns, [0] * 5)
    assert values[:4].tolist() == [[1, 0, 1, 0, 0], [0] * 5, [0] * 5, [0, 1, 1, 0, 0]]
    assert calls == ["a b", "B, na"]


def test_new_sentences_are_predicted_from_their_words_in_any_kind_of_table(model):
    table, y = reviews(200, seed=1)
    with warnings.catch_warnings(action="error"):
        predicted = model.predict(table)
    assert r2_score(y, predicted) > 0.95
    shouted = table.assign(review=table.review.str.upper())
    for other in (
        shouted[["x", "review"]],
        table.to_numpy(),
        pytest.importorskip("polars").from_pandas(table),
    ):
        np.testing.assert_allclose(model.predict(other), predicted)


def test_the_interface_speaks_of_the_tables_own_columns(model):
    assert model.get_support().tolist() == [True, True, False]
    assert model.get_feature_names_out().tolist() == ["review", "x"]
    assert model.left_out_ == {"id": "ID-like"}
    assert model.path_.n_features.max() == 2
    true = np.array([np.sqrt(13 * 0.25 * 0.75), 1, 0])
    np.testing.assert_allclose(model.feature_importances_, true / true.sum(), atol=0.05)
    assert words_of(model.predictor_.columns)[:2] == ["superb", "awful"]


def test_explanations_reasons_and_the_formula_name_words(model):
    row = pd.DataFrame({"review": ["simply superb"], "x": [0.0]})
    explanation = model.explain(row)
    assert explanation.values.shape == (1, 3)
    np.testing.assert_allclose(explanation.base_values + explanation.values.sum(), model.predict(row))
    assert explanation.words["review has 'superb'"][0] == pytest.approx(3 * 0.75, abs=0.3)
    reasons = Reasons(model.to_saved(), 2)(model.predictor_.read(row), model.predict(row)[:, None])
    assert reasons["reason_1"][0].startswith("review has 'superb' raises")
    assert reasons["reason_2"][0].startswith("review lacks 'awful' raises")
    assert reasons["reason_1_column"][0] == "review"
    assert "has(review, 'superb')" in model.formula()
    effects = {(x.column, x.value): x.effect for x in model.effects(*reviews(200, seed=3)).rows}
    assert effects["review has 'awful'", "yes"] == pytest.approx(-2, abs=0.2)


def test_a_saved_model_holds_nothing_rare_and_needs_only_numpy(model, tmp_path):
    model.save(tmp_path / "m")
    loaded = normnet.load(tmp_path / "m")
    assert b"zebediah" not in pickle.dumps((loaded, model)).lower()
    row = {"review": ["superb"], "x": [0.0]}
    np.testing.assert_allclose(loaded.explain(row).values, model.explain(row).values)
    code = (
        f"import sys, normnet.storage as s; print(s.read_model('m').predictor.predict({row})[0]);"
        "assert not {'scipy', 'sklearn', 'numba', 'pandas'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(model.predict(row)[0])


def test_an_export_takes_words_from_its_helper_or_refuses(model):
    table = reviews(20, seed=2)[0]
    with pytest.raises(ValueError, match="words of column 'review'"):
        model.to_sql("t")
    session = pytest.importorskip("onnxruntime").InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, model.onnx_inputs(table))[0], model.predict(table))


def test_plain_categories_and_ids_get_no_words():
    rng = np.random.default_rng(0)
    shops = rng.choice([f"{a} {b}" for a in FILLERS[:6] for b in FILLERS[6:12]], 2000)
    table = {"shop": shops, "id": [f"row-{i}" for i in range(2000)]}
    assert words_of(offered(table, rng.normal(size=2000))) == []


def test_a_word_needs_five_different_texts_in_five_groups_of_weighty_rows():
    table, y = reviews(100)
    table.loc[:5, "review"] += " alpha"
    table.loc[10:13, "review"] += " beta"
    table.loc[20:29, "review"] = "gamma"
    assert {"alpha", "beta", "gamma"} & set(words_of(offered(table, y))) == {"alpha"}
    assert "alpha" not in words_of(offered(table, y, groups=np.arange(100) // 2))
    assert "alpha" not in words_of(offered(table, y, sample_weight=1.0 * (np.arange(100) > 1)))


def test_short_rare_labels_stay_where_the_table_is_a_list_of_them():
    names = [f"{a} {b}" for a in FILLERS[:8] for b in FILLERS[8:16]]
    columns = offered({"product": [*names, SENTENCE] * 3}, np.random.default_rng(0).normal(size=195))
    assert len(words_of(columns)) == 16
    assert set(columns[0].levels) == set(names)


def test_the_target_picks_words_only_where_noise_could_not():
    rng = np.random.default_rng(0)
    table = {"t": [f"w{a} w{b} w{c}" for a, b, c in rng.integers(1000, size=(8000, 3))]}
    first, second = (words_of(offered(table, 1.0 * (rng.random(8000) < 0.03))) for _ in range(2))
    assert first == second
    word = min({f"w{k}" for k in range(1000)} - set(first))
    y = [word in text.split() or rng.random() < 0.03 for text in table["t"]]
    assert word in words_of(offered(table, np.array(y, float)))


def test_parameters_name_the_text_and_best_params_replay():
    table, y = reviews(200)
    excluded = NormNetRegressor(hidden=(), penalty_factor={"review": np.inf}).fit(table, y)
    assert excluded.left_out_["review"] == "excluded"
    one = NormNetRegressor(hidden=(), max_features=1, random_state=0).fit(table, y)
    assert one.get_support().tolist() == [True, False, False]
    assert {"superb", "awful"} <= set(words_of(one.predictor_.columns))
    only = NormNetRegressor(hidden=(), selection=[0], scoring="r2").fit(table.to_numpy(), y)
    assert only.get_support().tolist() == [True, False, False]
    tuned = NormNetRegressor(hidden=(), random_state=0).fit(table, y)
    again = clone(tuned).set_params(**tuned.best_params_).fit(table, y)
    assert "review has 'superb'" in tuned.best_params_["training"]["words"]
    np.testing.assert_allclose(again.predict(table), tuned.predict(table))


def test_a_text_that_says_nothing_is_left_out():
    table = reviews(400)[0]
    model = NormNetRegressor(hidden=(), random_state=0).fit(table, table.x + np.sin(np.arange(400)))
    assert model.get_feature_names_out().tolist() == ["x"]


def test_occams_stand_in_keeps_the_words():
    table, y = reviews(600)
    model = NormNetClassifier(hidden=(), random_state=0).fit(table[["review"]], y - table.x > 2)
    certificate = model.certify(table[["review"]], y - table.x > 2, method="occam")
    assert set(words_of(certificate.model.columns)) == {"superb", "awful"}
    assert certificate.empirical == 0


def test_classes_and_survival_use_words():
    table, y = reviews(250)
    classifier = NormNetClassifier(hidden=(), random_state=0).fit(table, np.digitize(y, [-0.5, 1.5]))
    times = np.random.default_rng(0).exponential(np.exp(-y / 2))
    survival = NormNetSurvival(hidden=(), random_state=0).fit(table, {"time": times, "event": times > 0})
    for fitted in (classifier, survival):
        assert words_of(fitted.predictor_.columns)[0] == "superb"
