import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

from normnet import norms
from normnet.certify import certify
from normnet.torch import ResidualMLP, compact, to_module, to_network
from normnet.torch.convert import _evaluate


def assert_same_function(module, network):
    x = torch.randn(20, network.n_inputs).to(next(module.parameters()))
    np.testing.assert_allclose(network(x.numpy()), module.eval()(x).detach(), atol=1e-6)


def test_a_module_and_its_network_are_one_function(module):
    network = to_network(module)
    assert_same_function(module, network)
    assert_same_function(to_module(network), network)
    assert network.n_weights == sum(parameter.numel() for parameter in module.parameters())


relu = nn.ReLU(inplace=True)
ARRANGEMENTS = {
    "nested": lambda: [nn.Flatten(), nn.Sequential(nn.Linear(3, 4), relu, nn.Dropout()), nn.Linear(4, 1)],
    "one activation reused": lambda: [nn.Linear(3, 4), relu, nn.Linear(4, 4), relu, nn.Linear(4, 1)],
    "linear layers in a row": lambda: [nn.Linear(3, 2), nn.Linear(2, 4, False), relu, nn.Linear(4, 1)],
    "activations outside": lambda: [nn.Tanh(), nn.Linear(3, 2), nn.Tanh(), nn.Tanh()],
    "mixed activations": lambda: [nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 4), nn.LeakyReLU(), relu],
    "in place first": lambda: [relu, nn.Linear(3, 2)],
    "parametrised": lambda: [parametrizations.weight_norm(nn.Linear(3, 4)), relu, nn.Linear(4, 1)],
}


@pytest.mark.parametrize("layers", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
def test_other_arrangements_convert_and_are_left_in_training_mode(layers):
    module = nn.Sequential(*layers()).train()
    network = to_network(module)
    assert all(part.training for part in module.modules())
    assert_same_function(module, network)
    assert_same_function(to_module(network), network)


def test_a_pruned_layer_gives_its_current_weights():
    layer = prune.l1_unstructured(nn.Linear(3, 4), "weight", 0.5)
    layer.weight_orig.data *= 2
    assert_same_function(layer, to_network(layer))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_narrow_dtypes_convert_exactly(make, dtype):
    module = make("relu").to(dtype)
    assert to_network(module).weights[0].tolist() == module[0].weight.tolist()


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.BatchNorm1d(3), "layer 1 is a BatchNorm1d"),
        (nn.Sequential(nn.GELU()), r"layer 1\.0 is a GELU"),
        (Doubled(3, 3), "layer 1 is a Doubled"),
        (nn.LeakyReLU(0.2), "negative_slope=0.2"),
        (nn.LazyLinear(3), "lazy"),
    ],
)
def test_an_unsupported_layer_is_refused_by_name(layer, message):
    with pytest.raises(ValueError, match=message):
        to_network(nn.Sequential(nn.Linear(3, 3), layer, nn.Linear(3, 1)))


def test_outputs_are_verified(make):
    module = make("relu")
    module[2].register_forward_hook(lambda layer, inputs, output: 1.1 * output)
    with pytest.raises(ValueError, match="outputs differ"):
        to_network(module)


def test_a_deep_residual_module_starts_with_a_moderate_norm():
    shallow, deep = (norms.weighted_path_norm(to_network(ResidualMLP(4, 32, [32] * n))) for n in (1, 100))
    assert deep < 3 * shallow


@pytest.mark.parametrize(("name", "hidden"), [("relu", (5, 5)), ("no biases", (5, 5)), ("residual", (2, 2))])
def test_compacting_removes_dead_units_and_inputs(make, name, hidden):
    module = make(name).float()
    first, second = (module.V, module.U[0]) if name == "residual" else (module[0], module[2])
    first.weight.data[:, 1] = second.weight.data[:, 2] = 0
    smaller, kept = compact(module)
    x = torch.randn(20, 4)
    assert kept.tolist() == [0, 2, 3] and to_network(smaller).hidden == hidden
    assert len(list(smaller.parameters())) == len(list(module.parameters()))
    torch.testing.assert_close(smaller(x[:, kept]), module(x))


def test_a_module_with_nothing_left_compacts_to_its_intercept(make):
    module = make("relu")
    module[-1].weight.data.zero_()
    smaller, kept = compact(module)
    assert kept.tolist() == []
    assert smaller(torch.zeros(3, 0).double()).tolist() == [module[-1].bias.tolist()] * 3


def test_a_missing_extra_says_how_to_install_it():
    script = "import sys; sys.modules['torch'] = None; import normnet.torch"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'normnet[torch]'" in done.stderr


def test_a_converted_module_takes_the_bounds_whose_assumptions_it_meets():
    X = np.random.default_rng(0).random((200, 3))
    by_norm = {"method": "norm", "x_range": (0, 1), "y_range": (0, 1)}
    certificate = certify(to_network(ResidualMLP(3, 4, [2, 2])), X, X[:, 0], **by_norm)
    assert certificate.norm > 0 and certificate.bound > certificate.empirical
    with pytest.raises(ValueError, match="tanh"):
        certify(to_network(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))), X, X[:, 0], **by_norm)


def test_a_module_can_be_probed_on_a_device_without_autocast():
    assert not torch.amp.is_autocast_available("meta")
    outputs = _evaluate(nn.Linear(3, 2, device="meta"), torch.zeros(5, 3, device="meta"))
    assert outputs.shape == (5, 2)
