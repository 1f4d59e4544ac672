"""A budget of equal time, turned into steps.

A machine's speed drifts, and a budget on the clock gives a different model each time. So the cost
of a step is measured once, with the methods taking turns, and each then trains for a fixed count.
"""

import statistics
import time
from typing import Any

from eddycast.data.windows import TrainingWindows
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions

WARMUP_ROUNDS, ROUNDS = 2, 15
UNTIMED = {"seed", "pairs", "steps", "minutes", "accumulate", "devices", "timeout"}


def timed_settings(options: TrainOptions) -> dict[str, Any]:
    """Return the options that may decide what a step costs."""
    return options.model_dump(mode="json", exclude=UNTIMED)


def step_costs(pairs: TrainingWindows, options: TrainOptions, pace: TrainOptions) -> list[float]:
    """Time a step of `options`, and of its frozen predictor if it has one, in steps of `pace`."""
    length = {"steps": WARMUP_ROUNDS + ROUNDS, "planned_steps": None}
    runs = [Trainer(pairs, each.model_copy(update=length)) for each in (pace, options)]
    runs += filter(None, [runs[1].predictor])
    rounds = [[_step_seconds(run) for run in runs] for _ in range(WARMUP_ROUNDS + ROUNDS)]
    ratios = [[seconds / times[0] for seconds in times[1:]] for times in rounds[WARMUP_ROUNDS:]]
    return [statistics.median(column) for column in zip(*ratios, strict=True)]


def with_time_of(options: TrainOptions, steps: int, costs: list[float]) -> TrainOptions:
    """Return `options` with as many steps as fit in the time of `steps` of unit cost."""
    share = options.prior.share if options.method.frozen_predictor() else 0.0
    changes: dict[str, Any] = {"steps": max(1, round(steps * (1 - share) / costs[0]))}
    if share:
        prior_steps = max(1, round(steps * share / costs[1]))
        changes["prior"] = options.prior.model_copy(update={"steps": prior_steps})
    return options.model_copy(update=changes)


def _step_seconds(trainer: Trainer) -> float:
    began = time.perf_counter()
    float(trainer.step())  # reading the loss waits for the device
    return time.perf_counter() - began
