"""The parts of the estimators' docstrings that they share."""

from textwrap import indent
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_PARAMETERS = """\
penalty : str or list of str, default "path"
    The norm that `alpha` multiplies: "path", "weighted_path", "connection", "connection_product",
    "connection_sum", "node", "spectral" or "variational". A list holds "connection" or "node" for
    each weight matrix.
architecture : {"plain", "residual"}, default "plain"
    A chain of layers, or blocks with skip connections, which need ReLU and one of the two path norms.
hidden : "auto" or tuple of int, default "auto"
    The width of each hidden layer or block, before dead units are removed. With () the model is
    additive, and linear if `knots` is False too.
activation : {"relu", "leaky_relu", "tanh"} or list of these, default "relu"
    The hidden units' activation, or one for each hidden layer. The leaky slope is 0.01. Under the
    "connection" and "node" penalties, tanh stays nearly linear on standardised inputs.
standardize : bool, default True
    Whether to centre and scale the numeric columns and a regression's target, and to give far
    values pieces of their own.
knots : "auto", int or False, default "auto"
    The number of piecewise-linear pieces for each numeric column, up to 1,000.
selection : bool, "all" or list of columns, default True
    Whether to choose columns before the fit, or else the columns to offer. With `selection=False`,
    `knots=False` and no budget or constraint, the objective is minimised to convergence.
max_features : int, optional
    The most input columns that the model may use.
max_weights : int, optional
    The most weights that the model may have, as `n_weights_` counts them.
feature_groups : list or dict, optional
    Columns that enter and leave together: lists of columns, or a label for each column.
penalty_factor : array-like or dict, optional
    A multiplier of each column's penalty. 0 forces the column in, and infinity keeps it out.
monotonic_cst : array-like or dict, optional
    For each column, 1 if the score may never fall as the column rises, -1 for the reverse, or 0. It
    holds for every row, and needs one target or two classes. A category must be ordered, or yes and no.
alphas : array-like, optional
    Values of alpha to validate, in any order. The model is then one network that is trained on the
    real targets, and `path_` has a point for each value.
cv : int, splitter or list of splits, optional
    The folds to validate on. By default there are five, of which a large table uses fewer.
scoring : str or callable, optional
    A scikit-learn scorer. It chooses the point of the path, and `path_.errors` holds minus its score.
    Each fold then repeats the final fit. The loss still chooses the columns and the teacher.
false_alarm : float, default 0.05
    With alpha="noise", the chance of selecting any column when none matters. With alpha="theory",
    the papers' delta.
effort : float, default 1.0
    A positive number that scales the work: the folds, the networks' widths and steps, and the synthetic
    rows. 0.25 is faster, and 4 is slower and usually a little more accurate, with more weights.
training : dict, optional
    Fixes the rest of what tuning chooses: "steps", "ridge", "relaxed" (train one network on the real
    targets, and refit its kept weights with little shrinkage), "size" (prune to so many weights),
    "temperature" (divide a classifier's scores by this), "point" (of the path) and "seed".
    `best_params_` adds further keys, such as the "teacher"; pass those back as they are.
n_jobs : int, optional
    The number of joblib workers, or -1 for one per core. They are threads unless you set another
    backend. The model does not depend on it.
verbose : bool or "auto", default "auto"
    Whether to show a progress bar. "auto" shows one for a long fit on a terminal.
random_state : int, Generator or RandomState, optional
    An int makes the fit repeat. NumPy's global state is never used."""

_ATTRIBUTES = """\
predictor_ : Predictor
    The fitted function from raw columns to predictions, which needs only NumPy.
network_ : PlainNetwork or ResidualNetwork
    Its network, on the scaled inputs.
n_weights_ : int
    The number of non-zero weights and biases, and of knots.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each column's share of the model's sensitivity. It is exactly 0 for a column that is not used.
left_out_ : dict
    The columns that are not used, by name, each with the reason.
alpha_ : float
    The penalty's strength when the model was last trained. By default that was on the teacher's scores,
    so this value alone, as `alpha`, gives another model.
best_params_ : dict
    What tuning chose. Passing it back, beside the other parameters, refits the same model without
    tuning. It can be saved as JSON.
path_ : Path
    Ever smaller models, with estimates of their errors. The fitted model is at `path_.best`, and `at`
    returns any of them as an estimator.
n_features_in_ : int
    The number of columns in the training table.
feature_names_in_ : ndarray of str
    Their names, if they had any."""

_GUARANTEES = """\
certificate_ : Certificate
    The bound on the error, after `certify`.
calibration_ : Calibration
    What intervals or prediction sets are made from, after `calibrate`."""


def with_shared_docs(cls: _Class) -> _Class:
    """Fill in the lines {parameters}, {attributes} and {guarantees} of a class's docstring."""
    if cls.__doc__ is None:  # as under python -OO
        return cls
    shared = {"{parameters}": _PARAMETERS, "{attributes}": _ATTRIBUTES, "{guarantees}": _GUARANTEES}
    for mark, text in shared.items():
        margin = cls.__doc__.partition(mark)[0].rpartition("\n")[2]
        cls.__doc__ = cls.__doc__.replace(margin + mark, indent(text, margin))
    return cls
