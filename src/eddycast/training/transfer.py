"""A run that starts from a trained model."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from eddycast.core.errors import InputError
from eddycast.core.options import merged, name_in
from eddycast.core.schema import Schema
from eddycast.model.model import Model
from eddycast.model.options import ModelOptions
from eddycast.model.stored import StoredModel
from eddycast.networks import Architecture
from eddycast.transforms.scaling import Scaling

# The peak rates, as a share of the first run's. At the full rates it would forget what it knows.
RATE_SHARE = 0.25
KEEPS_MODEL = "--from keeps that model's method and network; leave those out"


def with_settings_of(base: StoredModel, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `base` model's method, network and schema, wherever `given` is silent."""
    schema, first = base.schema, base.training["options"]
    rates = {key: RATE_SHARE * first[key] for key in ("learning_rate", "muon_rate")}
    learned = {
        "unconditional": schema.is_unconditional,
        "fields": schema.outputs.names,
        "inputs": schema.inputs.names or None,
        "static": tuple(field.name for field in schema.static),
        "parameters": schema.parameters,
        "history": schema.history,
        "lead": first.get("lead"),
        "max_lead": first.get("max_lead"),
    }
    own = base.options.model_dump() | rates | {"batch_size": first["batch_size"]}
    for kind in ("method", "network"):
        if name_in(given.get(kind)) not in (None, own[kind]["name"]):
            raise InputError(KEEPS_MODEL)
    return merged(own | learned, given)


def refined_network(base: StoredModel, asked: ModelOptions, schema: Schema) -> Architecture:
    """Return the `base` model's network for the new grid, unless another was `asked` for."""
    shapes = schema.outputs.shape, base.schema.outputs.shape
    ratio = (math.prod(shapes[0]) / math.prod(shapes[1])) ** (1 / max(1, len(shapes[0])))
    network = base.options.network
    refined = network.refined(max(0, round(math.log2(ratio))))
    if asked.network.name == "custom" == network.name:
        refined = asked.network
    if asked.method != base.options.method or asked.network not in (network, refined):
        raise InputError(KEEPS_MODEL)
    return refined


def scaling_from(base: Model, schema: Schema) -> Scaling | None:
    """Return the scaling that the `base` network was trained for, or None on a finer grid."""
    old, new = base.schema.outputs, schema.outputs
    sizes = list(zip(new.shape, old.shape, strict=False))
    is_finer = new.dims == old.dims and new.shape != old.shape and all(a >= b for a, b in sizes)
    compared = new.model_copy(update={"axes": old.axes}) if is_finer else new
    difference = compared.difference(old) if new.names == old.names else "it has other fields"
    needs = [
        (x.scalars, x.own_masks, [field.name for field in x.given], x.outputs.periodic)
        for x in (schema, base.schema)
    ]
    if difference or needs[0] != needs[1]:
        cause = difference or "it has other inputs, masks or periodic axes"
        raise InputError(f"the data does not fit the model in --from: {cause}")
    return None if is_finer else copy.deepcopy(base.scaling)
