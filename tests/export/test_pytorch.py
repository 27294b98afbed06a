import copy
import pickle

import numpy as np
import pytest
import torch
from scipy import sparse

from normnet import PlainNetwork, Predictor
from normnet.export.pytorch import PredictorModule


def test_a_table_or_its_tensor_gives_the_same_answers(predictor, table, answer):
    module = PredictorModule(predictor)
    for X in (table, module.encode(table)):
        np.testing.assert_allclose(module(X).detach(), answer(predictor, table), rtol=1e-13, atol=1e-12)
        assert module(X).shape == answer(predictor, table).shape


def test_a_tensor_holds_all_training_columns_or_the_used_ones():
    predictor = Predictor.of_network(PlainNetwork([[[0, 2.0, 0, -1.0]]])).compact()
    module, X = PredictorModule(predictor), np.arange(8, dtype=np.float32).reshape(2, 4)
    for rows in (torch.tensor(X), torch.tensor(X[:, [1, 3]]), X, sparse.csr_array(X)):
        assert module(rows).tolist() == [-1, 3]
    with pytest.raises(ValueError, match=r"all 4 training columns, or of the 2 .* \(2, 3\)"):
        module(torch.zeros(2, 3))


def test_gaps_leave_every_gradient_finite(build, table):
    module = PredictorModule(build())
    x = module.encode(table).requires_grad_()
    module(x).sum().backward()
    assert all(tensor.grad.isfinite().all() and tensor.grad.any() for tensor in (x, *module.parameters()))


def test_it_moves_between_devices_and_dtypes(build, table):
    module = PredictorModule(build(output="labels"))
    assert copy.deepcopy(module).float()(table).dtype == torch.float32
    assert module.to("meta")(table).device.type == "meta"


def test_it_can_be_pickled_and_exported(build, table):
    module = PredictorModule(build("residual"))
    x = module.encode(table)
    assert torch.equal(pickle.loads(pickle.dumps(module))(table), module(x))
    assert torch.equal(torch.export.export(module, (x,), strict=False).module()(x), module(x))


def test_it_leaves_the_random_state_alone(build):
    before = torch.get_rng_state()
    PredictorModule(build("residual"))
    assert torch.equal(torch.get_rng_state(), before)
