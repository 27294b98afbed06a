import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from normnet import PlainNetwork, Predictor
from normnet.certify import TrainingRows, calibrate, certify

FIRST_TWO = Predictor.of_network(PlainNetwork([[[1.0, 1, 0, 0]]])).compact()
CLASSIFIER = replace(FIRST_TWO, link="logistic", classes=np.array([0, 1]))


def refuses(training, X, y, model=FIRST_TWO, **given):
    try:
        certify(model, X, y, cap=None if model.classes is not None else 1, training=training, **given)
    except ValueError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("n", [45, 1000, 50_000])
def test_training_rows_are_refused_in_any_order_type_or_part(rng, n):
    X, y = rng.normal(size=(2 * n, 4)), rng.normal(size=2 * n)
    training = TrainingRows.of(FIRST_TWO, X[:n], y[:n])
    shuffled = rng.permutation(n)
    for rows in (np.s_[:n], shuffled, shuffled[: max(15, n // 20)], np.s_[:15], np.s_[n // 3 : n + n // 3]):
        assert "training rows" in refuses(training, X[rows].astype(np.float32), y[rows])
    assert not refuses(training, X[n:], y[n:])
    with pytest.raises(ValueError, match="training rows"):
        calibrate(FIRST_TWO, X[:n], y[:n], training=training)


def test_the_very_same_table_is_refused_however_small(rng):
    X, y = rng.normal(size=(5, 4)), rng.normal(size=5)
    assert "training rows" in refuses(TrainingRows.of(FIRST_TWO, X, y), X, y)


@pytest.mark.parametrize("population", [5, 100, 1500, 20_000])
def test_honest_duplicates_pass(rng, population):
    X, y = rng.normal(size=(population, 4)), rng.normal(size=population)
    chances = 1 / np.arange(3, population + 3) ** 0.7
    for n, held_out in [(1400, 160), (200, 200), (100, 3000), (9000, 500)] * 8:
        old, new = (rng.choice(population, size, p=chances / chances.sum()) for size in (n, held_out))
        assert not refuses(TrainingRows.of(FIRST_TWO, X[old], y[old]), X[new], y[new])


def test_a_hold_out_of_a_table_with_repeats_assumes_that_they_are_no_copies(rng):
    X, y = rng.normal(size=(600, 4)), rng.normal(size=600)
    for rows, is_said in [(rng.permutation(600), False), (rng.permutation(600) // 2, True)]:
        old, new = rows[:450], rows[450:]
        training = TrainingRows.of(FIRST_TWO, X[old], y[old])
        said = certify(FIRST_TWO, X[new], y[new], cap=1, training=training).assumptions
        assert ("If they are copies" in " ".join(said)) == is_said


def test_held_out_classes_match_in_any_spelling(rng):
    model, X = replace(CLASSIFIER, classes=np.array(["No", "Yes"])), rng.normal(size=(40, 4))
    assert certify(model, X, np.where(X[:, 0] + X[:, 1] > 0, "YES ", "no")).empirical == 0


def test_training_rows_are_told_from_honest_duplicates(rng):
    X, y = rng.normal(size=(3500, 4)), rng.normal(size=3500)
    old, new = rng.choice(3500, 1400), rng.choice(3500, 160)
    training = TrainingRows.of(FIRST_TWO, X[old], y[old])
    assert np.isin(new, old).mean() > 0.25
    assert not refuses(training, X[new], y[new])
    assert refuses(training, X[old[:160]], y[old[:160]])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_unused_columns_tell_rows_apart_when_the_used_ones_cannot(rng, store):
    X, y = rng.normal(size=(600, 4)), rng.integers(2, size=600)
    X[:, :2] = X[:, :2] > 0
    empty = replace(CLASSIFIER, network=PlainNetwork([np.zeros((1, 2))])).compact()
    for model in (CLASSIFIER, empty):
        training = TrainingRows.of(model, store(X[:300]), y[:300])
        assert refuses(training, store(X[:100]), y[:100], model)
        assert refuses(training, X[:100], y[:100], model)
        assert not refuses(training, store(X[300:]), y[300:], model)


def test_rows_that_float32_cannot_tell_apart_are_refused_too(rng):
    X, y = 1.7e9 + rng.normal(size=(400, 4)), 1e9 + rng.normal(size=400)
    training = TrainingRows.of(FIRST_TWO, X[:300], y[:300])
    assert refuses(training, X[:50], y[:50])
    assert not refuses(training, X[300:], y[300:])


def test_a_table_with_only_the_columns_in_use_is_checked_too(rng):
    model = replace(CLASSIFIER, by_name=True)
    X, y = pd.DataFrame(rng.integers(4, size=(800, 4))).add_prefix("x"), rng.integers(2, size=800)
    training = TrainingRows.of(model, X[:400], y[:400])
    assert refuses(training, X[["x1", "x0"]][:400], y[:400], model)
    assert not refuses(training, X[["x1", "x0"]][400:], y[400:], model)


def test_oversampled_rows_are_refused(rng):
    X, y = rng.normal(size=(400, 4)), rng.normal(size=400)
    training = TrainingRows.of(FIRST_TWO, X[:300], y[:300])
    held_out, trained = np.tile(np.arange(300, 400), 3), np.tile(np.arange(300), 10)
    assert "oversampling" in refuses(training, X[held_out], y[held_out])
    assert "oversampling" in refuses(training, X[trained], y[trained], method="occam")
    assert not refuses(training, X[held_out], y[held_out], groups=held_out)


def test_a_table_repeated_before_the_fit_is_refused_but_chance_repeats_pass(rng):
    X, y = rng.normal(size=(100, 4)), rng.normal(size=100)
    tiled, drawn = np.tile(np.arange(100), 5), rng.integers(100, size=500)
    training = TrainingRows.of(FIRST_TWO, X[tiled], y[tiled])
    assert "copies" in refuses(training, X[tiled], y[tiled], method="occam")
    assert not refuses(training, X[tiled], y[tiled], method="occam", groups=tiled)
    assert not refuses(TrainingRows.of(FIRST_TWO, X[drawn], y[drawn]), X[drawn], y[drawn], method="occam")


def test_balanced_labels_are_no_copies():
    network = PlainNetwork([np.zeros((20, 1))])
    empty = Predictor.of_network(network, link="softmax", classes=np.arange(20)).compact()
    X, y = {"note": np.arange(400).astype(str).astype(object)}, np.arange(400) % 20
    assert not refuses(TrainingRows.of(empty, X, y), X, y, empty, method="occam")


def test_a_grouped_fit_needs_new_groups(rng):
    X, y, groups = rng.normal(size=(200, 4)), rng.normal(size=200), np.arange(200) // 10
    training = TrainingRows.of(FIRST_TWO, X[:105], y[:105], groups=groups[:105])
    assert "pass groups=" in refuses(training, X[110:], y[110:])
    assert "pass groups=" in refuses(training, X[:105], y[:105], method="occam")
    assert "['10'] were also in training" in refuses(training, X[105:], y[105:], groups=groups[105:] * 1.0)
    assert not refuses(training, X[110:], y[110:], groups=groups[110:])


def test_weighted_training_rows_get_no_bound_and_weight_0_is_held_out(rng):
    X, y = rng.normal(size=(200, 4)), rng.normal(size=200)
    training = TrainingRows.of(FIRST_TWO, X, y, np.append(rng.random(100), np.zeros(100)))
    assert "sample weights" in refuses(training, X[:100], y[:100], method="occam")
    assert not refuses(training, X[100:], y[100:])


def test_size_does_not_grow_with_the_rows(rng):
    def size(n):
        rows = TrainingRows.of(
            FIRST_TWO, rng.normal(size=(n, 4)), rng.normal(size=n), groups=np.arange(n) // 2
        )
        return len(pickle.dumps(rows))

    assert abs(size(30_000) - size(20)) < 20
