"""The transforms that come before all others, and turn whole frames into anomalies."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor, nn

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms.base import FrameTransform
from eddycast.transforms.climatology import Climatology, RecentMean
from eddycast.transforms.filling import Filling
from eddycast.transforms.pointwise import Directions, Root

KINDS: dict[str, type[FrameTransform]] = {
    "root": Root,
    "directions": Directions,
    "climatology": Climatology,
    "filling": Filling,
    "recent_mean": RecentMean,
}
"""They apply in this order."""


@dataclass(frozen=True)
class Encoding:
    """It is one batch on its way through the transforms."""

    stages: list[tuple[FrameTransform, Batch]]
    """Each transform has the batch with the history that those before it left."""
    batch: Batch
    """The later transforms take this one. Its history is encoded, and its targets are not."""

    def encode(self, state: Compensated) -> Compensated:
        for part, batch in self.stages:
            state = part.encode(state, batch)
        return state

    def decode(self, state: Compensated) -> Compensated:
        for part, batch in reversed(self.stages):
            state = part.decode(state, batch)
        return state

    def given_fields(self) -> list[Tensor]:
        return [x for part, batch in self.stages for x in part.given_fields(batch)]


class Anomalies(nn.Module):
    def __init__(self, **parts: FrameTransform | None) -> None:
        super().__init__()
        for name in KINDS:
            if (part := parts.get(name)) is not None:
                self.add_module(name, part)

    @classmethod
    def blank(cls, schema: Schema, stored: Mapping[str, Tensor], prefix: str) -> Self:
        return cls(**{k: x.blank(schema, stored, f"{prefix}{k}.") for k, x in KINDS.items()})

    @property
    def parts(self) -> dict[str, FrameTransform]:
        return {name: x for name, x in self.named_children() if isinstance(x, FrameTransform)}

    @property
    def channels(self) -> int:
        """The network is given so many further fields."""
        return sum(part.channels for part in self.parts.values())

    def with_part(self, name: str, part: FrameTransform | None) -> Self:
        return type(self)(**{**self.parts, name: part})

    def before(self, name: str) -> Self:
        earlier = list(KINDS)[: list(KINDS).index(name)]
        return type(self)(**{key: self.parts.get(key) for key in earlier})

    def of(self, batch: Batch) -> Encoding:
        stages = []
        for part in self.parts.values():
            stages.append((part, batch))
            batch = replace(batch, history=part.history(batch))
        return Encoding(stages, batch)
