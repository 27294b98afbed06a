import numpy as np
import pandas as pd
import pytest

from normnet.model import Table
from normnet.model.kinds import learn_columns

rng = np.random.default_rng(0)
NUMBER, NOISE = 1000 + rng.integers(200, size=2000), rng.normal(size=2000)
OWN_EFFECTS = rng.normal(size=1200)[NUMBER] + NOISE


def kind(column, y, **more):
    return learn_columns(Table.of(pd.DataFrame({"school": column})), np.ones(len(y)), y, **more)[0].kind


@pytest.mark.parametrize("y", [OWN_EFFECTS, 1 * (OWN_EFFECTS > 0)])
@pytest.mark.parametrize("stored", [int, float, str])
def test_numbers_that_each_have_an_effect_of_their_own_are_a_category_however_stored(y, stored):
    assert kind(NUMBER.astype(stored), y) == "category"


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("signal", [0 * NUMBER, NUMBER / 50, np.sin(NUMBER / 5), 9 * (NUMBER % 50 < 25)])
def test_a_curve_a_threshold_or_no_effect_leaves_it_a_number(signal, noise):
    assert kind(NUMBER.astype(str), signal + noise * NOISE) == "number"


def test_a_measurement_that_is_constant_within_each_group_is_a_number():
    patient = np.arange(2000) // 10
    weight, y = rng.integers(50, 130, 200)[patient], rng.normal(size=200)[patient] + NOISE / 5
    assert kind(weight, y, groups=patient) == "number"
    assert kind(NUMBER, OWN_EFFECTS, groups=patient) == "category"


def test_a_column_that_is_declared_a_quantity_is_a_number():
    assert kind(NUMBER, OWN_EFFECTS, quantities=[0]) == "number"


def test_a_quantity_whose_order_predicts_stays_a_number_beside_effects_of_its_own():
    assert kind(NUMBER, OWN_EFFECTS + NUMBER / 70) == "number"


def test_copies_of_rows_do_not_make_codes_of_their_numbers():
    assert kind(NUMBER[:500].repeat(4), NOISE[:500].repeat(4)) == "number"


def kinds(y, **columns):
    return [x.kind for x in learn_columns(Table.of(pd.DataFrame(columns)), np.ones(len(y)), y)]


def test_an_age_is_a_number_where_other_columns_tell_its_patients_apart():
    rng, patient = np.random.default_rng(1), np.arange(2000) // 4
    age, sex = rng.integers(20, 90, 500)[patient], rng.choice(["f", "m"], 500)[patient]
    y = rng.normal(size=500)[patient] + NOISE / 3
    assert kinds(y, age=age, sex=sex)[0] == "number"
    assert kinds(y, age=age, patient=patient) == ["number", "category"]


def test_codes_stay_codes_beside_strong_columns():
    sex = np.arange(2000) % 2
    assert kinds(OWN_EFFECTS + 2 * sex, school=NUMBER, sex=sex, noise=NOISE.round())[0] == "category"


def test_a_size_of_each_shop_is_a_number_beside_the_shop():
    assert kinds(OWN_EFFECTS, size=7 * NUMBER, shop=[f"s{k}" for k in NUMBER]) == ["number", "category"]
    assert kinds(OWN_EFFECTS, shop=NUMBER, size=7 * NUMBER) == ["category", "number"]
