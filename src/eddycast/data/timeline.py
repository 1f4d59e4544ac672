"""Time labels as numbers with CF units, comparable between files of one calendar."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import cftime
import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.options import Options

# Wide enough that calendar months count as one regular step.
STEP_TOLERANCE = 0.15
EPOCH = "1970-01-01"
CALENDAR_ALIASES = {
    "gregorian": "standard",
    "proleptic_gregorian": "standard",
    "365_day": "noleap",
    "366_day": "all_leap",
}


class Lead(Options):
    """How far ahead a model predicts."""

    steps: int
    """In stored time steps of the training data."""
    time: float | None = None
    """In `units`; None if the training data had no time coordinate."""
    units: str = ""
    jitter: float = 0.0
    """By what share of one step it varied in the training data, as calendar months do."""

    def matches(self, other: Self) -> bool:
        if self.time is None or other.time is None:
            return self.time is other.time
        share = max(self.jitter, other.jitter) / self.steps + 1e-4
        return self.units == other.units and math.isclose(self.time, other.time, rel_tol=share)


@dataclass(frozen=True)
class Timeline:
    values: np.ndarray
    attrs: dict[str, str] = field(default_factory=dict)
    labelled: bool = True
    """False if the file had no time coordinate, and `values` only count its frames."""

    @classmethod
    def of(cls, coordinate: xr.DataArray) -> Self:
        encoded = xr.conventions.encode_cf_variable(coordinate.variable.to_base_variable())
        if encoded.dtype.kind not in "iuf":
            raise InputError(f"{coordinate.name} holds text; store numbers or dates")
        # Decoded numbers are taken as they are: encoding would pack them again.
        values = coordinate.values if coordinate.dtype.kind in "iuf" else encoded.values
        kept = ("units", "calendar", "standard_name", "long_name")
        attrs = {key: str(value) for key, value in encoded.attrs.items() if key in kept}
        if "original_units" in encoded.attrs:
            attrs["units"] = str(encoded.attrs["original_units"])
        return cls(values.astype(np.float64), attrs)

    @property
    def calendar(self) -> str:
        return self.attrs.get("calendar", "standard").lower()

    @cached_property
    def _clock(self) -> tuple[float, float, str]:
        """`(origin, unit, name)`: in seconds if cftime knows the units, else as they stand."""
        units = self.attrs.get("units", "")
        dated = units if " since " in units else f"{units} since {EPOCH}"
        try:
            dates = cftime.num2date([0, 1], dated, self.calendar)
        except ValueError:
            return 0.0, 1.0, units
        zero = cftime.date2num(dates[0], f"seconds since {EPOCH}", self.calendar)
        return float(zero), (dates[1] - dates[0]).total_seconds(), "seconds"

    @property
    def units(self) -> str:
        """The units of `absolute`."""
        return self._clock[2]

    @property
    def absolute(self) -> np.ndarray:
        origin, unit, _ = self._clock
        return origin + unit * self.values

    @property
    def has_dates(self) -> bool:
        return self.units == "seconds" and " since " in self.attrs["units"]

    @cached_property
    def step(self) -> float:
        """The usual distance between frames, in the units of `values`."""
        gaps = np.diff(self.values).ravel()
        return float(np.quantile(gaps, 0.5, method="lower")) if gaps.size else 1.0

    @property
    def regular(self) -> np.ndarray:
        """For each frame but the last, whether the next one follows after the usual step."""
        return np.abs(np.diff(self.values) - self.step) <= STEP_TOLERANCE * self.step

    def lead(self, steps: int) -> Lead:
        if not self.labelled:
            return Lead(steps=steps)
        gaps = np.diff(self.absolute)[self.regular]
        jitter = min(steps * float(np.ptp(gaps)) / gaps.mean(), STEP_TOLERANCE)
        return Lead(steps=steps, time=steps * float(gaps.mean()), units=self.units, jitter=jitter)

    def at(self, values: np.ndarray) -> Self:
        return replace(self, values=values, labelled=True)

    def after(self, frames: np.ndarray, lead: Lead) -> tuple[np.ndarray, float]:
        """The labels that lie `lead` after `frames`: this timeline's own, where it has them.

        Also how far off a label may be, in the units of `absolute`.
        """
        unit = self._clock[1]
        if lead.time is None or not self.labelled:
            span = lead.steps * self.step
        elif lead.units and self.units and lead.units != self.units:
            raise InputError(f"its time is in {self.units!r}, but the model's in {lead.units!r}")
        elif lead.units and not self.units and len(self.values) > 1:
            span = lead.steps * self.step
        else:
            span = lead.time / (unit if lead.units else 1.0)
        targets, slack = self.values[frames] + span, lead.jitter * span / lead.steps
        found = _nearest(self.values, targets, slack)
        return np.where(found >= 0, self.values[found], targets), slack * unit

    def locate(self, other: Self, slack: float) -> np.ndarray:
        """The frame within `slack` of each of `other`'s times, or -1 where there is none."""
        calendars = {CALENDAR_ALIASES.get(t.calendar, t.calendar) for t in (self, other)}
        if len(calendars) > 1:
            raise InputError(f"the calendars differ: {other.calendar} and {self.calendar}")
        if not (self.units and other.units):
            return _nearest(self.values, other.values, slack / other._clock[1])
        if self.units != other.units:
            raise InputError(f"the time units differ: {other.units!r} and {self.units!r}")
        return _nearest(self.absolute, other.absolute, slack)

    def label(self, value: float) -> str:
        units = self.attrs.get("units", "")
        if self.has_dates:
            return str(cftime.num2date(value, units, self.calendar))
        return f"{value:g} {units}".strip()

    def variable(self, dims: tuple[str, ...]) -> xr.Variable:
        """The labels as xarray shows them after opening a file."""
        raw = xr.Variable(dims, self.values, self.attrs)
        if self.has_dates:
            dates = xr.coders.CFDatetimeCoder().decode(raw).load()
            dates.encoding["dtype"] = raw.dtype  # integers cannot hold an average month
            return dates
        if " since " in self.units:  # xarray refuses to open such a file, as in "years since"
            raw.attrs["original_units"] = raw.attrs.pop("units")
        return raw


def _nearest(times: np.ndarray, wanted: np.ndarray, slack: float) -> np.ndarray:
    """The index within `slack` or float32 rounding of each wanted time, or -1."""
    rounding = np.finfo(np.float32).eps * np.abs(wanted)
    if len(times) > 1:
        rounding = np.minimum(rounding, STEP_TOLERANCE * np.diff(times).min())
    index = np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
    return np.where(np.abs(times[index] - wanted) <= slack + rounding, index, -1)
