"""The transforms that are fitted to a model's training data."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms.base import Chain, divided
from eddycast.transforms.damping import Damping
from eddycast.transforms.kernel import KernelForecast
from eddycast.transforms.linear import LinearForecast
from eddycast.transforms.normalization import Logarithm, Normalization, Residual


class Scaling(nn.Module):
    """One transform each for the given `fields`, the `scalars` and the `targets`."""

    positions: Tensor | None
    """These further given fields say where each cell lies along the periodic axes."""

    def __init__(
        self, fields: Normalization, scalars: Chain, targets: Chain, positions: Tensor | None = None
    ) -> None:
        super().__init__()
        self.fields, self.scalars, self.targets = fields, scalars, targets
        self.register_buffer("positions", positions)

    @classmethod
    def blank(cls, schema: Schema, stored: Mapping[str, Tensor]) -> Self:
        """Build the transforms that these `stored` tensors belong to, with no values yet."""
        space, outputs = schema.outputs.shape, len(schema.outputs.fields)
        cell, scalars = [1] * len(space), len(schema.scalars)

        def normalization(*shape: int) -> Normalization:
            return Normalization(torch.zeros(shape), torch.zeros(shape))

        def each() -> Tensor:  # buffers that shared a tensor would be loaded over one another
            return torch.zeros(outputs, *cell)

        def numbers() -> Chain:
            logarithm = Logarithm(torch.zeros(scalars))
            return Chain(logarithm=logarithm, normalization=normalization(scalars))

        linear = None
        if (patterns := stored.get("scaling.targets.linear.patterns")) is not None:
            linear = LinearForecast(
                schema.sources,
                normalization(schema.state_count, *space),
                patterns=torch.zeros(len(patterns), schema.state_count, *space),
                responses=torch.zeros(len(patterns), outputs, *space),
                offset=torch.zeros(outputs, *space),
                carry=each(),
            )
        damping, prefix = None, "scaling.targets.damping."
        if (gains := stored.get(f"{prefix}gains")) is not None:
            cells = Normalization(torch.zeros(outputs, *space), each())
            bases = [stored[x] for x in sorted(stored) if x.startswith(f"{prefix}basis")]
            blanks = [torch.zeros(x.shape) for x in (gains, *bases)]
            damping = Damping(schema.sources, cells, each(), blanks[0], blanks[1:])
        kernel, prefix = None, "scaling.targets.kernel."
        if f"{prefix}anchors" in stored:
            count = schema.state_count
            cells = Normalization(torch.zeros(count, *space), torch.zeros(count, *cell))
            kernel = KernelForecast.blank(stored, prefix, cells, numbers())
        has_residual = "scaling.targets.residual.carry" in stored
        return cls(
            normalization(len(schema.given), *cell),
            numbers(),
            Chain(
                residual=Residual(schema.sources, each(), each()) if has_residual else None,
                damping=damping,
                linear=linear,
                kernel=kernel,
                normalization=normalization(outputs, *(space if linear or kernel else cell)),
            ),
            torch.zeros(stored["scaling.positions"].shape)
            if "scaling.positions" in stored
            else None,
        )

    @property
    def linear(self) -> LinearForecast | None:
        return getattr(self.targets, "linear", None)

    @property
    def kernel(self) -> KernelForecast | None:
        return getattr(self.targets, "kernel", None)

    @property
    def carries(self) -> bool:
        """Whether any of the start reaches the next state without passing through the network."""
        return bool(self.targets.parts.keys() - {"normalization", "kernel"})

    @property
    def unit(self) -> Tensor:
        """What a target of 1 is in physical units."""
        return self.targets.get_buffer("normalization.scale")

    def given_fields(self, batch: Batch) -> list[Tensor]:
        """Return the history and static fields at unit size, then what the transforms add."""
        given = self.fields.encode(Compensated.cat([batch.states, batch.static], 1), batch)
        local = [self.linear.cells.encode(batch.states, batch)] if self.linear else []
        fields = [x.value for x in (given, *local)]
        fields += [divided(self.kernel.forecast(batch), self.unit)] if self.kernel else []
        if self.positions is None:
            return fields
        return [*fields, self.positions.expand(given.value.shape[0], *self.positions.shape)]
