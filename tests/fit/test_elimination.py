import numpy as np

from normnet.fit.selection.elimination import eliminate


def test_columns_are_kept_by_the_variance_that_they_explain(prepared, rng):
    # The wave is steep, but explains half as much as the line or as either half of the product.
    X = rng.normal(size=(400, 6))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + 0.3 * rng.normal(size=400)
    data = prepared(X, y)
    assert eliminate(data, data.usable, 3).tolist() == [0, 1, 3]
