"""Time and error at several efforts, beside CatBoost. The fits alternate in one process, on one thread."""

from statistics import median

import tables
from common import by_columns, error_of, load_kernels, summarised, timed
from contenders import catboost, encode, normnet
from threadpoolctl import threadpool_limits

EFFORTS = (0.25, 1, 8)


@threadpool_limits.wrap(1)
def side_by_side(name):
    """For each effort: the error over CatBoost's, the speed over CatBoost's, CPU seconds and weights."""
    X, y, X_test, y_test, classify = tables.load(name)
    coded, coded_test = encode(X, X_test)
    peer, their_seconds = timed(catboost(coded, classify).fit, coded, y)
    their_error, found = error_of(peer, coded_test, y_test, classify), {}
    for effort in EFFORTS:
        model, seconds = timed(normnet(X, classify).set_params(effort=effort).fit, X, y)
        error = error_of(model, X_test, y_test, classify)
        found[effort] = error / their_error, their_seconds / seconds, seconds, model.n_weights_
    print(name, found, flush=True)
    return found


def measure(names=tables.HELD_BACK):
    load_kernels()
    found, columns = {name: side_by_side(name) for name in names}, {}
    for effort in EFFORTS:
        errors, speeds, seconds, weights = ({x: found[x][effort][k] for x in names} for k in range(4))
        columns[f"`effort={effort}`"] = {
            "Error over CatBoost's": summarised(errors),
            "Speed over CatBoost's": summarised(speeds, min, "x"),
            "Tables where CatBoost is faster": sum(speed < 1 for speed in speeds.values()),
            "CPU seconds": summarised(seconds, max, " s"),
            "Median weights": round(median(weights.values())),
        }
    return by_columns(f"{len(names)} tables", columns)
