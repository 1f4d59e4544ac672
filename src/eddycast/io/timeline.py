"""Hold time labels as numbers with CF units, comparable between files of one calendar."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import cftime
import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.schema import Lead

# Steps within this share of the usual one are regular. Calendar months need the wider one.
TOLERANCE, MONTH_TOLERANCE = 0.01, 0.15
SHORTEST_MONTH, MEAN_MONTH = 28 * 86400, 30.436875 * 86400
EPOCH = "1970-01-01"
# cftime reads these in the calendars that fix their length, but xarray cannot write them.
LONG_UNITS = ("month", "common_year")
CALENDAR_ALIASES = {
    "gregorian": "standard",
    "proleptic_gregorian": "standard",
    "365_day": "noleap",
    "366_day": "all_leap",
}


@dataclass(frozen=True)
class Timeline:
    values: np.ndarray
    attrs: dict[str, str] = field(default_factory=dict)
    labelled: bool = True
    """This is False if the file had no time coordinate, and `values` only count its frames."""

    @classmethod
    def of(cls, coordinate: xr.DataArray) -> Self:
        variable = coordinate.variable.to_base_variable()
        if str(variable.encoding.get("units")).startswith(LONG_UNITS):
            variable.encoding = {}
        encoded = xr.conventions.encode_cf_variable(variable)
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
        """This is `(origin, unit, name)`, in seconds if cftime knows the units."""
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
        """These are the units of `absolute`."""
        return self._clock[2]

    @property
    def unit(self) -> float:
        """This many `units` make one of the labels' own."""
        return self._clock[1]

    @property
    def absolute(self) -> np.ndarray:
        origin, unit, _ = self._clock
        return origin + unit * self.values

    @property
    def has_dates(self) -> bool:
        return self.units == "seconds" and " since " in self.attrs["units"]

    @cached_property
    def step(self) -> float:
        """This is the usual distance between frames, in the units of `values`."""
        gaps = np.diff(self.values).ravel()
        return float(np.quantile(gaps, 0.5, method="lower")) if gaps.size else 1.0

    @cached_property
    def regular(self) -> np.ndarray:
        """This says for each frame but the last whether the next follows at the usual step."""
        largest = np.abs(self.values).max()
        rounding = 2 * np.finfo(np.float32).eps * largest / self.step
        in_float32 = np.array_equal(self.values, self.values.astype(np.float32))
        in_months = self.units == "seconds" and self.step * self.unit >= SHORTEST_MONTH
        share = MONTH_TOLERANCE if in_months else TOLERANCE + in_float32 * rounding
        allowed = min(share, MONTH_TOLERANCE) * self.step
        # Even steps differ by one float32 spacing. A coarser one could hide a missing frame.
        if in_float32 and (spacing := np.spacing(np.float32(largest))) <= self.step / 3:
            allowed = max(allowed, float(spacing))
        return np.abs(np.diff(self.values) - self.step) <= allowed

    @property
    def is_even(self) -> bool:
        """A timeline is even if its odd steps are gaps, and not the rule."""
        odd = np.diff(self.values)[~self.regular]
        are_gaps = (odd >= 1.5 * self.step).all() or odd.size <= max(1, 0.05 * self.regular.size)
        return bool(are_gaps and 3 * odd.size <= self.regular.size)

    def lead(self, steps: int) -> Lead:
        if not self.labelled:
            return Lead(steps=steps)
        if not steps:
            return Lead(steps=0, time=0.0, units=self.units)
        gaps = np.diff(self.absolute)[self.regular]
        jitter = min(steps * float(np.ptp(gaps)) / gaps.mean(), MONTH_TOLERANCE)
        return Lead(steps=steps, time=steps * float(gaps.mean()), units=self.units, jitter=jitter)

    def at(self, values: np.ndarray) -> Self:
        return replace(self, values=values, labelled=True)

    def of_case(self, case: int) -> Self:
        return self if self.values.ndim == 1 else replace(self, values=self.values[case])

    def converted(self, other: Self) -> np.ndarray:
        """Return `other`'s labels in this timeline's units."""
        self._require_comparable(other)
        if self._clock == other._clock or not (self.units and other.units):
            return other.values
        return (other.absolute - self._clock[0]) / self.unit

    def per_model_unit(self, lead: Lead) -> float:
        """Return how many of this timeline's units make one of the `lead`'s."""
        if lead.units and self.units and lead.units != self.units:
            raise InputError(f"its time is in {self.units!r}, but the model's in {lead.units!r}")
        has_step = self.values.shape[-1] > 1 or lead.time is None or not self.labelled
        if has_step and (lead.time is None or (lead.units and not self.units) or not self.labelled):
            return self.step * lead.steps / (lead.time or lead.steps or 1)
        return 1 / self.unit if lead.units else 1.0

    def after(self, frames: np.ndarray, lead: Lead, count: int) -> tuple[np.ndarray, float]:
        """Return `(frame, count)`: the labels 1, 2, ... `lead`s later, or its own nearby.

        Also return how far off a label may be, in the units of `absolute`.
        """
        span = self.per_model_unit(lead) * (lead.steps if lead.time is None else lead.time)
        starts, multiples = self.values[frames], np.arange(1, count + 1)
        targets = starts[:, None] + span * multiples
        months = span * self.unit / MEAN_MONTH
        if self.has_dates and lead.jitter > 1e-3 and abs(months / max(1, round(months)) - 1) < 0.03:
            targets = np.array([self._months_after(x, round(months) * multiples) for x in starts])
        slack = lead.jitter * span / max(1, lead.steps)
        found = _nearest(self.values, targets, slack)
        return np.where(found >= 0, self.values[found], targets), slack * self.unit

    def _months_after(self, value: float, counts: np.ndarray) -> np.ndarray:
        """Return later dates on the same day of the month, mid-month, or as far from its end."""
        units = self.attrs["units"]
        date = cftime.num2date(value, units, self.calendar)

        def first_of(later: np.ndarray) -> np.ndarray:
            years, months = np.divmod(12 * date.year + date.month - 1 + later, 12)
            days = [
                cftime.datetime(year, month + 1, 1, calendar=self.calendar)
                for year, month in zip(years.tolist(), months.tolist(), strict=True)
            ]
            return np.asarray(cftime.date2num(days, units, self.calendar), np.float64)

        begin, end = first_of(np.arange(2))
        begins, ends = first_of(counts), first_of(counts + 1)
        days = {x.day for x in cftime.num2date(self.values[:12], units, self.calendar)}
        if math.isclose(value - begin, end - value) and days != {15}:
            return (begins + ends) / 2
        return begins + (value - begin) if date.day < 28 else ends - (end - value)

    def _require_comparable(self, other: Self) -> None:
        calendars = {CALENDAR_ALIASES.get(t.calendar, t.calendar) for t in (self, other)}
        if len(calendars) > 1:
            raise InputError(f"the calendars differ: {other.calendar} and {self.calendar}")
        if self.units and other.units and self.units != other.units:
            raise InputError(f"the time units differ: {other.units!r} and {self.units!r}")

    def locate(self, other: Self, slack: float) -> np.ndarray:
        """Return the frame within `slack` of each of `other`'s times, or -1 if there is none."""
        self._require_comparable(other)
        if not (self.units and other.units):
            return _nearest(self.values, other.values, slack / other.unit)
        return _nearest(self.absolute, other.absolute, slack)

    def label(self, value: float) -> str:
        units = self.attrs.get("units", "")
        if self.has_dates:
            return str(cftime.num2date(value, units, self.calendar))
        return f"{value:g} {units}".strip()

    def encoded(self, dims: Sequence[Hashable]) -> xr.Variable:
        """Return the labels as numbers, with no attributes but their units and calendar."""
        attrs = {key: self.attrs[key] for key in ("units", "calendar") if key in self.attrs}
        return xr.Variable(dims, self.values, attrs)

    def variable(self, dims: Sequence[Hashable]) -> xr.Variable:
        """Return the labels as xarray shows them after opening a file."""
        raw = xr.Variable(dims, self.values, self.attrs)
        if self.has_dates:
            unit, _, origin = self.attrs["units"].partition(" since ")
            if unit.lower().startswith(LONG_UNITS):
                days = self.attrs | {"units": f"days since {origin}"}
                raw = xr.Variable(dims, self.values * self.unit / 86400, days)
            dates = xr.coders.CFDatetimeCoder().decode(raw).load()
            dates.encoding["dtype"] = raw.dtype  # integers cannot hold an average month
            return dates
        if " since " in self.units:  # xarray refuses to open such a file, as in "years since"
            raw.attrs["original_units"] = raw.attrs.pop("units")
        return raw


def _nearest(times: np.ndarray, wanted: np.ndarray, slack: float) -> np.ndarray:
    """Return the index within `slack` or float32 rounding of each wanted time, or -1."""
    rounding = np.finfo(np.float32).eps * np.abs(wanted)
    if len(times) > 1:
        rounding = np.minimum(rounding, MONTH_TOLERANCE * np.diff(times).min())
    index = np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
    return np.where(np.abs(times[index] - wanted) <= slack + rounding, index, -1)
