import numpy as np
import pytest
import torch
from torch import nn

from normnet import ResidualNetwork, norms
from normnet.torch import layer_norms, path_norm, penalty, to_module, to_network, weighted_path_norm

MIX = ["node", "connection", "node"]
NAMES = ["path", "weighted_path", "connection", "connection_product", "connection_sum", "node", MIX]


def test_norms_agree_with_the_core(module):
    network = to_network(module)
    assert path_norm(module).item() == pytest.approx(norms.path_norm(network), rel=1e-12)
    assert weighted_path_norm(module).item() == pytest.approx(norms.weighted_path_norm(network), rel=1e-12)
    for norm in ("connection", "node"):
        np.testing.assert_allclose(layer_norms(module, norm).detach(), norms.layer_norms(network, norm))


def test_the_residual_norm_and_its_gradient_match_a_hand_calculation():
    blocks = [[[1, 1]], [[2, -1]]], [[[1], [-1]], [[0], [2]]]
    module = to_module(ResidualNetwork([[1, -2], [0, 1]], *blocks, [1, 2]))
    value = weighted_path_norm(module)
    value.backward()
    assert (value.item(), path_norm(module).item()) == (557, 93)
    assert module.u.weight.grad.tolist() == [[15, 271]] and module.W[1].weight.grad.tolist() == [[180, -156]]


@pytest.mark.parametrize("name", NAMES, ids=str)
def test_gradients_match_finite_differences(make, name):
    module = make("relu")
    # gradcheck nudges its inputs in place, so the module sees each nudge.
    assert torch.autograd.gradcheck(lambda *_: penalty(module, name), tuple(module.parameters()))


@pytest.mark.parametrize("name", NAMES, ids=str)
def test_gradients_are_finite_at_zero(make, name):
    module = make("no biases")
    module[0].weight.data[:, 0] = 0
    module[2].weight.data.zero_()
    penalty(module, name).backward()
    assert all(parameter.grad.isfinite().all() for parameter in module.parameters())


@pytest.mark.parametrize("name", NAMES, ids=str)
def test_a_penalty_stays_on_the_modules_device_and_dtype(make, name):
    value = penalty(make("relu").to("meta", torch.bfloat16), name)
    assert (value.device.type, value.dtype, value.shape) == ("meta", torch.bfloat16, ())


def test_wrong_names_are_refused(make):
    with pytest.raises(ValueError, match="lasso"):
        penalty(make("relu"), "lasso")
    with pytest.raises(ValueError, match="residual"):
        penalty(make("residual"), "node")
    with pytest.raises(ValueError, match="Conv1d"):
        penalty(nn.Sequential(nn.Conv1d(1, 1, 1)))
