"""Lay forecast files, with reference and lead times, out like eddycast's own ensembles."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.io.axes import (
    CASE_NAMES,
    LEAD_NAMES,
    MEMBER_NAMES,
    is_dated,
    is_time,
    named,
    standard_name,
)
from eddycast.io.clocks import best_of, clocks_in, is_reference, without
from eddycast.io.timeline import Timeline


def with_members(dataset: xr.Dataset) -> xr.Dataset:
    """An axis whose labels are CF realizations is called `member`."""
    if named(dataset.dims, MEMBER_NAMES):
        return dataset
    for variable in dataset.variables.values():
        if variable.ndim == 1 and standard_name(variable) == "realization":
            dim = variable.dims[0]
            if str(dim).lower() not in CASE_NAMES and not is_time(dataset, dim):
                return dataset.drop_vars("member", errors="ignore").rename({dim: "member"})
    return dataset


def at_valid_times(dataset: xr.Dataset) -> xr.Dataset:
    """Frames are labelled by the times at which they are valid, and `start_time` says since when.

    With an axis of lead times, that is the time axis, and each reference time is a case.
    """
    if {"start_time", "lead_time"} <= dataset.variables.keys() - dataset.dims:
        dataset = dataset.drop_vars("lead_time")  # as `sample` writes it, it adds nothing
    timed = [dim for dim in dataset.dims if is_time(dataset, dim)]
    for dim in dataset.dims:
        labels = dataset.variables.get(dim)
        is_duration = len(timed) > 1 and labels is not None and labels.dtype.kind == "m"
        if _is_lead(dim, labels) or is_duration:
            return _by_lead(dataset, dim, [x for x in timed if x != dim])
    for name, variable in dataset.variables.items():
        is_label = name in dataset.coords or standard_name(variable) or variable.dtype.kind == "m"
        if _is_lead(name, variable) and is_label and set(variable.dims) <= set(timed[:1]):
            return _as_record(dataset, name, timed[0] if timed else None)
    return dataset


def _is_lead(name: Hashable, variable: xr.Variable | None) -> bool:
    is_period = variable is not None and standard_name(variable) == "forecast_period"
    return is_period or str(name).lower() in LEAD_NAMES


def _by_lead(dataset: xr.Dataset, axis: Hashable, timed: list[Hashable]) -> xr.Dataset:
    clocks = {name: x for name, x in clocks_in(dataset).items() if name != axis}
    along = {name: x for name, x in clocks.items() if axis in x.dims}
    apart = {name: x for name, x in clocks.items() if axis not in x.dims and x.ndim <= 1}
    if "valid_time" in timed or (timed and any(is_reference(*x) for x in along.items())):
        raise InputError(
            f"its {timed[0]} axis holds valid times for each {axis}; select one {axis}"
        )
    dated = {name: x for name, x in apart.items() if is_dated(x)}
    references = [*timed, *(name for name, x in dated.items() if is_reference(name, x))]
    origin = next(iter(references), best_of(dated))
    ends = best_of({name: x for name, x in along.items() if not is_reference(name, x)})
    lead = Timeline.of(dataset[axis])
    if origin is None and not (ends and is_dated(along[ends]) and lead.units == "seconds"):
        return dataset  # a solver's steps
    cases = [dim for dim in dataset[origin or ends].dims if dim != axis]
    if ends is not None:
        valid = Timeline.of(dataset[ends].transpose(*cases, axis, missing_dims="ignore"))
        if valid.values.ndim != len(cases) + 1:
            raise InputError(f"its {ends} does not follow its {origin}; drop one of them")
        if origin in dataset.variables:
            starts = valid.converted(Timeline.of(dataset[origin]))
        else:
            starts = (valid.values - _durations(lead, valid, axis))[..., 0]
    else:
        valid = Timeline.of(dataset[origin])
        starts = valid.values
        valid = valid.at(starts[..., None] + _durations(lead, valid, axis))
    dataset = without(dataset, [axis, *timed, *clocks])
    names = {axis: "time"}
    if cases and str(cases[0]).lower() not in CASE_NAMES:
        if named(cases[:1], MEMBER_NAMES) or named(dataset.dims, CASE_NAMES):
            raise InputError(f"its forecasts differ in {origin} and in their run; select one run")
        names[cases[0]] = "case"
        cases = ["case"]
    for old, new in reversed(names.items()):
        dataset = dataset.rename_dims({old: new}) if old != new else dataset
    label = "valid_time" if cases else "time"
    return dataset.assign_coords(
        {label: valid.encoded((*cases, "time")), "start_time": valid.at(starts).encoded(cases)}
    )


def _as_record(dataset: xr.Dataset, name: Hashable, axis: Hashable | None) -> xr.Dataset:
    """Each frame has one lead time, and the frames stay one run."""
    dims = (axis,) if axis else ()
    clocks = {k: x for k, x in clocks_in(dataset).items() if is_dated(x) and x.dims in (dims, ())}
    own = {key: x for key, x in clocks.items() if x.dims == dims}
    lead = Timeline.of(dataset[name])
    if not own or lead.units != "seconds":
        return dataset
    references = [key for key, x in clocks.items() if is_reference(key, x)]
    ends = {key: x for key, x in own.items() if key not in references}
    if not references and "valid_time" not in ends:
        # Beside a lead time, WeatherBench and cfgrib mean the reference time by `time`.
        is_valid = name != "prediction_timedelta" and any(map(standard_name, ends.values()))
        references, ends = (references, ends) if is_valid else (list(ends), {})
    if (end := best_of(ends)) is not None:
        valid = Timeline.of(dataset[end])
    elif references:
        valid = Timeline.of(dataset[references[0]])
        valid = valid.at(valid.values + _durations(lead, valid, name))
    else:
        return dataset
    coords = {axis or "time": valid.encoded(dims)}
    # A climate model's record also counts from its first day, but it is no forecast.
    if lead.values.any() and (named(dataset.dims, MEMBER_NAMES) or not lead.values.ndim):
        starts = valid.values - _durations(lead, valid, name)
        is_fixed = lead.values.ndim and np.allclose(starts, starts[0], rtol=1e-12, atol=1e-6)
        start_time = valid.at(starts).encoded(dims)
        coords["start_time"] = start_time[0] if is_fixed else start_time
    return without(dataset, [name, *clocks]).assign_coords(coords)


def _durations(lead: Timeline, times: Timeline, name: Hashable) -> np.ndarray:
    """Return the lead times in the units of `times`."""
    if lead.units == times.units == "seconds":
        return lead.absolute / times.unit
    if lead.attrs.get("units", "") != times.attrs.get("units", "").partition(" since ")[0]:
        raise InputError(
            f"its {name} cannot be added to its times; give {name} units such as hours"
        )
    return lead.values
