"""A run that starts from a trained model."""

import copy
from collections.abc import Mapping
from typing import Any

from eddycast.core.errors import InputError
from eddycast.core.options import merged, name_in
from eddycast.core.schema import Schema
from eddycast.model.model import Model
from eddycast.model.stored import StoredModel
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


def scaling_from(base: Model, schema: Schema) -> Scaling:
    """Return the scaling that the `base` network was trained for, if the new data fits it."""
    old = base.schema
    difference = (
        schema.outputs.difference(old.outputs)
        if schema.outputs.names == old.outputs.names
        else "it has other fields"
    )
    periodic = [[axis.periodic for axis in x.outputs.axes] for x in (schema, old)]
    needs = [(x.scalars, x.own_masks, [field.name for field in x.given]) for x in (schema, old)]
    if difference or periodic[0] != periodic[1] or needs[0] != needs[1]:
        cause = difference or "it has other inputs, masks or periodic axes"
        raise InputError(f"the data does not fit the model in --from: {cause}")
    return copy.deepcopy(base.scaling)
