"""When a run ends, and the learning rate on the way there.

The rate warms up, stays level for a first part of the run and falls to zero over the rest. Nothing
in that first part depends on the run's length. So a run on the clock can fix its length at the end
of it, and is then the very run that this number of steps would have given.
"""

import math
from dataclasses import dataclass
from typing import Self

from eddycast.training.keywords import Schedule
from eddycast.training.options import TrainOptions

WARMUP_STEPS = 20
# The level part is the first of this many. A twentieth of the way in, a cosine is still at 0.994.
PARTS = {"linear": 2, "cosine": 20}
# If the machine slows down once the length is fixed, the run is cut off this far past its budget.
OVERRUN = 1.1
OVERRUN_SECONDS = 5.0
# Calibration takes about this much time for each unit that training took.
CALIBRATION_SHARE = 0.12


def training_share(options: TrainOptions) -> float:
    """Return the share of a run's time that is left beside calibration."""
    calibrates = options.calibrate and options.validation and not options.unconditional
    return 1 / (1 + CALIBRATION_SHARE) if calibrates else 1.0


@dataclass
class Budget:
    steps: int | None
    planned_steps: int | None
    seconds: float | None
    schedule: Schedule = "linear"

    @classmethod
    def of(cls, options: TrainOptions) -> Self:
        if options.steps:
            planned = options.planned_steps or options.steps
            return cls(options.steps, planned, None, options.schedule)
        seconds = 60 * options.own_minutes() * training_share(options)
        return cls(None, None, seconds, options.schedule)

    def observe(self, step: int, elapsed: float) -> None:
        """Take note that `step` steps took `elapsed` seconds."""
        if self.seconds is None:
            return
        if self.steps is None and elapsed >= self.seconds / PARTS[self.schedule]:
            self.steps = self.planned_steps = PARTS[self.schedule] * step
        elif elapsed >= OVERRUN * self.seconds + OVERRUN_SECONDS:
            self.steps = step

    def end_at(self, step: int) -> None:
        """End a run on the clock early. With a number of steps, the user gets them all."""
        if self.seconds is not None:
            self.steps, self.planned_steps = step, self.planned_steps or PARTS[self.schedule] * step

    def is_level(self, step: int) -> bool:
        """Tell whether the first part of the run, which is the same at any length, lasts so far."""
        return self.planned_steps is None or PARTS[self.schedule] * step < self.planned_steps

    def lose(self, seconds: float) -> None:
        """Take time that went into no step from a budget on the clock."""
        if self.seconds is not None:
            self.seconds = max(self.seconds - seconds, 1e-3)

    def rate_factor(self, step: int) -> float:
        """Return the share of the peak learning rate for the step after `step` finished ones."""
        warmup = min(1.0, (step + 1) / WARMUP_STEPS)
        if self.planned_steps is None:
            return warmup
        falling = self.planned_steps - self.planned_steps // PARTS[self.schedule]
        left = min(1.0, (self.planned_steps - step) / falling)
        return min(warmup, left if self.schedule == "linear" else math.sin(math.pi / 2 * left) ** 2)

    def fraction(self, step: int, elapsed: float) -> float:
        if self.steps is not None:
            return step / self.steps
        assert self.seconds is not None
        return elapsed / self.seconds
