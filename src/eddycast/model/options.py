"""The choice of a method and a network."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from eddycast.core.errors import InputError, look_up
from eddycast.core.options import Options, chosen_from, name_in
from eddycast.methods import METHODS, Method
from eddycast.networks import NETWORKS, Architecture

UVIT_ONLY = set(NETWORKS["uvit"].model_fields) - set(NETWORKS["unet"].model_fields)
"""One of these settings chooses the UViT, where no network is named."""


def method_name(options: Mapping[str, Any]) -> str:
    """Return the method that these unparsed options ask for."""
    name = str(name_in(options.get("method")) or next(iter(METHODS)))
    look_up(METHODS, name, "method")
    return name


class ModelOptions(Options):
    method: Annotated[SerializeAsAny[Method], chosen_from(METHODS, "method")] = Field(
        default_factory=dict, validate_default=True
    )
    network: Annotated[SerializeAsAny[Architecture], chosen_from(NETWORKS, "network")] = Field(
        default_factory=dict, validate_default=True
    )

    @field_validator("network", mode="before")
    @classmethod
    def _network_of_the_method(cls, network: Any, info: ValidationInfo) -> Any:
        network = {"name": "custom", "builder": network} if callable(network) else network
        method = info.data.get("method")
        if isinstance(network, Mapping) and UVIT_ONLY & set(network):
            network = {"name": getattr(method, "network", None) or "uvit", **network}
        if method is None or method.network is None:
            return network
        if name_in(network) not in (None, method.network):
            raise InputError(
                f"the method {method.name} has the network {method.network}; name no other"
            )
        return {"name": method.network, **network} if isinstance(network, Mapping) else network
