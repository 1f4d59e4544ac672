"""A user's own `torch.nn.Module` as the network."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from eddycast.core.errors import InputError
from eddycast.networks.base import Architecture, Sizes
from eddycast.networks.perturbation import perturbed_layers
from eddycast.ops.condition import Condition, per_sample

Builder = Callable[[int, int], nn.Module]


class CustomNetwork(Architecture):
    """It wraps a module from `(batch, in_channels, *space)` to `(batch, out_channels, *space)`."""

    name: Literal["custom"] = "custom"
    builder: Builder | None = Field(None, exclude=True)
    """`builder(in_channels, out_channels)` returns the module. A file never names this code."""

    needs_grid = False
    channels_last = False
    takes_bfloat16 = False  # FFTs refuse it

    def build(self, sizes: Sizes) -> nn.Module:
        if self.builder is None:
            raise InputError(
                "a custom network needs the function that builds it; in Python, "
                "use ec.load(path, network=build) or ec.train(data, network=build)"
            )
        in_channels = sizes.channels + sizes.condition_channels + 1 + sizes.scalars
        # On the meta device, any tensor of the module that a file does not hold would stay empty.
        with torch.device("cpu"):
            is_built = isinstance(self.builder, nn.Module)
            module = None if is_built else self.builder(in_channels, sizes.channels)
            if not isinstance(module, nn.Module):
                raise InputError(
                    "network must be a function build(in_channels, out_channels) "
                    "that returns a torch.nn.Module"
                )
            _keep_every_tensor(module)
            # Lazy layers get their weights here. In eval mode, running statistics do not change.
            network = ChannelAdapter(module, sizes.channels).eval()
            with torch.no_grad():
                network.probe(in_channels, sizes.shape)
        return network.train()


def _keep_every_tensor(module: nn.Module) -> None:
    """Make all its tensors part of its state, since building it again may draw other values."""
    for layer in module.modules():
        plain = [
            (name, x)
            for name, x in vars(layer).items()
            if isinstance(x, Tensor) and not x.requires_grad
        ]
        for name, values in [*plain, *layer.named_buffers(recurse=False)]:
            delattr(layer, name)
            layer.register_buffer(name, values)


def _only_tensors(module: nn.Module, state: dict[str, object], *_: object) -> None:
    """Drop what some libraries, such as neuraloperator, add to a state beside its tensors."""
    for name in [name for name, x in state.items() if not isinstance(x, Tensor)]:
        del state[name]


class ChannelAdapter(nn.Module):
    """It gives a module the state, the given fields, tau and the scalars as channels."""

    def __init__(self, module: nn.Module, out_channels: int) -> None:
        super().__init__()
        self.module, self.out_channels = module, out_channels
        self.unbatched_layers: set[str] = set()
        """The inputs of these layers do not have the members along their first axis."""
        self.register_state_dict_post_hook(_only_tensors)

    def probe(self, in_channels: int, shape: Sequence[int]) -> None:
        """Try the module on batches of one and two, and note the `unbatched_layers`."""

        def note(name: str, size: int, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            axes = 2 + len(getattr(layer, "kernel_size", ()))
            if not inputs or inputs[0].ndim < axes or len(inputs[0]) != size:
                self.unbatched_layers.add(name)

        for size in (1, 2):
            with ExitStack() as stack:
                layers = perturbed_layers(self)
                for name, layer in self.named_modules():
                    if layer in layers:
                        hook = layer.register_forward_pre_hook(partial(note, name, size))
                        stack.enter_context(hook)
                self.checked(torch.zeros(size, in_channels, *shape))

    def forward(self, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        fields = [part for part in (x, condition.fields) if part is not None]
        numbers = [part for part in (tau[:, None], condition.scalars) if part is not None]
        uniform = [per_sample(part, x).expand(-1, -1, *x.shape[2:]) for part in numbers]
        return self.checked(torch.cat([*fields, *uniform], 1).contiguous())

    def checked(self, inputs: Tensor) -> Tensor:
        """Call the module, and refuse a result of the wrong type or shape."""
        result = self.module(inputs)
        wanted = (inputs.shape[0], self.out_channels, *inputs.shape[2:])
        if not isinstance(result, Tensor):
            found = f"a {type(result).__name__}"
        elif result.shape != wanted or not result.is_floating_point():
            found = f"{result.dtype} of shape {tuple(result.shape)}"
        else:
            return result
        raise InputError(
            f"the network gave {found} for an input of shape {tuple(inputs.shape)}; "
            f"it must give one real tensor of shape {wanted}"
        )
