"""Data as it will be read, or a model, described in plain data."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.keywords import with_keywords
from eddycast.core.layout import CONSTRAINTS, Layout
from eddycast.core.moments import Moments
from eddycast.core.schema import Schema
from eddycast.data.loading import make_windows
from eddycast.data.roles import read_roles
from eddycast.data.unused import unused_files, unused_variables
from eddycast.io.metadata import metadata_of
from eddycast.io.options import DataOptions
from eddycast.io.parameters import choose_parameters
from eddycast.io.reader import Source
from eddycast.io.series import Series, is_present


@with_keywords(DataOptions)
def inspect(
    source: Source,
    *,
    inputs_from: Source | None = None,
    forcing_from: Source | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Return a description of data as `train` would read it, or of a model file.

    Args:
        source: The data is a file, folder or glob, a list of them, or an `xarray.Dataset`.
    """
    settings = DataOptions.parse(options)
    lone = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    if isinstance(lone, str | os.PathLike) and _is_model(Path(lone).expanduser()):
        return _describe_model(Path(lone))
    roles = read_roles(source, settings, inputs_from, forcing_from)
    try:
        windows = make_windows(roles, settings)
        learning = _describe_grid(windows.layout) | _describe_schema(windows.schema)
        learning |= {"pairs": len(windows), "cannot_train": None}
    except InputError as error:
        learning = {"pairs": 0, "cannot_train": str(error)}
    everything, first = roles.outputs, roles.outputs[0]
    varying, constant = choose_parameters(everything, settings.parameters)
    fields, holes = _describe_values(everything)
    unused = unused_variables(roles, [*varying, *constant])
    # Meshes and images come with files that only serve others, such as pieces and labels.
    if first.kind != "images" and not metadata_of(first.dataset, "format"):
        unused = unused_files(source) | unused
    return {
        "kind": "data",
        "fields": fields,
        "format": metadata_of(first.dataset, "format"),
        "axes": [dim for dim in first.dims.leading if dim] + list(first.layout.dims),
        **_describe_grid(first.layout),
        **holes,
        "parameters": {name: [value] for name, value in constant.items()}
        | {name: [x.min().item(), x.max().item()] for name, x in varying.items()},
        "runs": sum(math.prod(series.counts[:2]) for series in everything),
        **_describe_times(everything),
        **learning,
        "unused": unused,
    }


def _is_model(path: Path) -> bool:
    """A safetensors file starts with the length of a JSON header, then the header."""
    if not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(10)[8:] == b'{"'


def _describe_values(everything: Sequence[Series]) -> tuple[dict[str, Any], dict[str, int]]:
    first = everything[0]
    moments = [Moments() for _ in first.layout.fields]
    empty, missing = np.zeros(first.layout.shape, bool), 0
    for block in (block for series in everything for block in series.blocks()):
        present = is_present(block)
        empty |= np.isnan(block[present]).any(axis=(0, 1))
        missing += int((~present).sum())
        for channel, field in enumerate(np.moveaxis(block, 1, 0)):
            moments[channel] += Moments.of(field)
    shape = [size for size, dim in zip(first.counts, first.dims.leading, strict=True) if dim]
    if len(everything) > 1:
        runs = sum(math.prod(series.counts[:2]) for series in everything)
        shape = [runs, max(series.counts[2] for series in everything)]
    fields = {}
    for variable, found in zip(first.layout.fields, moments, strict=True):
        fields[variable.name] = {
            "shape": shape + list(first.layout.shape),
            "units": variable.units,
            "valid": int(found.count),
            "mean": float(found.mean) if found.count else None,
            "std": float(found.std) if found.count else None,
        }
    return fields, {"masked_cells": int(empty.sum()), "missing_frames": missing}


def _describe_times(everything: Sequence[Series]) -> dict[str, Any]:
    times = everything[0].times
    steps = np.concatenate([np.diff(series.times.values).ravel() for series in everything])
    early = min((x.times for x in everything), key=lambda x: x.absolute.min())
    late = max((x.times for x in everything), key=lambda x: x.absolute.max())
    even = all(series.times.is_even for series in everything)
    shown = [times.step] if even else [steps.min(), steps.max()]
    return {
        "frames": max(series.counts[2] for series in everything),
        "first_time": early.label(early.values.min()),
        "last_time": late.label(late.values.max()),
        "time_step": [float(x) for x in shown] if steps.size and times.labelled else None,
        "time_units": times.attrs.get("units"),
        "gaps": sum(int((~x.times.regular).sum()) for x in everything if x.times.is_even),
    }


def _describe_grid(layout: Layout) -> dict[str, Any]:
    return {
        "grid": {axis.name: axis.size for axis in layout.axes},
        "levels": list(layout.levels) or None,
        "periodic": [axis.name for axis in layout.axes if axis.periodic],
        "symmetries": [str(symmetry) for symmetry in layout.symmetries],
        **{name: list(getattr(layout, name)) for name in CONSTRAINTS},
    }


def _describe_schema(schema: Schema) -> dict[str, Any]:
    return {
        "inputs": list(schema.inputs.names),
        "input_grid": None if schema.same_grid else {x.name: x.size for x in schema.inputs.axes},
        "history": schema.history,
        "cycles": list(schema.clock.cycles) if schema.clock else None,
        "roles": schema.roles,
        "static": [field.name for field in schema.static],
        "scalar_inputs": list(schema.scalars),
        "lead": schema.lead.model_dump(mode="json"),
    }


def _describe_model(path: Path) -> dict[str, Any]:
    from eddycast.model.stored import StoredModel  # torch takes seconds to import

    stored = StoredModel.read(path)
    schema, tensors = stored.schema, stored.tensors
    carry = tensors.get("scaling.targets.residual.carry", 0 * tensors["spread"])
    linear = any(f"scaling.targets.{x}.patterns" in tensors for x in ("linear", "kernel"))
    kinds = ["residual" if linear else "change" if x else "state" for x in carry.flatten()]
    columns = zip(schema.outputs.fields, kinds, tensors["spread"].flatten().tolist(), strict=True)
    weights = [x for name, x in tensors.items() if name.startswith(("network.", "predictor."))]
    return {
        "kind": "model",
        "fields": {
            field.name: {"units": field.units, "learns": kind, "spread_factor": factor}
            for field, kind, factor in columns
        },
        **_describe_grid(schema.outputs),
        **_describe_schema(schema),
        **stored.options.model_dump(mode="json"),
        "parameters": sum(weight.numel() for weight in weights),
        "training": stored.training,
    }
