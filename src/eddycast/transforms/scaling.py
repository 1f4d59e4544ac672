"""The transforms that are fitted to a model's training data."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms.anomalies import Anomalies
from eddycast.transforms.base import Chain, divided
from eddycast.transforms.damping import Damping
from eddycast.transforms.kernel import KernelForecast
from eddycast.transforms.linear import LinearForecast
from eddycast.transforms.normalization import Logarithm, Normalization, Residual
from eddycast.transforms.pointwise import Root


class Scaling(nn.Module):
    """One transform each for the given `fields`, the `scalars` and the `targets`.

    They all work on what the `anomalies` make of a batch.
    """

    positions: Tensor | None
    """These further given fields say where each cell lies along the periodic axes."""
    modes: Tensor | None
    """These are the targets' principal components, each as large as its standard deviation."""

    def __init__(
        self, fields: Normalization, scalars: Chain, targets: Chain, positions: Tensor | None = None
    ) -> None:
        super().__init__()
        self.fields, self.scalars, self.targets = fields, scalars, targets
        self.anomalies = Anomalies()
        self.register_buffer("positions", positions)
        self.register_buffer("modes", None)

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
            count = len(stored["scaling.targets.linear.responses"])
            linear = LinearForecast(
                schema.sources,
                normalization(schema.state_count, *space),
                patterns=torch.zeros(len(patterns), len(schema.inputs.fields), *space),
                mixing=torch.zeros(schema.history * len(patterns), count),
                responses=torch.zeros(count, outputs, *space),
                offset=torch.zeros(outputs, *space),
                carry=torch.zeros(schema.history, outputs, *cell),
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
        scaling = cls(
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
        scaling.anomalies = Anomalies.blank(schema, stored, "scaling.anomalies.")
        if (modes := stored.get("scaling.modes")) is not None:
            scaling.modes = torch.zeros(modes.shape)
        return scaling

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
    def fills(self) -> bool:
        """Whether a start may have holes."""
        return "filling" in self.anomalies.parts

    @property
    def unit(self) -> Tensor:
        """What a target of 1 is in physical units."""
        return self.targets.get_buffer("normalization.scale")

    @property
    def _shows_cells(self) -> bool:
        """Whether the history is also given as each cell's anomaly, which it may be already."""
        return self.linear is not None and "climatology" not in self.anomalies.parts

    @property
    def roots(self) -> Tensor | None:
        """It says which outputs are learned as roots, if any field is."""
        root = self.anomalies.parts.get("root")
        return root.taken if isinstance(root, Root) else None

    def persistent(self, weights: Tensor | None) -> Tensor | None:
        """Return this sum of the modes. Roots get none, since it would pile up into a flood."""
        if weights is None or self.modes is None:
            return None
        field = (weights @ self.modes.flatten(1)).unflatten(1, self.modes.shape[1:])
        return field if self.roots is None else field * ~self.roots

    def added_channels(self, schema: Schema) -> int:
        """Count the fields that the transforms give to the network, beside the schema's."""
        count = schema.state_count * self._shows_cells + self.anomalies.channels
        count += len(schema.outputs.fields) if self.kernel else 0
        return count + (0 if self.positions is None else len(self.positions))

    def given_fields(self, batch: Batch) -> list[Tensor]:
        """Return the schema's given fields at unit size, then what the later transforms add."""
        forcing = [batch.forcing.map(lambda x: x[:, 0])] if batch.forcing else []
        given = Compensated.cat([batch.states, batch.static, *forcing], 1)
        fields = [self.fields.encode(given, batch).value]
        if self.linear and self._shows_cells:
            fields.append(self.linear.cells.encode(batch.states, batch).value)
        fields += [divided(self.kernel.forecast(batch), self.unit)] if self.kernel else []
        if self.positions is None:
            return fields
        return [*fields, self.positions.expand(fields[0].shape[0], *self.positions.shape)]
