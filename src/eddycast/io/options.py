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
    """Each overrides what the file declares. See `Layout`."""

    conserved: Names | None = None
    divergence_free: Names | None = None
    positive: Names | None = None
    gas: Names | None = None


class DataOptions(ReadOptions, ConstraintOptions):
    unconditional: bool = False
    """Every frame is a sample, and nothing is given."""
    fields: Names | None = None
    inputs: Names | None = None
    """The fields that are given. By default those that are learned."""
    static: Names | None = None
    parameters: Names | None = None
    lead: Annotated[
        Annotated[int, Field(ge=0)] | Literal["all"] | None, BeforeValidator(_number_or_all)
    ] = None
    """In stored steps. By default 1, or 0 if the inputs and outputs are different data."""
    max_lead: int | None = Field(None, ge=1)
    history: int = Field(1, ge=1, le=64)
    frames: str = ":"
    periodic: Names | None = None
    """Overrides the file. Empty for no periodic axis."""
    symmetries: Names | None = None
    """Overrides the file. Empty for no augmentation."""
    laws: bool = True
    """Enforce the laws that the file declares."""
    memory: float | None = Field(None, ge=0)
    """The GiB of data to hold in memory. More than that is read from a copy in `scratch`."""
    scratch: str | None = None

    @model_validator(mode="after")
    def _leads_fit(self) -> Self:
        if self.max_lead and self.lead != "all":
            raise InputError("max_lead needs --lead all")
        given = self.inputs or self.static or self.parameters or self.history > 1
        if self.unconditional and (given or self.lead):
            raise InputError("an --unconditional model is given nothing; drop the other options")
        return self


def pick_frames(text: str, count: int, option: str) -> np.ndarray:
    """The frame indices meant by Python-style indices and slices, such as `0,5` or `-40:`."""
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
