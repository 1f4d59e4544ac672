"""A method, its network and its scaling, working on tensors in physical units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator
from torch import Tensor, nn

from eddycast.core.errors import InputError, look_up
from eddycast.core.options import Options, chosen_from, name_in
from eddycast.core.schema import Schema
from eddycast.integrators import Sampler, Solution
from eddycast.methods import METHODS, Method
from eddycast.methods.regression import predict
from eddycast.networks import NETWORKS, Architecture
from eddycast.ops.condition import Condition
from eddycast.ops.device import use_channels_last
from eddycast.ops.noise import Randomness
from eddycast.transforms.constraints import Constraints
from eddycast.transforms.normalization import Scaling

Noise = Callable[[Sequence[int]], Tensor]
"""New standard normal noise of a shape, on the model's device."""


def method_name(options: Mapping[str, Any]) -> str:
    """The method that these unparsed options ask for."""
    name = str(name_in(options.get("method")) or next(iter(METHODS)))
    look_up(METHODS, name, "method")
    return name


class ModelOptions(Options):
    method: Annotated[SerializeAsAny[Method], chosen_from(METHODS, "method")] = Field(
        default_factory=dict, validate_default=True
    )
    network: Annotated[SerializeAsAny[Architecture], chosen_from(NETWORKS, "network")] = Field(
        default_factory=dict, validate_default=True
    )

    @field_validator("network", mode="before")
    @classmethod
    def _network_of_the_method(cls, network: Any, info: ValidationInfo) -> Any:
        method = info.data.get("method")
        if method is None or method.network is None:
            return network
        if name_in(network) not in (None, method.network):
            raise InputError(
                f"the method {method.name} has the network {method.network}; leave out network.name"
            )
        return {"name": method.network, **network} if isinstance(network, Mapping) else network


class Model(nn.Module):
    """Values go in and come out on the host, where float64 is always at hand for scaling.

    Only the network moves to a device. What is `given` is a Condition in physical units.
    """

    mask: Tensor | None
    spread: Tensor
    """For each output, the factor on a member's distance from the predicted mean."""

    def __init__(
        self, options: ModelOptions, schema: Schema, scaling: Scaling, mask: Tensor | None = None
    ) -> None:
        super().__init__()
        self.options = ModelOptions(method=options.method, network=options.network)
        if not schema.outputs.axes and options.network.name != "mlp":
            raise InputError("points have no grid; pass --set network=mlp")
        if schema.is_unconditional and not options.method.unconditional:
            raise InputError(f"{options.method.name} needs an input; choose another --method")
        self.schema, self.layout, self.scaling = schema, schema.outputs, scaling
        channels, shape = len(self.layout.fields), self.layout.shape
        given = scaling.input_channels + (len(schema.inputs.fields) if schema.own_masks else 0)
        grid = shape, tuple(axis.periodic for axis in self.layout.axes), len(schema.scalars)
        prior = options.method.frozen_predictor()
        self.network = options.network.build(
            options.method.outputs * channels, given + (channels if prior else 0), *grid
        )
        self.prior = prior.build(channels, given, *grid) if prior else None
        """A frozen network, whose prediction joins the condition."""
        self.constraints = Constraints(schema)
        self.register_buffer("mask", mask)
        self.register_buffer("spread", torch.ones(channels, *[1] * len(shape)))
        self.device = torch.device("cpu")
        self.dtype = torch.float32
        self.eval()

    def run_on(self, device: torch.device, dtype: torch.dtype) -> None:
        """Compute on `device`, with the network's products in `dtype`. Weights stay float32."""
        self.device, self.dtype = device, dtype
        for network in filter(None, (self.network, self.prior)):
            use_channels_last(network.to(device))

    def loss(self, given: Condition, end: Tensor, rng: Randomness) -> Tensor:
        assert given.fields is not None
        target = self.scaling.encode_target(given.fields, end).to(self.device)
        net = partial(self._call, self.network)
        condition = self._condition(given)
        if self.constraints.vector and self.options.method.draws_members:
            condition = self._with_law(condition, given.fields)
        return self.options.method.loss(net, target, condition, rng)

    def _with_law(self, condition: Condition, fields: Tensor) -> Condition:
        unit = torch.where(self.scaling.unit > 0, self.scaling.unit, 1.0)
        forecast = (self.scaling.forecast(fields) / unit).expand(self._shape(fields))
        unit = unit.to(self.device, torch.float32)
        forecast = forecast.to(self.device, torch.float32)

        def constraint(members: Tensor) -> Tensor:
            offset = torch.cat([forecast] * (len(members) // len(forecast)))
            return self.constraints.solenoidal((members + offset) * unit) / unit - offset

        return replace(condition, constraint=constraint)

    @torch.no_grad()
    def sample(
        self,
        given: Condition,
        noise: Noise,
        sampler: Sampler | None,
        steps: int,
        with_mean: bool = False,
    ) -> Solution:
        assert given.fields is not None
        net, condition = partial(self._call, self.network), self._condition(given)
        draw = partial(noise, self._shape(given.fields))
        drawn = self.options.method.sample(net, draw(), condition, sampler, steps, draw)
        target, aim = drawn.x.cpu(), None
        if drawn.predicted_mean is not None:
            target = target + (self.spread - 1) * (target - drawn.predicted_mean.cpu())
            aim = self._state(given, drawn.predicted_mean.cpu()) if with_mean else None
        calls = drawn.member_calls + (self.prior is not None)
        return Solution(self._state(given, target), calls, aim)

    def _state(self, given: Condition, target: Tensor) -> Tensor:
        """A target in physical units, within the mask and the laws."""
        assert given.fields is not None
        end = self.scaling.decode(given.fields, target)
        end = end.clamp(0, 255) if self.schema.kind == "images" else end
        mask = self.output_mask(given)
        end = end if mask is None else end.where(mask, torch.nan)
        return self.constraints(given.fields, end).to(given.fields.dtype)

    def output_mask(self, given: Condition) -> Tensor | None:
        """`(batch, output, *space)`: the cells that get a value, or None if all do."""
        assert given.fields is not None
        if self.mask is not None or not self.schema.own_masks:
            return None if self.mask is None else self.mask.expand(self._shape(given.fields))
        return ~given.fields[:, [source or 0 for source in self.schema.sources]].isnan()

    def _shape(self, fields: Tensor) -> tuple[int, ...]:
        return len(fields), len(self.layout.fields), *self.layout.shape

    @torch.no_grad()
    def _condition(self, given: Condition) -> Condition:
        assert given.fields is not None
        fields, mask = self.scaling.encode_input(given.fields), self.output_mask(given)
        if self.schema.own_masks:
            fields = torch.cat(
                [fields, given.fields[:, : len(self.schema.inputs.fields)].isnan()], 1
            )
        scalars = None if given.scalars is None else self.scaling.encode_scalars(given.scalars)
        condition = Condition(fields, mask, scalars).to(self.device)
        if self.prior is None:
            return condition
        like = torch.zeros(self._shape(fields), device=self.device)
        guess = predict(partial(self._call, self.prior), like, condition)
        return replace(condition, fields=torch.cat([fields.to(self.device), guess], 1))

    def _call(self, network: nn.Module, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            return network(x, tau, condition).float()
