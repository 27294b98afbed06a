import numpy as np
import pytest

from normnet import NormNetRegressor
from normnet.estimators.parameters import read_family, read_settings
from normnet.fit.data import prepare
from normnet.model import LabelledRows, Table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def prepared():
    """A function from a table to the `Data` that `fit` would work on. Integer or boolean y are classes."""

    def build(X, y, weights=None, groups=None, offset=None, **options):
        parameters = NormNetRegressor(**{"random_state": 0, **options}).get_params()
        table, y = Table.of(X), np.asarray(y)
        classes, family = None, read_family(parameters)
        if y.dtype.kind in "bi":
            (classes, y), family = np.unique(y, return_inverse=True), None
        offsets = None if offset is None else offset[:, None]
        task = LabelledRows(table, y, weights, groups, offset=offsets, classes=classes)
        return prepare(task, read_settings(parameters, table, family, task.n_outputs(family)))

    return build
