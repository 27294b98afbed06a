import pytest
import torch
from torch import nn

from normnet.torch import ResidualMLP


@pytest.fixture(autouse=True)
def seeded():
    """The same modules and data on every run, on one thread."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield
    torch.set_num_threads(threads)


def plain(activation, bias=True):
    layers = [nn.Linear(4, 6, bias), activation(), nn.Linear(6, 5, bias), activation(), nn.Linear(5, 2, bias)]
    return nn.Sequential(*layers)


MODULES = {
    "relu": lambda: plain(nn.ReLU),
    "leaky": lambda: plain(nn.LeakyReLU),
    "tanh": lambda: plain(nn.Tanh),
    "no biases": lambda: plain(nn.ReLU, bias=False),
    "linear": lambda: nn.Linear(4, 2),
    "residual": lambda: ResidualMLP(4, 5, [3, 2], n_outputs=2),
}


@pytest.fixture
def make():
    return lambda name: MODULES[name]().double()


@pytest.fixture(params=MODULES)
def module(request, make):
    return make(request.param)
