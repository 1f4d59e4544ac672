"""How data is read and paired."""

import re
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from eddycast.core.errors import InputError
from eddycast.core.options import Names, Options
from eddycast.core.read_options import ReadOptions


def _number_or_all(value: object) -> object:
    if isinstance(value, str) and value != "all":
        if not value.isdecimal():
            raise InputError(f"bad --lead {value!r}; write a number of steps, or all")
        return int(value)
    return value


class ConstraintOptions(Options):
    """Each of these constraints overrides what the file declares."""

    conserved: Names | None = None
    """The total of each of these fields is conserved. By default the file says which."""
    divergence_free: Names | None = None
    """These x, y and z components have no divergence. By default the file says which."""
    positive: Names | None = None
    """These fields are never negative. By default the file says which."""
    gas: Names | None = None
    """These fields are the density, momenta and total energy of a gas, whose density and pressure
    are positive. By default the file says which."""


class DataOptions(ConstraintOptions, ReadOptions):
    unconditional: bool = False
    """Treat every point, image or frame as a sample of its own, with no inputs."""
    fields: Names | None = None
    """Predict these variables, such as `ux,uy`. By default they are all those with a time axis
    and the most dimensions."""
    inputs: Names | None = None
    """Condition on these variables. By default they are those that are predicted."""
    static: Names | None = None
    """Condition on these fields with no time axis, such as terrain. By default all are used."""
    forcing: Names | None = None
    """These fields or numbers are known at the predicted time, such as sunshine or an inflow. They
    are given at each step of a rollout, and are not predicted."""
    clock: bool = True
    """Where times are dates, learn the daily and yearly cycles and any trend."""
    parameters: Names | None = None
    """Condition on these numbers, of which a run has one each. By default they are all that differ
    between runs."""
    lead: Annotated[
        Annotated[int, Field(ge=0)] | Literal["all"] | None, BeforeValidator(_number_or_all)
    ] = None
    """Predict this many stored time steps ahead, or with `all` any number. By default it is 1, or
    0 if the inputs and outputs are different data."""
    max_lead: int | None = Field(None, ge=1)
    """With --lead all, predict at most this many steps ahead."""
    history: int | None = Field(None, ge=1, le=64)
    """Condition on this many past frames, one lead time apart. By default held-out data chooses
    the number for a record, and otherwise it is 1."""
    frames: str = ":"
    """Use only these frames of each run, written as Python slices such as `:200`. By default
    all are used."""
    periodic: Names | None = None
    """These axes are periodic, such as `y,x`, or none if empty. By default the file says which."""
    symmetries: Names | None = None
    """Augment the data by these symmetries, such as `shift:x,mirror:y:uy`, or by none if empty.
    By default the file says which."""
    laws: bool = True
    """Enforce the physical constraints that are declared, and the bounds that the data shows."""
    memory: float | None = Field(None, ge=0)
    """Hold at most this many GiB of data in memory, by default a third of the job's. Larger data
    is read from a scratch file."""
    scratch: str | None = None
    """The scratch file lies in this folder. By default it lies beside the output."""

    @model_validator(mode="after")
    def _leads_fit(self) -> Self:
        if self.max_lead and self.lead != "all":
            raise InputError("--max-lead needs --lead all")
        given = self.inputs or self.static or self.parameters or self.forcing
        if self.unconditional and (given or self.lead or (self.history or 1) > 1):
            raise InputError("with --unconditional a model has no inputs; drop the other options")
        return self


def pick_frames(text: str, count: int, option: str) -> np.ndarray:
    """Return the frame indices meant by Python indices and slices, such as `0,5` or `-40:`."""
    frames = np.arange(count)
    picked = []
    for part in text.replace(" ", "").split(","):
        if not re.fullmatch(r"-?\d{1,18}|(-?\d{1,18})?:(-?\d{1,18})?(:[1-9]\d{0,17})?", part):
            raise InputError(f"bad {option} {text!r}; write frame numbers such as 0,5 or 10:20")
        bounds = [int(number) if number else None for number in part.split(":")]
        span = slice(*bounds) if ":" in part else slice(int(part), int(part) + 1 or None)
        if not frames[span].size:
            raise InputError(f"{option} {part} selects none of the {count} frames")
        picked.append(frames[span])
    return np.concatenate(picked)
