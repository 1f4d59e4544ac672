"""What a network needs of a device's memory, and what the device has."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from eddycast.core.limits import memory_limit

# Another program, or the allocator's gaps, may take the rest.
FREE_GPU_SHARE = 0.7


def room_on(device: torch.device) -> float:
    """Return the bytes that one pass through a network may take."""
    if device.type == "cuda":
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return FREE_GPU_SHARE * (torch.cuda.mem_get_info(device)[0] + spare)
    return memory_limit()


@contextmanager
def layer_outputs(network: nn.Module) -> Iterator[list[int]]:
    """Collect the bytes that the network and each of its innermost layers give out."""
    sizes: list[int] = []

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            sizes.append(output.nbytes)
        elif isinstance(output, tuple | list):
            for part in output:
                note(layer, inputs, part)

    leaves = {layer for layer in network.modules() if not list(layer.children())}
    layers = [x for x in leaves | {network} if not isinstance(x, torch.jit.ScriptModule)]
    hooks = [layer.register_forward_hook(note) for layer in layers]
    try:
        yield sizes
    finally:
        for hook in hooks:
            hook.remove()
