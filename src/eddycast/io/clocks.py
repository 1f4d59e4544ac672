"""Find the times of a dataset wherever the file keeps them, and label its time axis with them."""

import re
from collections.abc import Hashable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import cftime
import numpy as np
import xarray as xr

from eddycast.io import axes
from eddycast.io.axes import LEAD_NAMES, RUN_NAMES, is_dated, is_time, named, standard_name
from eddycast.io.metadata import metadata_of

# The likeliest come first. A variable called timestep may hold the step's size, so it is not here.
CLOCK_NAMES = ("valid_time", "time", "sim_time", "t", "times", "xtime")
REFERENCE_NAMES = {"forecast_reference_time", "reference_time", "init", "init_time", "start_time"}
COUNTER_NAMES = LEAD_NAMES | {"timestep", "time_counter"}
CLOCK_ATTRIBUTES = ("time", "sim_time", "t", "times", "Time", "XTIME", "time_coverage_start")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T_ ].*)?|\d{8}T\d.*")
CDO_DAYS, CDO_MONTHS = "day as %Y%m%d.%f", "month as %Y%m.%f"


def with_clock(dataset: xr.Dataset) -> xr.Dataset:
    """Make the best clock the coordinate of the time axis, or else a scalar `time`."""
    clocks = clocks_in(dataset)
    axis = _time_axis(dataset, clocks)
    label = axis or "time"
    own = dataset.variables.get(label)
    if own is not None and _is_sound(label, own):
        return dataset if label in dataset.coords else dataset.set_coords(label)
    fitting = {k: x for k, x in clocks.items() if x.dims == ((axis,) if axis else ())}
    if not fitting and own is None and dataset.sizes.get(label, 1) == 1:
        fitting = {k: x for k, x in clocks.items() if not x.ndim} or _from_attributes(dataset)
        fitting = fitting or {k: x for k, x in dataset.coords.variables.items() if _is_step(k, x)}
    if own is not None and own.ndim <= 1 and str(label).lower() not in COUNTER_NAMES:
        fitting = {k: x for k, x in fitting.items() if k == label or is_dated(x)}
    if own is not None and _only_counts(own) and any(map(is_dated, fitting.values())):
        fitting.pop(label, None)
    if (name := best_of(fitting)) is not None:
        clock = fitting[name].to_base_variable().set_dims((axis,) if axis else ())
        clock.attrs.pop("bounds", None)
        spent = [name, label, *(k for k, x in fitting.items() if is_dated(x) and k != "start_time")]
        dataset = without(dataset, spent).assign_coords({label: clock})
    if axis and not is_time(dataset, axis):
        dataset = dataset.drop_vars("time", errors="ignore").rename({axis: "time"})
    return dataset


def with_dates(dataset: xr.Dataset) -> xr.Dataset:
    """Turn dates that are stored as ISO text or on CDO's absolute axis into CF numbers."""
    found = {
        name: dates
        for name, variable in dataset.variables.items()
        if variable.ndim <= 1
        and variable.dtype.kind in "OSU"
        and not named(variable.dims, RUN_NAMES)
        and (dates := _parsed(variable)) is not None
    }
    found |= {k: x for k, old in dataset.variables.items() if (x := _from_digits(old)) is not None}
    return dataset.assign_coords(found) if found else dataset


def clocks_in(dataset: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """Return the variables that may say when the frames are valid."""
    return {
        name: variable
        for name, variable in dataset.variables.items()
        if variable.ndim <= 2
        and (is_dated(variable) or (variable.dtype.kind in "iufm" and _is_named(name, variable)))
    }


def is_reference(name: Hashable, variable: xr.Variable) -> bool:
    """Say whether the variable holds the time at which a forecast started."""
    return bool({str(name).lower(), standard_name(variable)} & REFERENCE_NAMES)


def best_of(clocks: dict[Hashable, xr.Variable]) -> Hashable | None:
    """Dates come before plain numbers. Among several that no name tells apart, none is best."""

    def rank(name: Hashable) -> tuple[bool, bool, int, bool]:
        clock, place = clocks[name], (*CLOCK_NAMES, str(name).lower()).index(str(name).lower())
        return _is_stuck(clock), not is_dated(clock), place, standard_name(clock) != "time"

    named = [name for name, clock in clocks.items() if _is_named(name, clock)]
    return min(named or clocks, key=rank) if named or len(clocks) == 1 else None


def without(dataset: xr.Dataset, names: Iterable[Hashable]) -> xr.Dataset:
    """Drop these variables and their bounds."""
    found = [name for name in names if name in dataset.variables]
    bounds = [str(dataset.variables[name].attrs.get("bounds")) for name in found]
    return dataset.drop_vars([*found, *bounds], errors="ignore")


def _is_named(name: Hashable, variable: xr.Variable) -> bool:
    return str(name).lower() in CLOCK_NAMES or standard_name(variable) == "time"


def _is_step(name: Hashable, variable: xr.Variable) -> bool:
    return str(name).lower() in LEAD_NAMES and not variable.ndim and variable.dtype.kind in "iufm"


def _is_stuck(clock: xr.Variable) -> bool:
    """NEMO may leave zeros in `time_counter`, and keep the times in `time_centered`."""
    return clock.size > 1 and bool((clock.values == clock.values.flat[0]).all())


def _only_counts(labels: xr.Variable) -> bool:
    is_bare = labels.ndim == 1 and labels.dtype.kind in "iu" and "units" not in labels.attrs
    return is_bare and bool((np.diff(labels.values) == 1).all())


def _is_sound(name: Hashable, clock: xr.Variable) -> bool:
    is_unset = name == "time_counter" and clock.dtype.kind in "iuf" and not clock.values.any()
    return clock.ndim > 1 or (is_dated(clock) and not _is_stuck(clock) and not is_unset)


def _time_axis(dataset: xr.Dataset, clocks: dict[Hashable, xr.Variable]) -> Hashable | None:
    """Return the time axis, or else a solver's steps, or an axis along which a clock runs."""
    timed = [dim for dim in dataset.dims if is_time(dataset, dim)]
    timed += named(dataset.dims, LEAD_NAMES)
    if not timed and not metadata_of(dataset, "settled"):
        along = [x.dims[0] for name, x in clocks.items() if x.ndim == 1 and _is_named(name, x)]
        wide = {dim for x in dataset.data_vars.values() if x.ndim > 1 for dim in x.dims}
        wide -= set(named(wide, RUN_NAMES | axes.CHANNEL_NAMES))
        timed += [x for x in along if x in wide and axes.space_rank(dataset, str(x)) is None]
    return next(iter(timed), None)


def _from_attributes(dataset: xr.Dataset) -> dict[Hashable, xr.Variable]:
    for name in CLOCK_ATTRIBUTES:
        value = dataset.attrs.get(name)
        if isinstance(value, int | float | np.number):
            return {"time": xr.Variable((), value)}
        if isinstance(value, str) and (date := _parsed(xr.Variable((), value))) is not None:
            return {"time": date}
    return {}


def _parsed(variable: xr.Variable) -> xr.Variable | None:
    dates = []
    for value in variable.values.flat:
        text = value.decode("latin-1") if isinstance(value, bytes) else value
        if not isinstance(text, str) or not ISO_DATE.fullmatch(text.strip()):
            return None
        try:
            date = datetime.fromisoformat(text.strip())
        except ValueError:
            return None
        dates.append(date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date)
    return _counted(variable, dates, "proleptic_gregorian")


def _from_digits(variable: xr.Variable) -> xr.Variable | None:
    """CDO writes noon on 31 January 2020 as 20200131.5, and that month as 202001."""
    units = str(variable.attrs.get("units"))
    if units not in (CDO_DAYS, CDO_MONTHS) or variable.ndim > 1:
        return None
    calendar, dates = str(variable.attrs.get("calendar", "proleptic_gregorian")), []
    for value in variable.values.ravel().tolist():
        try:
            digits = int(value) if units == CDO_DAYS else 100 * int(value) + 1
            if digits < 10000:  # a file with no date
                return None
            date = cftime.datetime(*divmod(digits // 100, 100), digits % 100, calendar=calendar)
        except (ValueError, OverflowError):
            return None
        days = 1 if units == CDO_DAYS else date.daysinmonth
        dates.append(date + timedelta(seconds=round(value % 1 * days * 86400)))
    return _counted(variable, dates, calendar)


def _counted(variable: xr.Variable, dates: list[Any], calendar: str) -> xr.Variable | None:
    if not dates:
        return None
    unit = "seconds" if any(x.minute or x.second or x.microsecond for x in dates) else "hours"
    attrs = {"units": f"{unit} since {dates[0].isoformat().split('T')[0]}", "calendar": calendar}
    numbers = cftime.date2num(dates, attrs["units"], attrs["calendar"])
    values = np.reshape(numbers, variable.shape).astype(np.float64)
    kept = {"standard_name": name} if (name := standard_name(variable)) else {}
    return xr.Variable(variable.dims, values, attrs | kept)
