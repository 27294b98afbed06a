"""The shortcuts for many rows give what the plain reading gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from normnet import NormNetRegressor
from normnet.model import UnseenLevelWarning, cells


@pytest.mark.parametrize("n_objects", [3, 2000, 40_000])
def test_different_cells_come_in_order_of_appearance_whichever_objects_hold_them(n_objects):
    rng = np.random.default_rng(0)
    objects = np.array([f"label {k % 700}" for k in range(n_objects)] + [None, 1, 1.0], object)
    column = rng.choice(objects, (40_000, 2))[:, 0]
    different, codes = cells.distinct(column)
    assert different == list(dict.fromkeys(column))
    assert [different[k] for k in codes] == column.tolist()


@pytest.mark.parametrize("dtype", [object, "string[python]", "string[pyarrow]", "category", "polars"])
def test_a_large_frame_is_predicted_as_its_rows_are_in_a_small_one(dtype):
    rng, n = np.random.default_rng(0), 600
    X = pd.DataFrame({"town": rng.choice([f"t{k}" for k in range(150)] + [None] * 20, n)})
    X["rooms"], X["fee"] = rng.integers(5, size=n), [f"${x:.2f}" for x in rng.uniform(0, 9, n)]
    X["sold"], X["new"] = pd.to_datetime(rng.integers(10**8, size=n), unit="s"), rng.random(n) < 0.5
    model = NormNetRegressor(hidden=(), alpha=1e-4, selection="all").fit(X, rng.normal(size=n))
    X.loc[0, "town"], rows = "Hull", np.arange(21_000) % n
    large = X.iloc[rows]
    with pytest.warns(UnseenLevelWarning, match="of 21,000 rows, such as 'Hull'"):
        found = model.predict(pl.from_pandas(large) if dtype == "polars" else large.astype({"town": dtype}))
    with pytest.warns(UnseenLevelWarning):
        np.testing.assert_allclose(found, model.predict(X)[rows], atol=1e-10)
    with pytest.raises(ValueError, match="'rooms' holds infinity"):
        model.predict(large.assign(rooms=np.inf))
