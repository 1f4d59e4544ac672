"""The model: a method, its network and its transforms, as one differentiable step."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor, nn

from eddycast.core.calendars import CYCLES
from eddycast.core.errors import InputError
from eddycast.core.schema import Schema
from eddycast.integrators import SAMPLERS, Sampler
from eddycast.methods.critic import Critic
from eddycast.methods.regression import predict
from eddycast.model.dispersion import Dispersion
from eddycast.model.options import ModelOptions
from eddycast.networks import Sizes
from eddycast.networks.perturbation import perturbed, perturbed_layers
from eddycast.networks.positions import rolled
from eddycast.networks.tiles import Tiling
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.ops.condition import Condition, Network
from eddycast.ops.device import full_float32, use_channels_last
from eddycast.ops.noise import Randomness, normal, whole_batch
from eddycast.transforms.anomalies import Encoding
from eddycast.transforms.base import Chain, Transform, divided, pick
from eddycast.transforms.bounds import Accumulations, Bounds, StillCells
from eddycast.transforms.climatology import waves
from eddycast.transforms.constraints import Balances, DivergenceFree, Mask, PixelRange
from eddycast.transforms.integrals import Integrals
from eddycast.transforms.scaling import Scaling

Noise = Callable[[Sequence[int]], Tensor]
"""Each call gives new standard normal noise of a shape, on the model's device."""


@dataclass(frozen=True)
class Prediction:
    state: Compensated
    """`(batch, output, *space)` in physical units, with NaN in empty cells."""
    calls: Tensor
    """`(batch,)`: how often each member went through a network. It is on the host."""
    mean: Callable[[], Compensated]
    """Decodes the predicted mean. For a method that predicts none, that is the state."""


class Model(nn.Module):
    """It maps a `Batch` to the next state, both in physical units and on the model's device."""

    spread: Tensor
    """For each output, the factor on a member's distance from the predicted mean."""
    areas: Tensor | None
    """The cells have these weights in the loss and in conserved totals."""

    def __init__(
        self,
        options: ModelOptions,
        schema: Schema,
        scaling: Scaling,
        mask: Tensor | None = None,
        areas: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.options = ModelOptions(method=options.method, network=options.network)
        method, layout = options.method, schema.outputs
        if not layout.axes and options.network.needs_grid:
            raise InputError("points have no grid; pass --set network=mlp")
        if schema.is_unconditional and not method.unconditional:
            raise InputError(f"{method.name} needs an input; choose another --method")
        self.schema, self.layout, self.scaling = schema, layout, scaling
        outputs = len(layout.fields)
        given = len(schema.given) + scaling.added_channels(schema)
        given += len(schema.inputs.fields) if schema.own_masks else 0
        self._cycles = [CYCLES.index(x) for x in schema.clock.cycles] if schema.clock else []
        grid = layout.shape, layout.periodic, len(schema.scalars) + 2 * len(self._cycles)
        first = method.frozen_predictor()
        sizes = Sizes(outputs, given, *grid)
        noise = outputs if method.draws_members and given else 0
        copies = method.outputs + (scaling.modes is not None)
        own = Sizes(copies * outputs, given + (outputs if first else 0), *grid, noise)
        tile = Tiling.tile_shape(layout.shape, options.network.tile)
        self.tiling = tiling = None if tile == layout.shape else Tiling(layout.axes, tile)
        if tiling:
            given = own.condition_channels + tiling.channels
            own = own._replace(condition_channels=given, shape=tile, periodic=tiling.periodic)
        self.network = options.network.build(own)
        self.predictor = first.build(sizes).requires_grad_(False) if first else None
        """A frozen network, whose prediction joins the condition."""
        self.mask = Mask(schema, mask)
        self.register_buffer("areas", areas)
        self.bounds: Bounds | None = None
        self.still: StillCells | None = None
        self.rising: Accumulations | None = None
        """These three are found in the training data."""
        balanced = layout.conserved or layout.positive or layout.gas
        self.constraints = Chain(
            balances=Balances(schema, self._weights) if balanced else None,
            divergence_free=DivergenceFree(schema) if layout.divergence_free else None,
            pixels=PixelRange() if schema.kind == "images" else None,
        )
        self.integrals: Integrals | None = None
        """It is fitted after training, and holds for members but not for their mean."""
        self.critic: Critic | None = None
        """Only the copy that is being trained has one."""
        self.register_buffer("spread", torch.ones(outputs, *[1] * len(layout.axes)))
        self.dispersion = Dispersion()
        self.dtype = torch.float32
        """The precision of the networks' products. Weights and transforms stay in float32."""
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.spread.device

    @property
    def gain_count(self) -> int:
        """It is how many numbers make up one member's perturbation."""
        if not self.dispersion.size:
            return 0
        modes = self.scaling.modes
        return sum(perturbed_layers(self.network).values()) if modes is None else len(modes)

    def run_on(self, device: torch.device, dtype: torch.dtype) -> None:
        self.to(device).dtype = dtype
        if self.options.network.channels_last:
            use_channels_last(self)

    @full_float32()
    def step(
        self,
        batch: Batch,
        noise: Noise | None = None,
        sampler: Sampler | None = None,
        steps: int | None = None,
        perturbation: Tensor | None = None,
    ) -> Prediction:
        """Draw one member for each window, one lead time ahead.

        By default the noise is torch's own, and the sampler and its steps are the method's.
        The `perturbation` is standard normal `(batch, gain_count)`, and by default newly drawn.
        """
        method, noise = self.options.method, noise or partial(torch.randn, device=self.device)
        perturbation = (
            self._draw_perturbation(batch, noise) if perturbation is None else perturbation
        )
        draw = partial(noise, self._shape(batch))
        sampler = sampler or SAMPLERS.get(method.sampler or "")
        net: Network = partial(self._call, self.network)
        anomalies = self.scaling.anomalies.of(batch)
        condition = self._condition(batch, anomalies)
        net = self.tiling.over_frame(net) if self.tiling else net
        kept = None if perturbation is None else self.dispersion.size * perturbation
        if kept is not None and condition.modes is None:
            condition = replace(condition, gains=1 + kept)
        else:
            condition = replace(condition, persistent=self.scaling.persistent(kept))
            condition = condition if batch.starts is None else condition.with_copies(batch.starts)
        first = self.dispersion.temperature * draw()
        drawn = method.sample(net, first, condition, sampler, steps or method.sampler_steps, draw)
        mean = drawn.x if drawn.predicted_mean is None else drawn.predicted_mean
        state = self._decode(drawn.x + (self.spread - 1) * (drawn.x - mean), batch, anomalies)
        state = self._constrained(state, batch, self.constraints)
        if self.integrals:
            state = self.integrals.decode(state, batch)
            state = self._constrained(state, batch, self.constraints.parts.get("balances"))
        calls = drawn.member_calls + (self.predictor is not None)
        return Prediction(state, calls, partial(self.decode, mean, batch))

    def rollout(
        self,
        batch: Batch,
        noise: Noise | None = None,
        sampler: Sampler | None = None,
        steps: int | None = None,
        forcing: Callable[[int], Compensated] | None = None,
    ) -> Iterator[Prediction]:
        """Take each of the batch's steps in turn, feeding every prediction back as an input.

        Each member keeps one perturbation throughout, since a model's own error is systematic.
        If the batch cannot hold the `forcing` of every step, this reads it for one, counted from 0.
        """
        noise = noise or partial(torch.randn, device=self.device)
        own = self._draw_perturbation(batch, noise)
        for lead in itertools.count(1):
            perturbation = None if own is None else own * self.dispersion.growth(lead)
            prediction = self.step(batch, noise, sampler, steps, perturbation)
            yield prediction
            if batch.steps == 1:
                return
            if own is not None and (memory := self.dispersion.memory) < 1:
                own = memory * own + math.sqrt(1 - memory**2) * noise(own.shape)
            batch = self._advanced(batch, prediction)
            batch = replace(batch, forcing=forcing(lead)) if forcing else batch

    def loss(self, batch: Batch, rng: Randomness | None = None, scored: int = 1) -> Tensor:
        """Return the method's loss, as a mean over the windows and their last `scored` steps.

        Each step starts from the model's own prediction. Gradients pass through the scored steps.
        """
        rng, losses = rng or np.random.default_rng(0), []
        while True:
            if batch.steps <= scored:
                losses.append(self._step_loss(batch, rng))
            if batch.steps == 1:
                return torch.stack(losses).mean()
            with torch.set_grad_enabled(torch.is_grad_enabled() and batch.steps <= scored):
                prediction = self.step(batch, partial(normal, rng, device=self.device))
            batch = self._advanced(batch, prediction)

    forward = loss  # DistributedDataParallel averages the gradient of what `forward` gives

    def _step_loss(self, batch: Batch, rng: Randomness) -> Tensor:
        anomalies, method = self.scaling.anomalies.of(batch), self.options.method
        condition = replace(self._condition(batch, anomalies), areas=self.areas)
        if self.schema.has_holes:
            known = ~batch.target.value.isnan()
            known = known if condition.mask is None else known & condition.mask
            # A generator's noise must not show where the target happens to be missing.
            condition = replace(
                condition, known=known, mask=condition.mask if method.draws_members else known
            )
        if self.layout.divergence_free and method.draws_members:
            condition = replace(condition, constraint=partial(self._projected, batch))
        truth, unit = anomalies.encode(batch.target), self.scaling.unit
        target = self.scaling.targets.encode(truth, anomalies.batch).value
        ends = self._ends(batch, anomalies) if method.draws_members else []
        net: Network = partial(self._call, self.network)
        if self.tiling:
            tiles = self.tiling.tiles
            tile = tiles[whole_batch(rng).integers(len(tiles))]
            crop = partial(self.tiling.crop, tile=tile)
            target, truth, unit = crop(target), truth.map(crop), crop(unit)
            condition, ends = self.tiling.cropped(condition, tile, target), list(map(crop, ends))
        else:
            if self.scaling.positions is not None and self.network.training:
                net = rolled(net, self.layout.axes, rng)
            if method.draws_members and condition.mask is None and condition.known is None:
                condition = replace(condition, carried=self._carried(target, batch))
        if self.bounds and ends:
            clip = partial(self.bounds.clipped, low=ends[0], high=ends[1])
            condition = replace(condition, bounds=clip, piled=self.bounds.piled)
        if (critic := self.critic) and torch.is_grad_enabled():
            condition = replace(condition, critic=partial(critic, truth, unit))
        return method.loss(net, target, condition, rng)

    def _ends(self, batch: Batch, anomalies: Encoding) -> list[Tensor]:
        """Return the least and the greatest value that each target may have, if any is bounded."""
        scaling, found = self.scaling, []
        for end in () if self.bounds is None else self.bounds.ends:
            state = anomalies.encode(Compensated(end.expand(self._shape(batch))))
            found.append(scaling.targets.encode(state, anomalies.batch).value)
        return found

    def _carried(self, like: Tensor, batch: Batch) -> Tensor | None:
        """Return the carried start in the targets' units, on a grid whose spectrum has no leaks."""
        parts = self.scaling.targets.parts.keys()
        is_change = "residual" in parts and not parts & {"kernel", "linear"}
        if not (is_change and all(self.layout.periodic)):
            return None
        return divided(self._forecast(like, batch).from_corner().value, self.scaling.unit)

    def _forecast(self, like: Tensor, batch: Batch) -> Compensated:
        """Return the state that the transforms give where the network adds nothing."""
        return self.decode(torch.zeros_like(like), batch, False)

    def _advanced(self, batch: Batch, prediction: Prediction) -> Batch:
        known, channels = (
            prediction.state,
            list(map(self.schema.known.index, self.schema.inputs.names)),
        )
        if batch.forcing and max(channels) >= len(self.layout.fields):
            known = Compensated.cat([known, batch.forcing.map(lambda x: x[:, 0])], 1)
        return batch.advanced(known.map(partial(pick, channels=channels)))

    def _draw_perturbation(self, batch: Batch, noise: Noise) -> Tensor | None:
        count = self.gain_count
        return noise((self._shape(batch)[0], count)) if count else None

    def decode(self, target: Tensor, batch: Batch, constrained: bool = True) -> Compensated:
        """Turn the network's values into a state, as exact as the batch's history."""
        state = self._decode(target, batch, self.scaling.anomalies.of(batch))
        return (
            self._constrained(state, batch, self.constraints)
            if constrained
            else self.mask.decode(state, batch)
        )

    def _decode(self, target: Tensor, batch: Batch, anomalies: Encoding) -> Compensated:
        rest = None if batch.history.remainder is None else torch.zeros_like(target)
        state = self.scaling.targets.decode(Compensated(target, rest), anomalies.batch)
        return anomalies.decode(state)

    def _constrained(self, state: Compensated, batch: Batch, laws: Transform | None) -> Compensated:
        parts: list[Transform | None] = [laws, self.bounds, self.rising, self.still, self.mask]
        for part in parts:
            state = state if part is None else part.decode(state, batch)
        return state

    def _weights(self, batch: Batch) -> Tensor | None:
        """Return each cell's weight in what may change of a total, unless all have the same."""
        free = None if self.still is None else ~self.still.of(batch)[0]
        parts = [self.mask.of(batch), free, self.areas]
        known = [x.expand(self._shape(batch)) for x in parts if x is not None]
        return reduce(torch.mul, known) if known else None

    def _projected(self, batch: Batch, targets: Tensor) -> Tensor:
        """Free some members of divergence. `targets` holds whole multiples of the batch."""
        project, unit = self.constraints.parts["divergence_free"], self.scaling.unit
        assert isinstance(project, DivergenceFree)
        forecast = self._forecast(targets[: len(batch)], batch).value
        states = (targets.unflatten(0, (-1, len(batch))) * unit + forecast).flatten(0, 1)
        return targets + project.correction(states) / unit.where(unit > 0, 1.0)

    def _shape(self, batch: Batch) -> tuple[int, ...]:
        return batch.history.value.shape[0], len(self.layout.fields), *self.layout.shape

    def _condition(self, batch: Batch, anomalies: Encoding) -> Condition:
        fields = self.scaling.given_fields(anomalies.batch) + anomalies.given_fields()
        if self.schema.own_masks:
            fields.append(batch.history.value[:, 0].isnan().float())
        scalars = self.scaling.scalars.encode(batch.scalars.map(lambda x: x[:, 0]), batch)
        phases = [waves(batch.step_dates[:, -1, cycle], 1) for cycle in self._cycles]
        numbers = torch.cat([scalars.value, *phases], 1) if phases else scalars.value
        condition = Condition(torch.cat(fields, 1), self.mask.of(batch), numbers)
        condition = replace(condition, modes=self.scaling.modes)
        if self.predictor is None:
            return condition
        like = torch.zeros(self._shape(batch), device=self.device)
        guess = predict(partial(self._call, self.predictor), like, condition)
        return replace(condition, fields=torch.cat([*fields, guess], 1))

    def _call(self, network: nn.Module, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        with perturbed(network, condition.gains):
            if self.dtype == torch.float32:
                return network(x, tau, condition)
            with torch.autocast(self.device.type, self.dtype):
                return network(x, tau, condition).float()
