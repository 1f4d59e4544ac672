"""A run that starts from a trained model."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.layout import Axis
from eddycast.core.options import merged, name_in
from eddycast.core.schema import Schema
from eddycast.model.model import Model
from eddycast.model.options import ModelOptions
from eddycast.model.stored import StoredModel
from eddycast.networks import Architecture
from eddycast.transforms.refinement import refined_scaling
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
        "history": None if schema.optional_past else schema.history,
        "levels": schema.outputs.levels,
        "forcing": tuple(field.name for field in schema.forcing) or None,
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


def scaling_from(base: Model, schema: Schema) -> Scaling:
    """Return the scaling that the `base` network was trained for, on the new data's grid."""
    old, new = base.schema.outputs, schema.outputs
    needs = [
        (x.scalars, x.own_masks, [field.name for field in x.given], x.outputs.periodic)
        for x in (schema, base.schema)
    ]
    is_resized = new.dims == old.dims and new.shape != old.shape
    compared = new.model_copy(update={"axes": old.axes}) if is_resized else new
    cause = compared.difference(old) if new.names == old.names else "it has other fields"
    cause = cause or ("it has other inputs, masks or periodic axes" * (needs[0] != needs[1]))
    for ours, theirs in zip(new.axes, old.axes, strict=False) if is_resized else ():
        cause = cause or _no_refinement(ours, theirs)
    if base.schema.clock and not schema.clock:
        cause = cause or "its times are no dates"
    if cause:
        raise InputError(f"the data does not fit the model in --from: {cause}")
    if is_resized:
        return refined_scaling(base.scaling, old, new, base.mask.cells)
    return copy.deepcopy(base.scaling)


def _no_refinement(new: Axis, old: Axis) -> str | None:
    if new.size < old.size:
        return (
            f"its grid is {new.name} {new.size}, and the model's {old.size}; "
            "give data on the model's grid or a finer one"
        )
    if new.values and old.values:
        ours, theirs = ((min(x), max(x)) for x in (new.values, old.values))
        cell = np.abs(np.diff(old.values)).max(initial=0)
        if np.abs(np.subtract(ours, theirs)).max() > cell:
            return (
                f"its {new.name} spans {ours[0]:g} to {ours[1]:g}, and the model's {theirs[0]:g} "
                f"to {theirs[1]:g}; give data on the same domain"
            )
    return None
