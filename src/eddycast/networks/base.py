"""What a network architecture supplies."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import nn

from eddycast.core.options import Options


class Architecture(Options):
    """A network's settings, from which it is built for a given grid."""

    name: str

    @abstractmethod
    def build(
        self, channels: int, condition_channels: int, shape: Sequence[int], periodic: Sequence[bool]
    ) -> nn.Module:
        """A module called as `net(x, tau, condition)`, whose result has the shape of `x`."""
