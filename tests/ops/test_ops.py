import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from eddycast.ops.device import cached_table, use_channels_last
from eddycast.ops.memory import layer_outputs
from eddycast.ops.noise import Share, member_noise, normal, stratified

CPU = torch.device("cpu")


@given(st.integers(1, 40), st.sampled_from([(2,), (3, 50), (2, 70, 40)]), st.data())
def test_a_share_draws_its_rows_of_the_whole_batch(size, row, data):
    first = data.draw(st.integers(0, size - 1))
    rows = range(first, data.draw(st.integers(first + 1, size)))

    def draws(rows):
        share = Share(np.random.default_rng(0), rows, size)
        noise = [normal(share, (len(rows), *row), CPU).numpy() for _ in range(2)]
        return [*noise, stratified(share, len(rows))]

    whole = draws(range(size))
    assert all(np.array_equal(a, b[rows]) for a, b in zip(draws(rows), whole, strict=True))
    assert len(np.unique(np.concatenate(whole[:2]), axis=0)) == 2 * size


def test_a_member_has_the_noise_of_its_own_generator():
    noise = member_noise([np.random.default_rng(seed) for seed in (4, 7)], CPU, (2, 3, 5))
    assert noise[1].equal(normal(np.random.default_rng(7), (3, 5), CPU))


def test_a_table_made_in_inference_mode_is_kept_and_serves_a_gradient():
    table = cached_table(lambda size: torch.arange(size).float())
    with torch.inference_mode():
        first = table(3)
    x = torch.ones(3, requires_grad=True)
    (x * table(3)).sum().backward()
    assert table(3) is first
    assert x.grad.tolist() == [0, 1, 2]


def test_a_subclass_of_a_convolution_goes_channels_last():
    layer = type("Own", (nn.Conv2d,), {})(2, 3, 3)
    use_channels_last(layer)
    assert layer.weight.is_contiguous(memory_format=torch.channels_last)


def test_outputs_are_counted_in_tuples_and_where_no_inner_layer_is_called():
    # Attention uses the weights of its one inner layer without calling it.
    attention, x = nn.MultiheadAttention(4, 1), torch.zeros(5, 4)
    with layer_outputs(attention) as sizes:
        attention(x, x, x)
    assert sizes == [5 * 4 * 4, 5 * 5 * 4]
