"""One proximal Adam step under the path norm, at batch 128, beside the same step in PyTorch eager."""

from itertools import pairwise

import numpy as np
import torch
from common import fastest, table
from threadpoolctl import threadpool_limits

from normnet.model.families import Squared
from normnet.solver.kernel import REFRESH
from normnet.solver.problem import Problem, make_shape
from normnet.solver.rows import Rows
from normnet.solver.trainer import Trainer

SHAPES = [(8, 12, 1), (8, 64, 32, 1), (500, 64, 1), (784, 256, 128, 10)]
BATCH, ROWS, ALPHA, RATE = 128, 2048, 1e-5, 1e-3


def our_steps(X, Y, sizes, steps):
    problem = Problem.of(Rows.of(X, np.float32), Y, np.ones(ROWS), Squared())
    shape, rng = make_shape(sizes[1:-1], "path", "plain", "relu", 1), np.random.default_rng(0)
    trainer = Trainer(problem, shape, shape.draw(problem, rng), rng)
    trainer.set_penalty(ALPHA)
    return lambda: trainer.train(steps, RATE, BATCH, hold=1.0)


def torch_steps(X, Y, sizes, steps):
    """As in the kernel, the penalty's slopes are refreshed every REFRESH steps."""
    X, Y = torch.from_numpy(X), torch.from_numpy(Y)
    layers = [torch.nn.Linear(a, b) for a, b in pairwise(sizes)]
    model = torch.nn.Sequential(*[part for layer in layers for part in (layer, torch.nn.ReLU())][:-1])
    optimiser = torch.optim.Adam(model.parameters(), RATE, betas=(0.9, 0.99))

    def slopes():
        reach = [torch.ones(sizes[0])]
        for layer in layers[:-1]:
            reach.append(layer.weight.abs() @ reach[-1] + layer.bias.abs())
        ahead, found = torch.ones(sizes[-1]), {}
        for layer, behind in zip(layers[::-1], reach[::-1], strict=True):
            found[layer.weight], found[layer.bias] = torch.outer(ahead, behind), ahead
            ahead = ahead @ layer.weight.abs()
        del found[layers[-1].bias]
        return found

    def run():
        for step in range(steps):
            rows = torch.randint(ROWS, (BATCH,))
            optimiser.zero_grad()
            (0.5 * (model(X[rows]) - Y[rows]).square().sum(1).mean()).backward()
            optimiser.step()
            with torch.no_grad():
                if step % REFRESH == 0:
                    current = slopes()
                for weight, slope in current.items():
                    cut = RATE * ALPHA * slope / (optimiser.state[weight]["exp_avg_sq"].sqrt() + 1e-8)
                    weight -= weight.clamp(-cut, cut)

    return run


def product_rate():
    """The FLOP/s of one large float32 product in NumPy's BLAS. It is a yardstick: the kernel has its own."""
    a = np.random.default_rng(0).random((1024, 1024), np.float32)
    return 2 * 1024**3 / fastest(lambda: a @ a)


def measure():
    torch.set_num_threads(1)
    rng, rows = np.random.default_rng(0), []
    with threadpool_limits(1):
        for sizes in SHAPES:
            X, Y = (rng.standard_normal((ROWS, size), np.float32) for size in (sizes[0], sizes[-1]))
            steps = 40 if sizes[1] > 100 else 400
            ours, theirs = (fastest(make(X, Y, sizes, steps)) / steps for make in (our_steps, torch_steps))
            blas = product_rate()  # beside each step, since the clock speed drifts
            # Three products per layer, but the first needs no gradient for its input.
            products = 2 * BATCH * (3 * sum(a * b for a, b in pairwise(sizes)) - sizes[0] * sizes[1])
            name, share = "-".join(map(str, sizes)), f"{products / ours / blas:.0%}"
            rows.append([name, ours * 1e6, theirs * 1e6, f"{theirs / ours:.1f}x", blas / 1e9, share])
    header = ["Layers", "normnet, µs", "PyTorch, µs", "Faster by", "BLAS, GFLOP/s", "Share of that"]
    return table(header, rows)
