"""Where a moment lies in its day and in its year, in any CF calendar."""

from typing import Literal

import numpy as np

from eddycast.core.options import Options

DAY = 86400.0
YEAR_DAYS = {"360_day": 360, "noleap": 365, "365_day": 365, "all_leap": 366, "366_day": 366}
Cycle = Literal["day", "year"]
CYCLES: tuple[Cycle, ...] = "day", "year"


def periods_in(calendar: str) -> dict[Cycle, float]:
    """Return the lengths of the day and the year, in seconds."""
    days = YEAR_DAYS.get(calendar, 365.25 if calendar == "julian" else 365.2425)
    return {"day": DAY, "year": DAY * days}


def spanned_cycles(
    span: float, step: float, calendar: str, share: float = 1.0
) -> tuple[Cycle, ...]:
    """Return the cycles that a record's step resolves, and of which it spans this `share`."""
    periods = periods_in(calendar)
    return tuple(
        x for x in CYCLES if step < 0.75 * periods[x] and span + 2 * step >= share * periods[x]
    )


class Clock(Options):
    """A model with a clock is told the date."""

    cycles: tuple[Cycle, ...]
    """The training data spans and resolves these."""
    origin: float
    """That data begins so many years after 1970."""

    def dates(self, seconds: np.ndarray, calendar: str) -> np.ndarray:
        """Turn seconds since 1970 into `(..., 3)`, in float32.

        The three are the share of the day and of the year that has passed, and the years since the
        `origin`.
        """
        days, years = (seconds / period for period in periods_in(calendar).values())
        return np.stack([days % 1, years % 1, years - self.origin], -1).astype(np.float32)
