"""Calibration, which makes a trained model's spread cover its error on held-out data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.model.model import Model
from eddycast.training.budget import CALIBRATION_SHARE
from eddycast.training.perturbation import FIRST_GUESS, LARGEST_SIZE, PRIOR_SIZE, TRIALS, fit_size
from eddycast.training.rollouts import LONGEST, LeadScores, Rollouts
from eddycast.training.spread import FACTORS, MEMBERS, Trial
from eddycast.training.summary import summary

# However short the run was, calibration may take this many network calls, of so many cells in all.
LEAST_CALLS, LEAST_CELLS = 512, 2**21
# Fitting the first step goes through its windows about this many times.
PASSES, MOST_MEMBERS = 7, 16
# Under this spread over the error, the spectrum no longer holds the factors back.
NARROW = 0.85
# Noise falls behind if its spread-skill over all leads is under this share of that at the first.
FALLS_BEHIND = 0.75
# This size changes nothing, but has members draw the same noise as any other.
NO_SIZE = 1e-12
# Where rollouts follow, the first step gets this share of the calls.
FIRST_STEP_SHARE = 0.2
# With fewer held-out windows than this, their errors may be far from the usual ones.
FEW_WINDOWS, RECORD_WINDOWS = 16, 64


@dataclass
class Calibration:
    """It fits the `model`'s perturbation and its spread factors, in place."""

    model: Model
    training: TrainingWindows
    validation: TrainingWindows
    seed: int
    world: World
    on_progress: Callable[[float], None]
    _calls: float = 1.0
    _done: float = 0.0

    def run(self, samples: int) -> dict[str, Any]:
        """Calibrate after a run that took so many `samples`, and return the held-out scores."""
        model, held = self.model, self.validation
        model.perturbation = PRIOR_SIZE
        if not len(held):
            return {"calibration": "prior"}
        self._calls = self._affordable(samples)
        aim, has_rollouts = self._aim(), held.reach.max() > 1
        # A few windows cannot tell how errors grow, so their rollouts are only scored.
        refits = has_rollouts and aim == 1
        rollouts = self._plan(self._calls * (FIRST_STEP_SHARE if refits else 1) / PASSES, 1)
        if rollouts.calls * PASSES > 2 * self._calls and not self._is_small():
            return {"calibration": "prior"}
        self._perturb(rollouts, FIRST_GUESS, aim)
        scores = self._widen(rollouts, aim)
        if refits:
            rollouts = self._plan((self._calls - self._done) / (TRIALS + 1), LONGEST)
            scores = self._follow(rollouts)
        elif has_rollouts:
            rollouts = self._plan(max(self._calls - self._done, rollouts.calls), LONGEST)
            scores = self._scores(rollouts)
        return summary(scores, rollouts.baselines(self.training), model.layout.names)

    def _perturb(
        self, rollouts: Rollouts, guess: float, aim: float, plain: LeadScores | None = None
    ) -> LeadScores:
        def scores_at(size: float) -> LeadScores:
            self.model.perturbation = size or NO_SIZE
            return self._scores(rollouts) if size or plain is None else plain

        self.model.perturbation, scores = fit_size(scores_at, guess, LARGEST_SIZE, aim)
        return scores

    def _follow(self, rollouts: Rollouts) -> LeadScores:
        """Fit the perturbation to whole rollouts, and let it stand in for noise that falls behind.

        Noise that covers a systematic error one step ahead grows more slowly than that error.
        """
        model, guess = self.model, self.model.perturbation or FIRST_GUESS
        factors, model.perturbation = model.spread.clone(), NO_SIZE
        plain = self._scores(rollouts)
        kept_up = plain.spread_skill / plain.first_step.spread_skill
        if kept_up < min(FALLS_BEHIND, plain.first_step.spread_skill):
            model.spread.mul_(kept_up / plain.first_step.spread_skill)
            scores = self._perturb(rollouts, guess, 1.0)
            if scores.score < plain.score and scores.first_step.spread_skill > NARROW:
                return scores
            model.spread.copy_(factors)
        return self._perturb(rollouts, guess, 1.0, plain)

    def _widen(self, rollouts: Rollouts, aim: float) -> LeadScores:
        """Fit each output's factor on the noise. If that leaves them narrow, raise them all."""
        model, count = self.model, min(rollouts.calls // MEMBERS, len(self.validation))
        factors = Trial.run(model, self.validation, count, self.seed, self.world).factors()
        factors = factors.clamp(min=1 if aim > 1 else 0).view_as(model.spread)
        self._count(count * MEMBERS)

        def scores_at(size: float) -> LeadScores:
            model.spread.copy_(factors * math.hypot(1, size))
            return self._scores(rollouts)

        size, scores = fit_size(scores_at, 1.0, FACTORS[-1], aim, NARROW if aim == 1 else 1)
        model.spread.copy_(factors * math.hypot(1, size))
        return scores

    def _affordable(self, samples: int) -> float:
        """Return how many steps of single members take calibration's share of the run's time."""
        method, cells = self.model.options.method, math.prod(self.model.layout.shape)
        # A backward pass costs as much as two forward ones.
        trained = samples * 3 * (2 if method.draws_members else 1)
        least = min(LEAST_CALLS, LEAST_CELLS / cells)
        return max(CALIBRATION_SHARE * trained, least) / method.sampler_steps

    def _is_small(self) -> bool:
        """Tell whether the fewest calls that calibration needs are quick anyway."""
        calls = MEMBERS * PASSES * self.model.options.method.sampler_steps
        return calls * math.prod(self.model.layout.shape) <= LEAST_CELLS

    def _plan(self, calls: float, longest: int) -> Rollouts:
        spare = calls / len(self.validation) if longest == 1 else 0
        members = int(np.clip(spare, MEMBERS, MOST_MEMBERS))
        return Rollouts.within(calls, self.validation, members, self.seed, longest)

    def _scores(self, rollouts: Rollouts) -> LeadScores:
        scores = rollouts.scores(self.model, self.world)
        self._count(rollouts.calls)
        return scores

    def _count(self, calls: int) -> None:
        self._done += calls
        self.on_progress(min(0.99, self._done / self._calls))

    def _aim(self) -> float:
        """Return the spread over the held-out error that will cover the errors still to come."""
        count = len(self.validation)
        if count >= FEW_WINDOWS:
            return 1.0
        # The changes in the rest of the record tell whether the held-out part was a calm one.
        usual, held = (
            Rollouts.within(RECORD_WINDOWS, x, 1, self.seed, 1).baselines(self.training)
            for x in (self.training, self.validation)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = usual["persistence"].error / held["persistence"].error
        ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
        calm = float(np.clip(np.median(ratios), 1, 4)) if len(ratios) else 1.0
        # A model's error follows that only in part. Neighbouring windows count as half a sample.
        return math.sqrt(math.sqrt(calm) * (1 + 2 / count))
