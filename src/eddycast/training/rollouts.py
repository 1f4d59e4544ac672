"""Rollouts from held-out starts, scored by lead for the model and for simple forecasts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch

from eddycast.core.calendars import CYCLES
from eddycast.data.dataset import WindowDataset
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.metrics.fair_crps import fair_crps
from eddycast.model.model import Model
from eddycast.ops.noise import Stream, keyed_rng, normal
from eddycast.transforms.base import divided

LEAST_STARTS, MOST_STARTS, LONGEST = 4, 128, 256
BATCH_CELLS = 2**16
BASELINE_MEMBERS = 8
# Within this share of a day or a year, two moments are at the same hour or season.
SAME_PHASE = 0.02


@dataclass(frozen=True)
class LeadScores:
    """Each score is `(lead, output)`: a mean over the starts that reach that lead."""

    leads: np.ndarray
    """These count the model's steps."""
    starts: np.ndarray
    crps: np.ndarray
    variance: np.ndarray
    error: np.ndarray
    """This is the squared error that the mean of endless members would have."""

    @classmethod
    def of(cls, found: list[tuple[int, np.ndarray]]) -> Self:
        """Gather pairs of a lead and what `_measure` gave for some of its starts."""
        leads = sorted({lead for lead, _ in found})
        tables = [np.concatenate([x for at, x in found if at == lead]) for lead in leads]
        means = np.array([x.mean(axis=0) for x in tables]).swapaxes(0, 1)
        return cls(np.array(leads), np.array([len(x) for x in tables]), *means)

    @property
    def first_step(self) -> Self:
        return type(self)(*(values[:1] for values in vars(self).values()))

    @property
    def score(self) -> float:
        """It is the geometric mean of the CRPS, in which every lead and every unit counts alike."""
        return self._pooled(self.crps) if np.isfinite(self.crps).all() else math.inf

    @property
    def spread_skill(self) -> float:
        """It is the geometric mean of the spread over the error."""
        return self._pooled(self.spread_skills.clip(0.01, 100))

    @property
    def spread_skills(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.sqrt(self.variance / self.error.clip(min=0))

    def _pooled(self, values: np.ndarray) -> float:
        counted = (self.crps > 0) & (values > 0)  # a field that never changes is given exactly
        weights = np.broadcast_to(self.starts[:, None], counted.shape)[counted]
        return math.exp(weights @ np.log(values[counted]) / max(1, weights.sum()))


@dataclass(frozen=True)
class Rollouts:
    """The same starts and noise serve every model, so that small differences show."""

    windows: TrainingWindows
    batches: list[np.ndarray]
    """Each is `(start, step)`, and holds windows that follow one another."""
    members: int
    seed: int
    roots: np.ndarray | None = None
    """These outputs are scored by their square roots, which a few downpours do not decide."""

    @classmethod
    def within(
        cls, calls: float, windows: TrainingWindows, members: int, seed: int, longest: int = LONGEST
    ) -> Self:
        """Plan as many and as long rollouts as so many steps of single members allow."""
        steps = int(calls / members)
        lengths = windows.reach.clip(max=min(longest, max(1, steps // LEAST_STARTS)))
        # Starts share a batch if they go equally far.
        lengths = np.where(lengths == lengths.max(), lengths, 2 ** np.log2(lengths).astype(int))
        # Starts that are spread evenly would hardly ever reach the last lead of short runs.
        farthest = np.flatnonzero(lengths == lengths.max())
        kept = min(len(farthest), LEAST_STARTS) if lengths.max() > 1 else 1
        farthest = farthest[np.arange(kept) * len(farthest) // kept]
        for count in range(min(len(windows), MOST_STARTS), 0, -1):
            picks = np.union1d(farthest, (farthest[0] + windows.spread_out(count)) % len(windows))
            if lengths[picks].sum() <= steps:
                break
        size = max(1, BATCH_CELLS // (members * math.prod(windows.layout.shape)))
        batches = []
        for length in np.unique(lengths[picks]):
            own = windows.chains(picks[lengths[picks] == length], length)
            batches += np.split(own, range(size, len(own), size))
        return cls(windows, batches, members, seed)

    @property
    def longest(self) -> int:
        return max(chains.shape[1] for chains in self.batches)

    @property
    def calls(self) -> int:
        return self.members * sum(chains.size for chains in self.batches)

    @torch.no_grad()
    def scores(self, model: Model, world: World) -> LeadScores:
        def roll_out(chains: np.ndarray) -> list[tuple[int, np.ndarray]]:
            rng = keyed_rng(self.seed, Stream.CALIBRATION, int(chains[0, 0]), 0)
            starts = WindowDataset(self.windows.unrolled(chains, targets=False))
            batch = starts.batch(np.tile(np.arange(len(chains)), self.members)).to(model.device)
            rollout = model.rollout(batch, partial(normal, rng, device=model.device))
            return [
                (lead, self._measure(drawn.state.numpy(), self._truth(chains, lead)))
                for lead, drawn in enumerate(rollout, 1)
                if lead in self._leads(chains)
            ]

        return LeadScores.of([x for found in world.map(roll_out, self.batches) for x in found])

    def baselines(self, training: TrainingWindows) -> dict[str, LeadScores]:
        """Score the simple forecasts that the `training` windows give. NaN marks one that fails."""
        rng, found = keyed_rng(self.seed, Stream.CLIMATOLOGY), dict[str, list]()
        for lead in sorted({x for chains in self.batches for x in self._leads(chains)}):
            reach = min(lead, training.reach.max())
            order = rng.permutation(np.flatnonzero(training.reach >= reach))
            for chains in (x for x in self.batches if lead in self._leads(x)):
                picks = self._alike(training, order, chains[:, 0])
                others = training.chains(picks.ravel(), reach)
                ends, begins = training.take(others[:, -1]).target, _starts(training, others[:, 0])
                states, changes = (
                    x.reshape(*picks.shape, *x.shape[1:]) for x in (ends, ends - begins)
                )
                start, truth = _starts(self.windows, chains[:, 0]), self._truth(chains, lead)
                forecasts = {
                    "persistence": start,
                    "climatology": states + np.zeros_like(truth),
                    "increments": start + changes,
                }
                for name, members in forecasts.items():
                    found.setdefault(name, []).append((lead, self._measure(members, truth)))
        return {name: LeadScores.of(x) for name, x in found.items()}

    def _alike(
        self, training: TrainingWindows, order: np.ndarray, starts: np.ndarray
    ) -> np.ndarray:
        """Return `(member, start or 1)`: the first in `order` at each start's hour and season."""
        clock, dates = training.schema.clock, training.timetable.dates
        if clock is None or dates is None or not clock.cycles:
            return order[:BASELINE_MEMBERS, None]
        ours, theirs = dates[self.windows.frames[starts, 0]], dates[training.frames[order, 0]]
        cycles = [CYCLES.index(cycle) for cycle in clock.cycles]
        gaps = np.abs((theirs[:, None, cycles] - ours[:, cycles] + 0.5) % 1 - 0.5).sum(-1)
        return order[np.argsort(gaps // SAME_PHASE, axis=0, kind="stable")[:BASELINE_MEMBERS]]

    def _measure(self, members: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Return `(start, 3, output)`: the CRPS, variance and error of members for each start."""
        layout, real = self.windows.layout, torch.from_numpy(truth).reshape(*truth.shape[:2], -1)
        drawn = torch.from_numpy(members).double().reshape(-1, *real.shape)
        if self.roots is not None:
            taken = torch.from_numpy(self.roots).view(-1, 1)
            drawn, real = (x.clamp(min=0).sqrt().where(taken, x) for x in (drawn, real))
        errors = drawn - real
        turns = torch.tensor([field.turn for field in layout.fields])[:, None]
        if turns.any():
            errors = errors - turns * divided(errors, turns).round()
        variance = errors.var(0, correction=int(len(errors) > 1))
        crps = fair_crps(errors, torch.zeros_like(errors[:1]))
        scores = torch.stack([crps, variance, errors.mean(0) ** 2 - variance / len(errors)], 1)
        weights = torch.from_numpy(layout.cell_weights.ravel())
        return ((scores * weights).nansum(-1) / (~scores.isnan() * weights).sum(-1)).numpy()

    def _leads(self, chains: np.ndarray) -> set[int]:
        length = chains.shape[1]
        return {length, *(2**power for power in range(length.bit_length()))}

    def _truth(self, chains: np.ndarray, lead: int) -> np.ndarray:
        return self.windows.take(chains[:, lead - 1]).target


@torch.no_grad()
def free_run(model: Model, windows: TrainingWindows, steps: int) -> Iterator[np.ndarray]:
    """Yield the states `(output, *space)` of one member from the first window, past its run."""
    starts = WindowDataset(windows.unrolled(np.zeros((1, steps), int), targets=False))
    noise = partial(normal, keyed_rng(0, Stream.CALIBRATION), device=model.device)
    for drawn in model.rollout(starts.batch(np.zeros(1, int)).to(model.device), noise):
        yield drawn.state.numpy()[0]


def _starts(windows: TrainingWindows, picks: np.ndarray) -> np.ndarray:
    """Return the outputs at the start, with NaN in those that are not given."""
    latest = windows.take(picks).history[:, 0]
    unknown = np.full_like(latest[:, 0], np.nan)
    return np.stack([unknown if x is None else latest[:, x] for x in windows.schema.sources], 1)
