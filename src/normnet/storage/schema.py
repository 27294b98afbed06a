"""The schema of format 2: every saved part of a model, with its keys and their kinds.

To save a new field, add its line here, its value for older files in `upgrade`, and its row in
docs/model-file.md. The tests fail until all three are there.
"""

from normnet.certify import BoundedLoss, Calibration, Certificate, Ranking, Sketch, TrainingRows
from normnet.model import Background, Baseline, Column, Features, Path, Predictor
from normnet.network import PlainNetwork, ResidualNetwork
from normnet.storage.kinds import (
    ARRAY,
    DATA,
    DICTIONARY,
    FAMILY,
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    Compressed,
    ListOf,
    Nullable,
    OneOf,
    Part,
    Shared,
    Value,
)
from normnet.storage.saved_model import SavedModel

COLUMN = Part(
    "column",
    Column,
    {
        "name": TEXT,
        "position": INTEGER,
        "kind": TEXT,
        "levels": ListOf(TEXT),
        "convention": TEXT,
        "unit": Nullable(TEXT),
        "zoned": Nullable(FLAG),
        "gaps": ListOf(TEXT),
        "exact": FLAG,
    },
)
SHARED_COLUMN = Shared("columns", COLUMN)

FEATURES = Part(
    "features",
    Features,
    {
        "source": ARRAY,
        "period": ARRAY,
        "level": ARRAY,
        "low": ARRAY,
        "high": ARRAY,
        "center": ARRAY,
        "scale": ARRAY,
        "fill": ARRAY,
        "is_knot": ARRAY,
    },
)

PLAIN_NETWORK = Part(
    "plain network",
    PlainNetwork,
    {
        "weights": ListOf(ARRAY),
        "biases": ListOf(ARRAY),
        "activation": Value("text or a tuple of texts", (str, tuple)),
    },
)
RESIDUAL_NETWORK = Part(
    "residual network",
    ResidualNetwork,
    {
        "V": ARRAY,
        "W": ListOf(ARRAY),
        "U": ListOf(ARRAY),
        "u": ARRAY,
        "biases": ListOf(ARRAY),
    },
)
NETWORK = OneOf("architecture", {"plain": PLAIN_NETWORK, "residual": RESIDUAL_NETWORK})

SKETCH = Part(
    "sketch",
    Sketch,
    {
        "columns": Nullable(ListOf(SHARED_COLUMN)),
        "hashes": ARRAY,
        "counts": ARRAY,
        "n_rows": INTEGER,
        "equal_pairs": INTEGER,
        "is_exact": FLAG,
    },
)
TRAINING_ROWS = Part(
    "training rows",
    TrainingRows,
    {
        "sketches": ListOf(SKETCH),
        "group_hashes": Nullable(ARRAY),
        "is_weighted": FLAG,
        "y_spread": NUMBER,
        "y_width": NUMBER,
        "y_ends": Nullable(ARRAY),
    },
)

BASELINE = Part(
    "baseline",
    Baseline,
    {
        "times": ARRAY,
        "log_hazards": ARRAY,
    },
)

PREDICTOR = Part(
    "predictor",
    Predictor,
    {
        "columns": ListOf(SHARED_COLUMN),
        "features": FEATURES,
        "network": NETWORK,
        "n_columns": INTEGER,
        "by_name": FLAG,
        "link": TEXT,
        "y_center": ARRAY,
        "y_scale": ARRAY,
        "y_low": ARRAY,
        "y_high": ARRAY,
        "classes": Nullable(ARRAY),
        "flat": FLAG,
        "refitted_on": ListOf(TRAINING_ROWS),
        "family": FAMILY,
        "has_offset": FLAG,
        "baseline": Nullable(BASELINE),
    },
)
SHARED_PREDICTOR = Shared("predictors", PREDICTOR)

PATH = Part(
    "path",
    Path,
    {
        "alphas": ARRAY,
        "predictors": ListOf(SHARED_PREDICTOR),
        "importances": ARRAY,
        "errors": ARRAY,
        "metric": TEXT,
        "best": INTEGER,
        "standard_errors": Nullable(ARRAY),
    },
)

BACKGROUND = Part(
    "background",
    Background,
    {
        "positions": ARRAY,
        "values": ARRAY,
        "levels": ListOf(ListOf(TEXT)),
    },
)

RANKING = Part(
    "ranking",
    Ranking,
    {
        "scores": ARRAY,
        "ranks": ARRAY,
        "n": INTEGER,
        "width": Nullable(SHARED_PREDICTOR),
        "row_ranks": Nullable(ARRAY),
    },
)
CALIBRATION = Part(
    "calibration",
    Calibration,
    {
        "model": SHARED_PREDICTOR,
        "plain": RANKING,
        "scaled": Nullable(RANKING),
        "n_rows": INTEGER,
        "n_groups": Nullable(INTEGER),
        "by_class": ListOf(RANKING),
        "floor": Nullable(ARRAY),
        "candidates": INTEGER,
        "is_weighted": FLAG,
        "heuristic": TEXT,
    },
)

LOSS = Part(
    "loss",
    BoundedLoss,
    {
        "kind": TEXT,
        "scale": NUMBER,
        "y_range": Nullable(ListOf(NUMBER)),
    },
)
CERTIFICATE = Part(
    "certificate",
    Certificate,
    {
        "bound": NUMBER,
        "empirical": NUMBER,
        "baseline": NUMBER,
        "model": SHARED_PREDICTOR,
        "method": TEXT,
        "loss": LOSS,
        "delta": NUMBER,
        "n_rows": INTEGER,
        "n_groups": Nullable(INTEGER),
        "plain_error": NUMBER,
        "capped_share": NUMBER,
        "assumptions": ListOf(TEXT),
        "change": TEXT,
        "code": Nullable(ARRAY),
        "code_version": Nullable(INTEGER),
        "bits": Nullable(INTEGER),
        "norm": Nullable(NUMBER),
        "rows_needed": Nullable(NUMBER),
        "fitted_empirical": Nullable(NUMBER),
        "max_weight": Nullable(NUMBER),
    },
)

MODEL = Part(
    "model",
    SavedModel,
    {
        "predictor": SHARED_PREDICTOR,
        "params": DICTIONARY,
        "alpha": Nullable(NUMBER),
        "best_params": DICTIONARY,
        "feature_names": Nullable(ListOf(TEXT)),
        "importances": Nullable(ARRAY),
        "column_reasons": Nullable(ARRAY),
        "path": Nullable(Compressed(PATH)),
        "calibration": Nullable(CALIBRATION),
        "certificate": Nullable(CERTIFICATE),
        "training_rows": Nullable(TRAINING_ROWS),
        "notes": DATA,
        "background": Nullable(BACKGROUND),
    },
)
