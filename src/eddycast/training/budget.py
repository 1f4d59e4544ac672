"""When a run ends, and the learning rate on the way there.

The rate warms up, stays level for the first half of the run and falls to zero over the second.
Nothing in the first half depends on the run's length. So a run on the clock can fix its length at
half time, and is then the very run that this number of steps would have given.
"""

from dataclasses import dataclass
from typing import Self

from eddycast.training.options import DEFAULT_MINUTES, TrainOptions

WARMUP_STEPS = 20
# If the machine slows down after half time, the run is cut off this far past its budget.
OVERRUN = 1.1
OVERRUN_SECONDS = 5.0


@dataclass
class Budget:
    steps: int | None
    planned_steps: int | None
    seconds: float | None

    @classmethod
    def of(cls, options: TrainOptions) -> Self:
        if options.steps:
            return cls(options.steps, options.planned_steps or options.steps, None)
        return cls(None, None, 60 * (options.minutes or DEFAULT_MINUTES))

    def observe(self, step: int, elapsed: float) -> None:
        """Take note that `step` steps took `elapsed` seconds."""
        if self.seconds is None:
            return
        if self.steps is None and elapsed >= self.seconds / 2:
            self.steps = self.planned_steps = 2 * step
        elif elapsed >= OVERRUN * self.seconds + OVERRUN_SECONDS:
            self.steps = step

    def is_spent(self, step: int) -> bool:
        return self.steps is not None and step >= self.steps

    def rate_factor(self, step: int) -> float:
        """The share of the peak learning rate for the step that follows `step` finished ones."""
        warmup = min(1.0, (step + 1) / WARMUP_STEPS)
        if self.planned_steps is None:
            return warmup
        return min(
            warmup, (self.planned_steps - step) / (self.planned_steps - self.planned_steps // 2)
        )

    def fraction(self, step: int, elapsed: float) -> float:
        if self.steps is not None:
            return step / self.steps
        assert self.seconds is not None
        return elapsed / self.seconds
