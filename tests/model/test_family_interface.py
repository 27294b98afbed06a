"""Families and links answer for themselves, and no other code asks which one it has."""

import ast
from pathlib import Path

import numpy as np
import pytest

import normnet
from normnet.model import families, links

SOURCE = Path(normnet.__file__).parent
OWNERS = ("model/families.py", "model/links.py")
CLASSES = {
    name
    for module in (families, links)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, families.Family | links.Link)
} - {"Family", "Link"}
NAMES = {x.name for x in families.FAMILIES.values()} | {x.link.name for x in families.FAMILIES.values()}


def words(node):
    """The names, attributes and constants in an expression."""
    return {getattr(x, key) for x in ast.walk(node) for key in ("id", "attr", "value") if hasattr(x, key)}


def asks_which(node):
    """Whether the node tests for a family or a link, by its class or its name."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("isinstance", "issubclass"):
        return bool(words(node.args[1]) & CLASSES)
    if isinstance(node, ast.Match):
        return bool(words(node.subject) & {"family", "link"})
    if isinstance(node, ast.Compare):
        found = words(node)
        return bool(found & CLASSES or (found & {"family", "link"} and found & (NAMES | {"survival"})))
    return False


@pytest.mark.parametrize(
    "code",
    [
        "isinstance(f, Huber | Quantile)",
        "p.link == 'log'",
        "p.family.link.name in ('log', 'softmax')",
        "family.name != 'squared'",
        "type(f) is families.Cox",
        "match p.link:\n case 'log': pass",
    ],
)
def test_the_search_finds_each_way_of_asking(code):
    assert any(map(asks_which, ast.walk(ast.parse(code))))


def test_no_other_module_asks_which_family_or_link_it_has():
    found = [
        f"{name}:{node.lineno}"
        for file in SOURCE.rglob("*.py")
        if not (name := file.relative_to(SOURCE).as_posix()).startswith(OWNERS)
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if asks_which(node)
    ]
    assert found == []


def example(family):
    rng = np.random.default_rng(0)
    y = rng.gamma(2, size=(12, 1))
    if family.is_censored:
        y = np.column_stack([rng.integers(1, 5, 12), rng.random(12) < 0.7])
    if family.has_labels:
        y = np.eye(3)[rng.integers(3, size=12)][:, : 3 if family.link.is_relative else 1]
    return y, rng.normal(size=(12, family.n_scores(y.shape[1]))), rng


@pytest.mark.parametrize("family", [x() for x in families.FAMILIES.values() if x.is_smooth], ids=str)
def test_the_gradient_is_that_of_the_loss(family):
    y, scores, rng = example(family)
    move = 1e-6 * rng.normal(size=scores.shape)
    change = (family.loss(y, scores + move) - family.loss(y, scores - move)).sum() / 2
    assert (family.derivatives(y, scores)[0] * move).sum() == pytest.approx(change, rel=1e-6)
    assert family.mean_loss(y, scores, np.ones(12)) == pytest.approx(family.loss(y, scores).mean())


@pytest.mark.parametrize("name", ["squared", "poisson", "gamma", "tweedie", "logistic", "softmax"])
def test_the_hessian_and_the_link_agree_with_their_definitions(name):
    family = families.FAMILIES[name]()
    (y, scores, rng), link = example(family), family.link
    move = 1e-6 * rng.normal(size=scores.shape)
    change = (family.derivatives(y, scores + move)[0] - family.derivatives(y, scores - move)[0]) / 2
    assert np.allclose(family.hessian_times(y, family.derivatives(y, scores), move), change, atol=1e-13)
    assert np.allclose(link.contrasts(link.forward(link.mean(scores))), link.contrasts(scores))
    rise = link.mean(scores + 1e-7 * np.eye(scores.shape[1])[0]) - link.mean(scores)
    assert np.allclose(rise[:, 0] / 1e-7, link.slope(link.mean(scores))[:, 0], atol=1e-5)
