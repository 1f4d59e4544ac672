"""The transforms that are fitted to a model's training data."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms.base import Chain
from eddycast.transforms.linear import LinearForecast
from eddycast.transforms.normalization import Logarithm, Normalization, Residual


class Scaling(nn.Module):
    """One transform each for the given `fields`, the `scalars` and the `targets`."""

    def __init__(self, fields: Normalization, scalars: Chain, targets: Chain) -> None:
        super().__init__()
        self.fields, self.scalars, self.targets = fields, scalars, targets

    @classmethod
    def blank(cls, schema: Schema, stored: Mapping[str, Tensor]) -> Self:
        """Build the transforms that these `stored` tensors belong to, with no values yet."""
        space, outputs = schema.outputs.shape, len(schema.outputs.fields)
        cell, scalars = [1] * len(space), len(schema.scalars)

        def normalization(*shape: int) -> Normalization:
            return Normalization(torch.zeros(shape), torch.zeros(shape))

        def each() -> Tensor:  # buffers that shared a tensor would be loaded over one another
            return torch.zeros(outputs, *cell)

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
        has_residual = "scaling.targets.residual.carry" in stored
        return cls(
            normalization(len(schema.given), *cell),
            Chain(logarithm=Logarithm(torch.zeros(scalars)), normalization=normalization(scalars)),
            Chain(
                residual=Residual(schema.sources, each(), each()) if has_residual else None,
                linear=linear,
                normalization=normalization(outputs, *(space if linear else cell)),
            ),
        )

    @property
    def linear(self) -> LinearForecast | None:
        return getattr(self.targets, "linear", None)

    @property
    def unit(self) -> Tensor:
        """What a target of 1 is in physical units."""
        return self.targets.get_buffer("normalization.scale")

    def given_fields(self, batch: Batch) -> list[Tensor]:
        """Return the history and the static fields at unit size, and then any local anomalies."""
        given = self.fields.encode(Compensated.cat([batch.states, batch.static], 1), batch)
        local = [self.linear.cells.encode(batch.states, batch)] if self.linear else []
        return [x.value for x in (given, *local)]
