"""A method, its network and its scaling, working on tensors in physical units."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, SerializeAsAny
from torch import Tensor, nn

from eddycast.core.layout import Layout
from eddycast.core.options import Options, chosen_from
from eddycast.integrators import Scheme, Solution
from eddycast.methods import METHODS, Method
from eddycast.model.scaling import Scaling
from eddycast.networks import NETWORKS, Architecture
from eddycast.ops.condition import Condition
from eddycast.ops.device import use_channels_last


class ModelOptions(Options):
    method: Annotated[SerializeAsAny[Method], chosen_from(METHODS, "method")] = Field(
        default_factory=dict, validate_default=True
    )
    network: Annotated[SerializeAsAny[Architecture], chosen_from(NETWORKS, "network")] = Field(
        default_factory=dict, validate_default=True
    )


class Model(nn.Module):
    """States go in and come out on the host, where float64 is always at hand for scaling.

    Only the network moves to a device.
    """

    mask: Tensor | None

    def __init__(self, options: ModelOptions, layout: Layout, mask: Tensor | None = None) -> None:
        super().__init__()
        channels = len(layout.fields)
        periodic = tuple(axis.periodic for axis in layout.axes)
        self.options = ModelOptions(method=options.method, network=options.network)
        self.layout = layout
        self.network = options.network.build(channels, channels, layout.shape, periodic)
        self.scaling = Scaling(channels, len(layout.axes))
        self.register_buffer("mask", mask)
        self.device = torch.device("cpu")
        self.dtype = torch.float32

    def run_on(self, device: torch.device, dtype: torch.dtype) -> None:
        """Compute on `device`, with the network's products in `dtype`. Weights stay float32."""
        self.device, self.dtype = device, dtype
        use_channels_last(self.network.to(device))

    def loss(self, start: Tensor, end: Tensor, rng: np.random.Generator) -> Tensor:
        target = self.scaling.encode_target(start, end).to(self.device)
        return self.options.method.loss(self._call, target, self._condition(start), rng)

    @torch.no_grad()
    def sample(self, start: Tensor, noise: Tensor, scheme: type[Scheme], steps: int) -> Solution:
        condition = self._condition(start)
        drawn = self.options.method.sample(
            self._call, noise.to(self.device), condition, scheme, steps
        )
        end = self.scaling.decode(start, drawn.x.cpu()).to(start.dtype)
        return Solution(end if self.mask is None else end.where(self.mask, torch.nan), drawn.calls)

    def _condition(self, start: Tensor) -> Condition:
        fields = self.scaling.encode_input(start)
        if self.mask is None:
            return Condition(fields.to(self.device))
        return Condition((fields * self.mask).to(self.device), self.mask.to(self.device))

    def _call(self, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            return self.network(x, tau, condition).float()
