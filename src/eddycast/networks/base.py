"""What a network architecture supplies."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer
from torch import nn

from eddycast.core.options import CommaSeparated, Options

Width = Annotated[int, Field(ge=8, le=2048)]


class Sizes(NamedTuple):
    """A network maps `channels` fields on a grid to as many, given more fields and some scalars."""

    channels: int
    condition_channels: int
    shape: Sequence[int]
    periodic: Sequence[bool]
    scalars: int = 0
    noise: int = 0
    """If not 0, tau is always 0, and `x` holds so many channels of noise and then only zeros."""


class Problem(NamedTuple):
    """An architecture's open settings may follow these facts about the data and the device."""

    shape: Sequence[int]
    fields: int
    is_local: bool = True
    """If true, a cell's outcome depends mostly on the cells around it, as over a short step."""
    has_places: bool = True
    """If true, the flow may differ from place to place, and no given field says where a cell is."""
    is_denoised: bool = True
    """If true, the network sees a noisy state, and must restore its finest scales."""
    is_gradual: bool = True
    """If true, the state is handed on in small steps, and brings its fine structure with it."""
    room: float = math.inf
    """One pass through the network may take so many bytes."""


class Architecture(Options):
    """An architecture holds the settings from which a network is built for a given grid."""

    name: str
    tile: Annotated[tuple[Annotated[int, Field(ge=8)], ...], CommaSeparated] = ()
    """The network takes a frame in overlapping tiles of so many cells along each axis."""

    learning_rate: ClassVar[float] = 0.004
    """This is AdamW's peak rate, unless the user gives one."""
    needs_grid: ClassVar[bool] = True
    """If true, the network cannot learn points, which have no space axes."""
    channels_last: ClassVar[bool] = True
    """If true, its layers take tensors that are stored with their channels innermost."""
    takes_bfloat16: ClassVar[bool] = True
    """If true, the precision "auto" may choose bfloat16 for it."""

    @model_serializer(mode="wrap")
    def _without_open_lists(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """An open setting must not override what it became in a run that is resumed."""
        return {name: x for name, x in serialize(self).items() if x not in ((), [])}

    def fitted(self, problem: Problem) -> Self:
        """Return the architecture with no setting left open."""
        return self

    def refined(self, doublings: int) -> Self:
        """Return the architecture for a grid that has doubled so many times since its training."""
        return self

    @abstractmethod
    def build(self, sizes: Sizes) -> nn.Module:
        """Return a module called as `net(x, tau, condition)`, whose result is shaped like `x`."""
