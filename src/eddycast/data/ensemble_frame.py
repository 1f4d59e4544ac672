"""The coordinates and attributes of an ensemble, before it has any members."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from eddycast.core.options import listed
from eddycast.data.starts import Starts
from eddycast.io.output_names import ENSEMBLE_LABELS
from eddycast.io.runs import file_names, series_of
from eddycast.io.series import shared_coordinates
from eddycast.io.sketch import COORDINATE, as_coordinate, sketch
from eddycast.io.variables import stored_variables
from eddycast.io.writer import template_of


def ensemble_frame(starts: Starts, members: int, known: Mapping[str, xr.Variable]) -> xr.Dataset:
    """Return the coordinates and attributes of an ensemble with so many members.

    The `known` coordinates are those of the training data.
    """
    times, values = starts.times, starts.times.values
    coords = {"start_time": times.at(values[:, 0]).variable(("case",))} | _origins(starts)
    if (values == values[0]).all():
        coords["time"] = times.at(values[0, 1:]).variable(("time",))
    else:
        coords["valid_time"] = times.at(values[:, 1:]).variable(("case", "time"))
    if times.has_dates:
        coords["start_time"].attrs = {"standard_name": "forecast_reference_time"}
        coords["valid_time" if "valid_time" in coords else "time"].attrs["standard_name"] = "time"
        coords["lead_time"] = _lead_time(starts)
    for name, own in zip(starts.schema.parameters, starts.windows.parameters.T, strict=True):
        table = own[starts.picks(np.arange(len(starts))[:, None], np.arange(members))]
        variable = xr.Variable(("case", "member"), table)
        coords[name] = variable if np.ptp(table, axis=1).any() else variable[:, 0]
    # What the training data declares of itself is no promise about these members.
    frame = template_of(starts.schema.outputs).drop_attrs(deep=False)
    return frame.assign_coords(_places(starts, known) | coords).assign_attrs(
        {f"read_{key}": ",".join(map(str, listed(x))) for key, x in starts.schema.reading if x},
        time_tolerance=starts.tolerance,
        lead_steps=starts.schema.lead.steps,
    )


def _lead_time(starts: Starts) -> xr.Variable:
    hours = (starts.times.values[:, 1:] - starts.times.values[:, :1]) * starts.times.unit / 3600
    attrs = {"standard_name": "forecast_period", "units": "hours"}
    variable = xr.Variable(("case", "time"), hours, attrs)
    return variable[0] if np.allclose(hours, hours[0], rtol=1e-9, atol=0) else variable


def _places(starts: Starts, known: Mapping[str, xr.Variable]) -> dict[str, xr.Variable]:
    """The inputs' own coordinates come first, as far as they describe the outputs too."""
    schema, outputs, found = starts.schema, starts.schema.outputs, dict(known)
    sizes = {axis.name: axis.size for axis in (*outputs.axes, *outputs.own_axes)}
    if schema.same_grid and schema.inputs.dims == outputs.dims:
        is_forecast = bool(schema.lead.steps) and None not in schema.sources
        found = {
            k: x
            for k, x in found.items()
            if x.ndim or not is_forecast or "grid_mapping_name" in x.attrs
        }
        for name, x in shared_coordinates(series_of(starts.runs)).items():
            fits = x.sizes.items() <= sizes.items() and not set(x.dims) & set(outputs.levels)
            if fits and (x.ndim or is_forecast):
                found[name] = x
    taken = {*ENSEMBLE_LABELS, *stored_variables(outputs)}
    return {name: x for name, x in found.items() if name not in taken}


def _origins(starts: Starts) -> dict[str, xr.Variable]:
    """Where each case came from, so that it can be scored against the right run."""
    names = np.array(file_names(starts.runs))
    found = {
        "source_file": xr.Variable("case", names[starts.cases]),
        "source_case": xr.Variable("case", starts.cases),
    }
    # At lead 0 the inputs are other data than the reference.
    if starts.schema.lead.steps:
        pairs = zip(starts.cases, starts.frames, strict=True)
        sketches = [sketch(starts.runs[run].state(frame)) for run, frame in pairs]
        found[COORDINATE] = as_coordinate(sketches, starts.series.layout)
    return found
