"""How a data file is read and paired."""

import re

import numpy as np
from pydantic import Field

from eddycast.core.errors import InputError
from eddycast.core.options import Names, Options


class DataOptions(Options):
    fields: Names | None = None
    lead: int = Field(1, ge=1)
    frames: str = ":"
    periodic: Names | None = None
    """Overrides the file. Empty for no periodic axis."""
    symmetries: Names | None = None
    """Overrides the file. Empty for no augmentation."""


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
