"""Calibration, which makes a trained model's spread cover its error on held-out data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.model.dispersion import Dispersion
from eddycast.model.model import Model
from eddycast.training.budget import CALIBRATION_SHARE
from eddycast.training.growth import GrowthFit, allowance
from eddycast.training.perturbation import (
    CLOSE,
    FIRST_GUESS,
    FLAT,
    LARGEST_SIZE,
    LEAST_GAIN,
    PRIOR_SIZE,
    TRIALS,
    fit_size,
)
from eddycast.training.record_spread import fit_spread
from eddycast.training.rollouts import LONGEST, LeadScores, Rollouts
from eddycast.training.spread import FACTORS, MEMBERS, Trial
from eddycast.training.summary import summary

# However short the run was, calibration may take this many network calls, of so many cells in all.
LEAST_CALLS, LEAST_CELLS = 512, 2**21
# Fitting the first step goes through its windows about this many times.
PASSES, MOST_MEMBERS = 7, 16
# Under this spread over the error, the spectrum no longer holds the factors back.
NARROW = 0.85
# Members that a critic has shaped lose their looks when they are forced wider, so only this calls
# for it.
FAR_TOO_NARROW = 0.65
# Over this spread over the error, the noise of the first step may be scaled down.
WIDE = 1.2
# A few rollouts give the CRPS only to this factor, and less is no reason to stay narrow.
ROUGH = 1.08
# Noise falls behind if its spread-skill over all leads is under this share of that at the first.
FALLS_BEHIND = 0.75
# This size changes nothing, but has members draw the same noise as any other.
NO_SIZE = 1e-12
# Where rollouts follow, the first step gets this share of the calls.
FIRST_STEP_SHARE = 0.2
# A member keeps its whole perturbation for at least so many steps.
FORECAST_STEPS = 100
# With fewer held-out windows than this, their errors may be far from the usual ones.
FEW_WINDOWS, RECORD_WINDOWS = 16, 64
# A record's rollouts have so many steps. However soon its run ended, they may take so many calls.
RECORD_STEPS, RECORD_CALLS, RECORD_CELLS = 16, 2**14, 2**24


@dataclass
class Calibration:
    """It fits the `model`'s perturbation and its spread factors, in place."""

    model: Model
    training: TrainingWindows
    validation: TrainingWindows
    seed: int
    world: World
    on_progress: Callable[[float], None]
    has_critic: bool = False
    _calls: float = 1.0
    _done: float = 0.0

    def run(self, samples: int) -> dict[str, Any]:
        """Calibrate after a run that took so many `samples`, and return the held-out scores."""
        model, held = self.model, self.validation
        model.dispersion = Dispersion(PRIOR_SIZE, fades_after=FORECAST_STEPS)
        if not len(held):
            return {"calibration": "prior"}
        self._calls = self._affordable(samples)
        if model.scaling.modes is not None:
            return self._on_record()
        aim, has_rollouts = self._aim(), held.reach.max() > 1
        # A few windows cannot tell how errors grow, so their rollouts are only scored.
        refits = has_rollouts and aim == 1
        rollouts = self._plan(self._calls * (FIRST_STEP_SHARE if refits else 1) / PASSES, 1)
        if rollouts.calls * PASSES > 2 * self._calls and not self._is_small():
            return {"calibration": "prior"}
        self._perturb(rollouts, aim)
        steps = rollouts
        scores = single = self._widen(steps, aim)
        if refits:
            rollouts = self._plan((self._calls - self._done) / (TRIALS + 1), LONGEST)
            scores = self._follow(rollouts, single)
            single = self._scores(steps)
        elif has_rollouts:
            rollouts = self._plan(max(self._calls - self._done, rollouts.calls), LONGEST)
            scores = self._scores(rollouts)
        return summary(single, scores, rollouts.baselines(self.training), model.layout.names)

    def _on_record(self) -> dict[str, Any]:
        model, windows = self.model, (self.training, self.validation)
        cells = math.prod(model.layout.shape)
        self._calls = max(self._calls, min(RECORD_CALLS, RECORD_CELLS / cells))
        learned, held = (
            Rollouts.within(self._calls / 6, x, MEMBERS, self.seed, RECORD_STEPS) for x in windows
        )
        fit_spread(model, learned, held, self._scores)
        single, scores = self._scores(self._plan(self._calls / 12, 1)), self._scores(held)
        return summary(single, scores, held.baselines(self.training), model.layout.names)

    def _perturb(self, rollouts: Rollouts, aim: float) -> None:
        model, narrow = self.model, FAR_TOO_NARROW if self.has_critic else 1

        def scores_at(size: float) -> LeadScores:
            model.dispersion = model.dispersion._replace(size=size or NO_SIZE)
            return self._scores(rollouts)

        size, _ = fit_size(scores_at, FIRST_GUESS, LARGEST_SIZE, aim, narrow)
        model.dispersion = model.dispersion._replace(size=size)

    def _follow(self, rollouts: Rollouts, single: LeadScores) -> LeadScores:
        """Fit the perturbation to whole rollouts, and keep it only where their CRPS agrees.

        The `single` steps had more starts than these, so they give the first lead's error.
        """
        model, factors = self.model, self.model.spread.clone()
        guess = Dispersion(model.dispersion.size or FIRST_GUESS)

        def apply(setting: Dispersion) -> None:
            if not model.options.method.draws_members:
                model.spread.copy_(factors * setting.temperature)
                setting = setting._replace(temperature=1.0)
            model.dispersion = setting._replace(
                until=rollouts.longest if setting.power else 1,
                fades_after=max(FORECAST_STEPS, rollouts.longest),
            )

        apply(Dispersion(NO_SIZE))
        plain = self._scores(rollouts)
        tried, first = {Dispersion(0.0): plain}, plain.first_step.spread_skill
        reshapes = plain.spread_skill < FALLS_BEHIND * first or first > WIDE
        error = np.concatenate([single.error, plain.error[1:]])
        fit = GrowthFit(replace(plain, error=error), len(self.validation), reshapes)
        for _ in range(TRIALS if reshapes or plain.spread_skill * CLOSE < 1 else 0):
            if guess in tried or not math.isfinite(plain.score):
                break
            apply(guess)
            tried[guess] = self._scores(rollouts)
            guess = fit.refitted(guess, tried[guess])
        least = min(x.score for x in tried.values())
        is_narrow = plain.spread_skill < NARROW
        good = [x for x in tried if tried[x].score <= (ROUGH if is_narrow else FLAT) * least]
        gains = is_narrow or least < LEAST_GAIN * plain.score
        chosen = min(good, key=lambda x: fit.miss(tried[x])) if gains else Dispersion(0.0)
        apply(chosen)
        return tried[chosen]

    def _widen(self, rollouts: Rollouts, aim: float) -> LeadScores:
        """Fit each output's factor on the noise. If that leaves them narrow, raise them all."""
        model, count = self.model, min(rollouts.calls // MEMBERS, len(self.validation))
        factors = Trial.run(model, self.validation, count, self.seed, self.world).factors()
        factors = factors.clamp(min=1 if aim > 1 else 0).view_as(model.spread)
        self._count(count * MEMBERS)

        def scores_at(size: float) -> LeadScores:
            model.spread.copy_(factors * math.hypot(1, size))
            return self._scores(rollouts)

        narrow = FAR_TOO_NARROW if self.has_critic else NARROW if aim == 1 else 1
        # A held variance would undo every rise of the factors, and the search would not stop.
        integrals, model.integrals = model.integrals, None
        size, scores = fit_size(scores_at, 1.0, FACTORS[-1], aim, narrow)
        model.integrals = integrals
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
        return math.sqrt(math.sqrt(calm) * allowance(count))
