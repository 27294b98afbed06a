import numpy as np
import pandas as pd
import pytest

from normnet.cli.suspects import identifiers
from normnet.model import Table
from normnet.model.kinds import learn_columns

rng = np.random.default_rng(0)
NUMBER, NOISE = 1000 + rng.integers(200, size=2000), rng.normal(size=2000)
OWN_EFFECTS = rng.normal(size=1200)[NUMBER] + NOISE


def kind(column, y):
    return learn_columns(Table.of(pd.DataFrame({"school": column})), np.ones(len(y)), y)[0].kind


@pytest.mark.parametrize("y", [OWN_EFFECTS, 1 * (OWN_EFFECTS > 0)])
def test_text_whose_numbers_each_have_an_effect_of_their_own_is_a_category(y):
    assert kind(NUMBER.astype(str), y) == "category"
    assert kind(NUMBER, y) == "number"


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("signal", [0 * NUMBER, NUMBER / 50, np.sin(NUMBER / 5), 9 * (NUMBER % 50 < 25)])
def test_a_curve_a_threshold_or_no_effect_leaves_it_a_number(signal, noise):
    assert kind(NUMBER.astype(str), signal + noise * NOISE) == "number"


def test_the_command_line_names_the_option():
    labels = np.where(OWN_EFFECTS > 0, "pass", "fail").astype(object)
    (note,) = identifiers({"school": 1.0 * NUMBER, "height": NOISE}, labels)
    assert note.endswith("--category school")
