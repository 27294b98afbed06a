import numpy as np
import pytest
import torch
from torch import nn

from normnet import ResidualNetwork, norms, solve
from normnet.torch import layer_norms, path_norm, penalty, to_module, to_network, weighted_path_norm

MIX = ["node", "connection", "node"]
NAMES = ["path", "weighted_path", "connection", "connection_product", "connection_sum", "node", MIX]


def test_norms_agree_with_the_core(module):
    network = to_network(module)
    assert path_norm(module).item() == pytest.approx(norms.path_norm(network), rel=1e-12)
    assert weighted_path_norm(module).item() == pytest.approx(norms.weighted_path_norm(network), rel=1e-12)
    for norm in ("connection", "node"):
        np.testing.assert_allclose(layer_norms(module, norm).detach(), norms.layer_norms(network, norm))


def test_the_papers_penalties_combine_the_layer_norms(make):
    module = make("relu")
    l1, group, mixed = (norms.layer_norms(to_network(module), x) for x in ("connection", "node", MIX))
    values = [penalty(module, name).item() for name in NAMES[2:]]
    assert values == pytest.approx([l1.prod(), l1.prod(), l1.sum(), group.prod(), mixed.prod()])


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


@pytest.mark.parametrize(
    "options",
    [
        *({"penalty": name} for name in NAMES),
        {"penalty": "node", "constraint": "sum"},
        {"penalty": "node", "activation": "tanh"},
        {"penalty": "weighted_path", "architecture": "residual"},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_a_name_means_what_it_means_to_the_compiled_solver(options):
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = np.abs(X[:, 0]) + X[:, 1]
    options = {"architecture": "plain", "constraint": "each", "bias": True, "intercept": True} | options
    fit = solve(X, y, r=0.01, hidden=(4, 3), restarts=1, max_iter=100, random_state=0, **options)
    loss = ((fit.network(X)[:, 0] - y) ** 2).sum() / (1 if options["architecture"] == "plain" else len(y))
    value = penalty(to_module(fit.network), options["penalty"], constraint=options["constraint"]).item()
    assert value > 0 and fit.objective == pytest.approx(loss + 0.01 * value, rel=1e-9)
