"""What a network architecture supplies."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field
from torch import nn

from eddycast.core.options import Options

Width = Annotated[int, Field(ge=8, le=2048)]


class Sizes(NamedTuple):
    """A network maps `channels` fields on a grid to as many, given more fields and some scalars."""

    channels: int
    condition_channels: int
    shape: Sequence[int]
    periodic: Sequence[bool]
    scalars: int = 0


class Architecture(Options):
    """An architecture holds the settings from which a network is built for a given grid."""

    name: str
    learning_rate: ClassVar[float] = 0.004
    """This is AdamW's peak rate, unless the user gives one."""
    needs_grid: ClassVar[bool] = True
    """If true, the network cannot learn points, which have no space axes."""
    channels_last: ClassVar[bool] = True
    """If true, its layers take tensors that are stored with their channels innermost."""
    takes_bfloat16: ClassVar[bool] = True
    """If true, the precision "auto" may choose bfloat16 for it."""

    @abstractmethod
    def build(self, sizes: Sizes) -> nn.Module:
        """Return a module called as `net(x, tau, condition)`, whose result is shaped like `x`."""
