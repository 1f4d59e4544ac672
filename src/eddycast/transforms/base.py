"""What a transform supplies, and how several compose."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated


class Transform(nn.Module):
    """A map on values `(batch, channel, ...)`, which may depend on what the `batch` gives.

    `encode` goes from physical units toward the network, and `decode` comes back. Both are
    differentiable and stay on the device. Empty cells are NaN in physical units and 0 beyond.
    """

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return x

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        return x


class Stored(Transform):
    """A transform that is built from the schema and its tensors, which become its buffers."""

    def __init__(self, schema: Schema, **tensors: Tensor) -> None:
        super().__init__()
        self.sources = schema.sources
        for name in inspect.get_annotations(type(self)):
            self.register_buffer(name, tensors[name].contiguous())

    @classmethod
    def blank(cls, schema: Schema, stored: Mapping[str, Tensor], prefix: str) -> Self | None:
        """Build it with no values yet, if the `stored` tensors have any with this `prefix`."""
        own = {k.removeprefix(prefix): x for k, x in stored.items() if k.startswith(prefix)}
        zeros = {name: torch.zeros(x.shape, dtype=x.dtype) for name, x in own.items()}
        return cls(schema, **zeros) if own else None


class FrameTransform(Stored):
    """A transform of the targets that has its like for the history, and may add given fields."""

    channels = 0
    """It adds so many."""

    def history(self, batch: Batch) -> Compensated:
        """Return the batch's history, encoded."""
        return batch.history

    def given_fields(self, batch: Batch) -> list[Tensor]:
        return []


class Chain(Transform):
    """Several transforms in a row, from the physical side on. Their names key their tensors."""

    def __init__(self, **parts: Transform | None) -> None:
        super().__init__()
        for name, part in parts.items():
            if part is not None:
                self.add_module(name, part)

    @property
    def parts(self) -> dict[str, Transform]:
        return {name: x for name, x in self.named_children() if isinstance(x, Transform)}

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        for part in self.parts.values():
            x = part.encode(x, batch)
        return x

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        for part in reversed(self.parts.values()):
            x = part.decode(x, batch)
        return x


def pick(values: Tensor, channels: Sequence[int | None]) -> Tensor:
    """Take these channels. The first stands in for None, which is an output with no source.

    Indexing by a list would copy the list to the device at every call.
    """
    return torch.cat([values.narrow(1, channel or 0, 1) for channel in channels], 1)


def put(values: Tensor, channels: Sequence[int], new: Tensor) -> Tensor:
    """Return `values` with the `new` ones in these channels."""
    parts = list(values.split(1, dim=1))
    for channel, part in zip(channels, new.split(1, dim=1), strict=True):
        parts[channel] = part
    return torch.cat(parts, 1)


def zero_where_empty(values: Tensor) -> Tensor:
    return values.where(~values.isnan(), 0.0)


def divided(values: Tensor, scale: Tensor) -> Tensor:
    """Divide by the `scale`, and give 0 where that is 0."""
    return values / scale.where(scale > 0, torch.inf)
