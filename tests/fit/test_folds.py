"""Which rows each fold trains and validates on."""

from dataclasses import replace

import numpy as np
import pytest

from normnet.fit.data.folds import make_folds


def with_splits(data, splits):
    return replace(data, settings=replace(data.settings, splits=splits))


def trained_on(fold):
    """The caller's rows that have weight in the fold's training data."""
    rows = fold.train.rows
    return rows.row[fold.train.weights[rows.slot] > 0]


def test_every_row_is_validated_once_and_never_by_a_fold_that_trained_on_it(prepared, rng):
    weights = rng.exponential(size=103)
    data = with_splits(prepared(rng.normal(size=(103, 3)), rng.normal(size=103), weights), 4)
    folds = make_folds(data)
    assert sorted(np.concatenate([fold.rows for fold in folds])) == list(range(103))
    assert np.ptp([len(fold.rows) for fold in folds]) <= 1
    for fold in folds:
        assert sorted([*trained_on(fold), *fold.rows]) == list(range(103))
        share = fold.weights.sum() / (fold.weights.sum() + fold.train.weights.sum())
        assert share == pytest.approx(weights[fold.rows].sum() / weights.sum(), rel=1e-5)


@pytest.mark.parametrize("discrete", [False, True])
def test_a_copy_of_a_row_is_on_its_twins_side(prepared, rng, discrete):
    X, y = rng.integers(5, size=(300, 5)) if discrete else rng.normal(size=(300, 3)), rng.normal(size=300)
    original = np.append(np.arange(300), rng.integers(300, size=900))
    for fold in make_folds(prepared(X[original], y[original])):
        assert len(fold.rows) and not set(original[fold.rows]) & set(original[trained_on(fold)])


def test_rows_drawn_from_a_price_list_are_learnt_by_every_fold(prepared, rng):
    product = rng.integers(30, size=1000)
    price = rng.normal(size=30)[product] + 0.1 * (product < 5) * rng.integers(2, size=1000)
    for fold in make_folds(prepared(np.column_stack([product, product % 5]), price)):
        assert set(product[trained_on(fold)]) == set(range(30))


def test_no_fold_splits_a_group(prepared, rng):
    groups = rng.integers(17, size=200)
    for fold in make_folds(prepared(rng.normal(size=(200, 3)), rng.normal(size=200), groups=groups)):
        assert len(fold.rows) and not set(groups[fold.rows]) & set(groups[trained_on(fold)])


def test_a_rare_class_is_dealt_evenly(prepared, rng):
    y = np.arange(200) < 5
    folds = make_folds(with_splits(prepared(rng.normal(size=(200, 2)), y), 5))
    assert [y[fold.rows].sum() for fold in folds] == [1] * 5


def test_given_splits_are_followed_and_may_leave_rows_out(prepared, rng):
    splits = [(np.arange(20), np.arange(20, 30)), (np.arange(30), np.arange(35, 50))]
    folds = make_folds(with_splits(prepared(rng.normal(size=(50, 2)), rng.normal(size=50)), splits))
    for fold, (train, validation) in zip(folds, splits, strict=True):
        assert sorted(trained_on(fold)) == list(train)
        assert sorted(fold.train.rows.source[fold.held_out]) == list(validation)


def test_more_folds_than_groups_are_refused(prepared, rng):
    data = prepared(rng.normal(size=(30, 2)), rng.normal(size=30), groups=np.arange(30) % 3)
    with pytest.raises(ValueError, match="but there are 3"):
        make_folds(with_splits(data, 4))
