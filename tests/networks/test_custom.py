import pytest
import torch
from torch import nn

import eddycast as ec
from eddycast.networks import Sizes
from eddycast.networks.custom import CustomNetwork
from eddycast.ops.condition import Condition


def built(builder, shape=(5,)):
    return CustomNetwork(builder=builder).build(Sizes(2, 1, shape, [True] * len(shape), 1))


@pytest.mark.parametrize("shape", [(), (5,), (3, 4)])
def test_everything_arrives_as_channels(shape):
    class Recorder(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            assert (inputs, outputs) == (5, 2)

        def forward(self, x):
            self.seen = x
            return x[:, :2]

    network, cells = built(Recorder, shape), torch.ones(2, 1, *shape)
    condition = Condition(2 * cells, scalars=torch.tensor([[5.0], [6.0]]))
    network(torch.cat([0 * cells, cells], 1), torch.tensor([3.0, 4.0]), condition)
    expected = torch.tensor([[0.0, 1, 2, 3, 5], [0, 1, 2, 4, 6]])
    assert (network.module.seen.reshape(2, 5, -1) == expected[..., None]).all()


def test_lazy_layers_get_weights_and_running_statistics_stay():
    network = built(lambda _, n: nn.Sequential(nn.LazyConv1d(n, 1), nn.BatchNorm1d(n)))
    assert network.module[0].weight.shape == (2, 5, 1)
    assert not network.module[1].running_mean.any()


@pytest.mark.parametrize(
    ("builder", "message"),
    [
        (None, r"ec.load\(path, network=build\)"),
        (nn.Conv1d(5, 2, 1), "must be a function"),
        (lambda *_: None, "returns a torch.nn.Module"),
        (lambda i, o: nn.Conv1d(i, o, 3), r"\(1, 2, 3\).* must give .* \(1, 2, 5\)"),
        (lambda i, o: nn.GRU(i, o), "gave a tuple"),
    ],
)
def test_a_wrong_network_is_named(builder, message):
    with pytest.raises(ec.InputError, match=message):
        built(builder)


def test_it_has_values_even_where_a_model_is_built_without_any():
    with torch.device("meta"):
        assert built(lambda i, o: nn.Conv1d(i, o, 1)).module.weight.is_cpu


def test_the_stored_options_name_no_code():
    assert CustomNetwork(builder=nn.Linear).model_dump_json() == '{"name":"custom"}'
