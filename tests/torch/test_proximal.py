from functools import partial

import numpy as np
import pytest
import torch
from sklearn.linear_model import Lasso, MultiTaskLasso
from torch import nn, optim

from normnet.torch import compact, layer_norms, penalty, proximal_step
from normnet.torch.proximal import _Block, _multiplier, _shrink

OPTIMISERS = {
    "sgd": partial(optim.SGD, lr=0.1),
    "momentum": partial(optim.SGD, lr=0.1, momentum=0.5, dampening=0.2),
    "nesterov": partial(optim.SGD, lr=0.05, momentum=0.5, nesterov=True),
    "adam": partial(optim.Adam, lr=0.05, betas=(0.5, 0.999)),
    "amsgrad": partial(optim.AdamW, lr=0.1, betas=(0.5, 0.99), amsgrad=True, weight_decay=0),
    "rmsprop": partial(optim.RMSprop, lr=0.01, momentum=0.3, centered=True, eps=0.01),
    "adagrad": partial(optim.Adagrad, lr=0.3, lr_decay=0.001),
}


def train(module, optimizer, x, y, steps, *args, **options):
    for _ in range(steps):
        optimizer.zero_grad()
        (((module(x) - y) ** 2).sum() / (2 * len(x))).backward()
        optimizer.step()
        proximal_step(module, optimizer, *args, **options)


@pytest.mark.parametrize("optimiser", OPTIMISERS.values(), ids=OPTIMISERS)
@pytest.mark.parametrize(("name", "peer"), [("connection", Lasso), ("node", MultiTaskLasso)])
def test_every_optimiser_reaches_the_lasso_with_its_zeros(optimiser, name, peer):
    x = torch.randn(80, 6).double() * torch.linspace(0.8, 1.5, 6)
    y = x[:, :2] @ torch.tensor([[1.0, -0.4], [0.3, 1.0]]).double() + 0.5 + 0.1 * torch.randn(80, 2)
    module = nn.Linear(6, 2).double()
    train(module, optimiser(module.parameters()), x, y, 200, 0.1, name)
    expected = peer(alpha=0.1, tol=1e-12).fit(x.numpy(), y.numpy())
    np.testing.assert_allclose(module.weight.detach(), expected.coef_, atol=1e-3)
    np.testing.assert_allclose(module.bias.detach(), expected.intercept_, atol=1e-3)
    np.testing.assert_array_equal(module.weight.detach() == 0, expected.coef_ == 0)


@pytest.mark.parametrize(
    ("kind", "name"),
    [("residual", "weighted_path"), *(("relu", x) for x in ("path", "connection", "connection_sum", "node"))],
)
def test_a_small_step_follows_the_penalty_s_gradient(make, kind, name):
    module = make(kind)
    parameters = list(module.parameters())
    slopes = torch.autograd.grad(penalty(module, name), parameters, materialize_grads=True)
    expected = [
        parameter.detach() - 1e-7 * slope for parameter, slope in zip(parameters, slopes, strict=True)
    ]
    proximal_step(module, optim.SGD(parameters, lr=1e-3), 1e-4, name)
    torch.testing.assert_close(parameters, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(("name", "alpha"), [("path", 0.01), ("node", 0.01)])
def test_training_finds_the_inputs_that_matter(name, alpha):
    x = torch.randn(200, 8)
    y = (x[:, :1] - x[:, 1:2]).abs()
    module = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
    train(module, optim.Adam(module.parameters(), lr=0.02), x, y, 400, alpha, name)
    smaller, kept = compact(module)
    assert kept.tolist() == [0, 1] and smaller[0].out_features < 16
    assert (smaller(x[:, kept]) - y).std() < 0.15 * y.std()


@pytest.mark.parametrize("name", ["connection", "node"])
@pytest.mark.parametrize("constraint", ["each", "sum"])
def test_tanh_layers_are_kept_in_their_balls(make, name, constraint):
    module, x = make("tanh"), torch.randn(50, 4).double()
    train(module, optim.Adam(module.parameters(), lr=0.01), x, x[:, :2], 1, 1e-3, name, constraint=constraint)
    inner = layer_norms(module, name)[:-1].detach()
    np.testing.assert_allclose(inner if constraint == "each" else inner.sum(), 1, rtol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-8), (torch.float32, 1e-4)])
def test_the_group_step_is_optimal_however_unequal_the_step_sizes(dtype, tolerance):
    z, steps = torch.randn(5, 3000, dtype=dtype), 10 ** (8 * torch.rand(5, 3000, dtype=dtype) - 2)
    z[:, 0] = 0
    w = _shrink(_Block(z, steps), torch.tensor(0.7, dtype=dtype)).double()
    pull, zero = (z - w) / steps, ~w.any(dim=0)
    assert 100 < zero.sum() < 2900
    assert (pull[:, zero].norm(dim=0) <= 0.7 * (1 + tolerance)).all()
    assert (pull - 0.7 * w / w.norm(dim=0))[:, ~zero].abs().max() < tolerance


def test_the_projection_matches_a_hand_calculation():
    block = _Block(torch.tensor([[2.0, -1.5, 0.1]]), torch.ones(1, 3))
    assert _shrink(block, _multiplier([block])).tolist() == [pytest.approx([0.75, -0.25, 0])]


@pytest.mark.parametrize("name", ["path", "node"])
def test_frozen_weights_and_alpha_zero_change_nothing(make, name):
    module = make("relu")
    module[0].requires_grad_(False)
    before, optimizer = [x.clone() for x in module.parameters()], optim.SGD(module.parameters(), lr=0.1)
    proximal_step(module, optimizer, 0.0, name)
    proximal_step(module, optim.Adagrad(module.parameters()), 0.1, name)  # it has not stepped yet
    assert all(map(torch.equal, module.parameters(), before))
    proximal_step(module, optimizer, 1e6, name)
    assert torch.equal(module[0].weight, before[0]) and not module[2].weight.any()
    assert torch.equal(module[-1].bias, before[-1])


@pytest.mark.parametrize("name", ["path", "node"])
def test_the_step_needs_nothing_from_the_host_and_works_in_half_precision(make, name):
    for module in (make("relu").to("meta"), make("relu").bfloat16()):
        x = torch.ones(3, 4).to(module[0].weight)
        train(module, optim.Adam(module.parameters()), x, x[:, :2], 2, 0.01, name)
        assert all(p.dtype == x.dtype and (p.is_meta or p.isfinite().all()) for p in module.parameters())


def test_misuse_is_named(make):
    module = make("relu")
    with pytest.raises(ValueError, match="LBFGS"):
        proximal_step(module, optim.LBFGS(module.parameters()), 0.1)
    with pytest.raises(ValueError, match=r"optimizer.step\(\) first"):
        proximal_step(module, optim.Adam(module.parameters()), 0.1)
    with pytest.raises(ValueError, match="alpha"):
        proximal_step(module, optim.SGD(module.parameters()), -1.0)
    stacked = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
    with pytest.raises(ValueError, match="in turn"):
        proximal_step(stacked, optim.SGD(stacked.parameters()), 0.1)
