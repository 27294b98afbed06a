"""The formula is checked by doing what its text says."""

import re
from dataclasses import replace

import numpy as np
import pytest

from normnet import PlainNetwork, Predictor
from normnet.export import formula
from normnet.model import Column, Features
from normnet.network import add_networks

FUNCTIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, 0.01 * z),
    "tanh": np.tanh,
    "exp": np.exp,
    "clip": np.clip,
    "days": lambda dates: (dates - np.datetime64(0, "s")).dt.total_seconds() / 86_400,
    "missing": lambda column: column.isna(),
}
NOTE = re.compile(r"  (.+) is (?:kept within \[(\S+), (\S+)\])?(?:, and )?(?:(\S+) if missing)?")


def evaluate(text, table):
    """The values of all that the equations define."""
    text = text.replace("`floor area`", "area").replace("\n    ", " ")
    equations, _, where = re.sub(r"score\('(.)'\)", r"score_\1", text).partition("\nwhere\n")
    columns = dict(table.rename(columns={"floor area": "area"}).items())
    notes = {found[1]: found.groups()[1:] for found in map(NOTE.fullmatch, where.splitlines()) if found}
    known = FUNCTIONS | columns
    for term, (low, high, fill) in sorted(notes.items(), key=lambda note: -len(note[0])):
        if fill is not None:
            column = next(columns[name] for name in columns if name in term)
            value = eval(term, known).astype(float).clip(float(low or "-inf"), float(high or "inf"))
            name = f"term{len(known)}"
            known[name] = value.mask(column.isna(), float(fill))
            equations = re.sub(rf"(?<!missing\(){re.escape(term)}", name, equations)
    for equation in equations.splitlines():
        name, right = equation.split(" = ")
        if not name.startswith("P("):
            low, high, _ = notes.get(name) or notes.get(f"log({name})") or ("-inf", "inf", None)
            limits = (
                np.exp([float(low), float(high)]) if f"log({name})" in notes else (float(low), float(high))
            )
            known[name] = np.clip(np.broadcast_to(eval(right, known), len(table)), *limits)
    return known


@pytest.mark.parametrize(("digits", "tolerance"), [(4, 1e-2), (10, 1e-6)])
def test_the_text_computes_the_model(predictor, table, digits, tolerance):
    known = evaluate(formula(predictor, digits=digits), table)
    outputs = [known[name] for name in known if re.fullmatch(r"y\d?|log_odds|score_.", name)]
    scores = predictor.scores(predictor.read(table))
    expected = scores if predictor.classes is not None else predictor.response(scores)
    assert np.abs((np.column_stack(outputs) - expected) / predictor.y_scale).max() < tolerance


def test_a_linear_model_reads_in_the_users_units():
    columns = (Column("area", 0), Column("town", 1, "category", ("Oslo",)))
    features = Features.of([0, 1], level=[-1, 0], center=[60, 0], scale=[20, 1], low=[10, 0], high=[200, 1])
    predictor = Predictor(columns, features, PlainNetwork([[[1, -0.5]]]), 2, y_center=300, y_scale=50)
    assert formula(predictor, target="price").splitlines() == [
        "price = 2.5 * area - 25 * (town == 'Oslo') + 150",
        "where",
        "  area is kept within [10, 200], and 60 if missing",
    ]


@pytest.mark.parametrize("carrier", ["pairs", "one unit"])
def test_an_additive_part_is_written_in_plain_terms(carrier):
    columns = (Column("area", 0), Column("age", 1), Column("town", 2, "category", ("Oslo", "Bergen")))
    features = Features.join(
        [
            Features.of([0, 0, 0], low=[0, 0, 40], high=[90, 40, 90], fill=[50, 40, 50]),  # one line
            Features.of([1, 1], low=[0, 30], high=80, fill=[20, 30], is_knot=True),  # a line and a hinge
            Features.of([2, 2], level=0, center=[0, 0.5], fill=[0, -0.5]),
        ]
    )
    additive = PlainNetwork([[[2, 1, 1.00001, -1, 0.75, 4, 6]]])
    if carrier == "one unit":
        additive = PlainNetwork([additive.weights[0], [[1]]], [[100], [-100]])
    hinge, deep = (PlainNetwork([[[1, 0, 0, -1, 0, 0, 0]], *x]) for x in ([[[5]]], [[[0]], [[0]]]))
    predictor = Predictor(columns, features, add_networks([hinge, additive, deep]), 3)
    assert formula(predictor).splitlines() == [
        "h1 = relu(area - age)",
        "y = 3 * area - clip(age, 0, 30) - 0.25 * clip(age, 30, 80) + 10 * (town == 'Oslo') + 5 * h1 + 67",
        "where",
        "  area is kept within [0, 90], and 50 if missing",
        "  age is kept within [0, 80], and 20 if missing",
    ]


def test_a_line_that_goes_on_more_gently_stands_once():
    features = Features.of([0, 0, 0], low=[0, -30, 10], high=[10, 0, 40], center=[0, 0, 10], fill=[5, 0, 0])
    predictor = Predictor((Column("age", 0),), features, PlainNetwork([[[2, 1, 1.5]]]), 1)
    assert formula(predictor).splitlines() == [
        "y = 2 * age",
        "where",
        "  age is kept within [-30, 40], and 5 if missing",
        "  age counts 0.5 of its distance below 0",
        "  age counts 0.75 of its distance above 10",
    ]
    assert predictor.predict([[-50], [30]]).tolist() == [2 * 0.5 * -30, 2 * (10 + 0.75 * 20)]


def test_a_line_stands_once_beside_a_step_and_beside_a_unit_that_reads_less_of_it():
    features = Features.join(
        [
            Features.of([0, 0, 0], low=[0, -30, 0], high=[10, 0, 8], fill=[5, 0, 5]),
            Features.of([1, 1], low=[0, 30], high=[80, 31], fill=[20, 30], is_knot=True),
        ]
    )
    network = add_networks(
        [PlainNetwork([[[0, 0, -1, 1, 4]], [[5]]], [[-130], [0]]), PlainNetwork([[[2, 1, 0, 0, 0]]])]
    )
    assert formula(Predictor((Column("age", 0), Column("dose", 1)), features, network, 2)).splitlines() == [
        "h1 = relu(-clip(age, 0, 8) + dose + 4 * clip(dose, 30, 31) - 130)",
        "y = 2 * age + 5 * h1",
        "where",
        "  age is kept within [-30, 10], and 5 if missing",
        "  age counts 0.5 of its distance below 0",
        "  dose is kept within [0, 80], and 20 if missing",
    ]


def test_a_timestamp_keeps_its_origin(build):
    assert "(stamp - 1700000000)" in formula(build())


def test_the_empty_model_is_a_constant():
    assert formula(Predictor.of_network(PlainNetwork([[[0.0]]], [[2.5]]))) == "y = 2.5"


def test_names_cannot_pass_for_anything_else():
    predictor = Predictor.of_network(PlainNetwork([[[1, 1, 1, 1]]]))
    names = ("h1", "a + b", "\x1b[2J\n", "é")
    text = formula(replace(predictor, columns=tuple(Column(name, j) for j, name in enumerate(names))))
    assert text.splitlines()[0] == r"y = `h1` + `a + b` + `\x1b[2J\n` + é"


def test_bad_arguments_are_named(build):
    with pytest.raises(ValueError, match="digits"):
        formula(build(), digits=0)
    with pytest.raises(ValueError, match="3 outputs"):
        formula(build(output="several"), target="price")
