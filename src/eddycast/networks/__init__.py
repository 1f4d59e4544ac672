"""Network architectures. Every network is called as `net(x, tau, condition)`."""

from eddycast.networks.base import Architecture, Sizes
from eddycast.networks.custom import CustomNetwork
from eddycast.networks.fno import FNOOptions
from eddycast.networks.mlp import MLPOptions
from eddycast.networks.unet_options import UNetOptions
from eddycast.networks.uvit import UViTOptions

NETWORKS: dict[str, type[Architecture]] = {
    "unet": UNetOptions,
    "uvit": UViTOptions,
    "fno": FNOOptions,
    "mlp": MLPOptions,
    "custom": CustomNetwork,
}

__all__ = ["NETWORKS", "Architecture", "Sizes"]
