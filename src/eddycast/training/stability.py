"""The held-out rollouts by which a run chooses its weights, its carry and its pushforward."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from eddycast.core.moments import Moments
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.model.model import Model
from eddycast.training.options import TrainOptions
from eddycast.training.rollouts import Rollouts, free_run

# Stability is judged after so many steps, by when the rollouts of a stable model have settled.
TRIAL_STEPS = 100
# A validation takes at most this many network calls, of so many cells in all.
MOST_CALLS, MOST_CELLS = 256, 2**20
MEMBERS, RECORD_CALLS, RECORD_STEPS = 2, 2048, 4
# A rollout drifts if its CRPS ends at this multiple of the climatology's. So does one that goes on
# to leave the training range by this share of its width.
DRIFT, ESCAPE = 2.0, 0.5
# So does one that dies down: a field's deviation over the grid falls this share under the least
# that is held out, and this many times the range of those deviations further.
COLLAPSE, COLLAPSE_RANGES = 0.25, 2.0
HELD_STATES = 64
# A model that stays in range may have this multiple of the CRPS of one that does not.
BOUNDED_WORTH = 1.5
# Under this share of the CRPS of past increments, a step's error is the model's and not chance.
DETERMINISTIC = 1 / 3
# One step of its own teaches a model to return to the attractor, which the data never leaves.
# More pay only against drift, since they also damp the true growth of errors in chaos.
PUSHFORWARD, AGAINST_DRIFT = 1, 3


def validation_rollouts(
    windows: TrainingWindows, options: TrainOptions, has_modes: bool = False
) -> Rollouts | None:
    """Return None if the windows, or the time that they may take, allow only single steps."""
    if not len(windows):
        return None
    if has_modes:  # chance decides each step, so many short rollouts say more than a few long ones
        calls = min(RECORD_CALLS, 2 * MOST_CELLS / math.prod(windows.layout.shape))
        return Rollouts.within(calls, windows, 2 * MEMBERS, options.seed, RECORD_STEPS)
    calls = min(MOST_CALLS, MOST_CELLS / math.prod(windows.layout.shape))
    rollouts = Rollouts.within(calls / options.method.sampler_steps, windows, MEMBERS, options.seed)
    return rollouts if rollouts.longest > 1 else None


@dataclass(frozen=True)
class Stability:
    score: float
    escapes: bool
    drifts: bool
    pushforward: int

    @classmethod
    def of(cls, model: Model, rollouts: Rollouts, training: TrainingWindows, world: World) -> Self:
        scores, baselines = rollouts.scores(model, world), rollouts.baselines(training)
        escapes = world.broadcast(lambda: _escapes(model, rollouts))
        first, last = scores.crps[0], scores.crps[-1]
        drifts = escapes or not (last <= DRIFT * baselines["climatology"].crps[-1]).all()
        # Where chance decides a step, the true next state does not follow from the model's own.
        is_determined = not (first > DETERMINISTIC * baselines["increments"].crps[0]).any()
        pays = is_determined and model.options.method.sampler_steps == 1
        steps = AGAINST_DRIFT if drifts else PUSHFORWARD
        return cls(scores.score, escapes, drifts, steps if pays else 0)

    def beats(self, other: Self) -> bool:
        return self.score * BOUNDED_WORTH**self.escapes < other.score * BOUNDED_WORTH**other.escapes


def _escapes(model: Model, rollouts: Rollouts) -> bool:
    """Held-out runs may be too short to show a slow drift, so one member goes on beyond them."""
    low, high = rollouts.windows.extremes
    margin = ESCAPE * (high - low) + 1e-6 * np.maximum(-low, high)
    channels = model.schema.channels(model.schema.inputs.names)
    picks = rollouts.windows.spread_out(min(HELD_STATES, rollouts.calls))
    held = rollouts.windows.take(picks).target[:, channels]
    deviations = Moments.of(held.reshape(*held.shape[:2], -1), 2).std
    least = (1 - COLLAPSE) * deviations.min(0) - COLLAPSE_RANGES * np.ptp(deviations, axis=0)
    for state in free_run(model, rollouts.windows, rollouts.calls):
        values = state[channels].reshape(len(channels), -1).T
        has_collapsed = Moments.of(values, 0).std < least
        if (has_collapsed | (values < low - margin) | (values > high + margin)).any():
            return True
    return False
