"""The norms of both papers, computed in float64. Each `log_` version stays finite at any depth.

Neither paper has biases, so a bias is read as a weight on a constant input of 1: the path norms count the
paths that start at it, and the layer norms see it as one more column of its matrix. The output's bias is the
intercept, which fitting leaves free. It is left out unless `intercept=True`, which a bound on the whole
function needs. With several outputs, the path norms sum over the paths to all of them.
"""

from normnet.norms.matrices import (
    LAYER_NORMS,
    InputNorms,
    Norm,
    group_norm,
    input_norms,
    l1_norm,
    layer_norms,
    norm_per_layer,
    operator_norm,
    row_group_norm,
)
from normnet.norms.paths import (
    log_path_norm,
    log_weighted_path_norm,
    neuron_path_norms,
    path_norm,
    weighted_path_norm,
)
from normnet.norms.plain import (
    bias_free_matrices,
    log_spectral_complexity,
    log_variational_norm,
    spectral_complexity,
    variational_norm,
)

__all__ = [
    "LAYER_NORMS",
    "InputNorms",
    "Norm",
    "bias_free_matrices",
    "group_norm",
    "input_norms",
    "l1_norm",
    "layer_norms",
    "log_path_norm",
    "log_spectral_complexity",
    "log_variational_norm",
    "log_weighted_path_norm",
    "neuron_path_norms",
    "norm_per_layer",
    "operator_norm",
    "path_norm",
    "row_group_norm",
    "spectral_complexity",
    "variational_norm",
    "weighted_path_norm",
]
