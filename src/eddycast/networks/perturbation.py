"""A perturbation of a network for each member of a batch: a gain on every input of every layer.

That is the same as scaling the columns of each weight matrix, but one pass serves all members.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from eddycast.ops.condition import per_sample


def perturbed_layers(network: nn.Module) -> dict[nn.Module, int]:
    """Return the layers that take a batch of members, each with its number of input channels."""
    skipped = getattr(network, "unbatched_layers", ())
    return {
        layer: layer.in_features if isinstance(layer, nn.Linear) else layer.in_channels
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear | _ConvNd) and name not in skipped
    }


@contextmanager
def perturbed(network: nn.Module, gains: Tensor | None) -> Iterator[None]:
    """Apply the `gains`, which are `(member, channel)` for all the `perturbed_layers` in turn."""
    with ExitStack() as stack:
        if gains is not None:
            layers = perturbed_layers(network)
            for layer, own in zip(layers, gains.split(list(layers.values()), 1), strict=True):
                hook = partial(_scale_input, own, threading.get_ident())
                stack.enter_context(layer.register_forward_pre_hook(hook))
        yield


def _scale_input(
    gains: Tensor, thread: int, layer: nn.Module, inputs: tuple[Tensor, ...]
) -> tuple[Tensor, ...]:
    if thread != threading.get_ident():  # another thread may be drawing from the same model
        return inputs
    x, *rest = inputs
    if isinstance(layer, nn.Linear):
        return x * gains.reshape(gains.shape[0], *[1] * (x.ndim - 2), gains.shape[1]), *rest
    return x * per_sample(gains, x), *rest
