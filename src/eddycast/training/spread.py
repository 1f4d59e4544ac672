"""Each output's factor on the members' noise, fitted by the CRPS of held-out single steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from eddycast.data.dataset import WindowDataset
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.metrics.fair_crps import fair_crps
from eddycast.model.model import Model
from eddycast.ops.fourier import band_energies
from eddycast.ops.noise import Stream, keyed_rng, normal

MEMBERS = 4
FACTORS = np.geomspace(1 / 8, 8, 85)
MOST_CELLS, RESAMPLES = 1024, 200
# A factor may make the spectrum's CRPS 10% worse only if that of the cells gains 1%.
SPECTRAL_WEIGHT = 0.1
# Under this share of a field's energy, a shell holds only float32's rounding.
EMPTY_SHARE = 1e-14


@dataclass(frozen=True)
class Trial:
    """It holds the scores of held-out ensembles, as `(window, output, factor)`."""

    crps: np.ndarray
    spectral: np.ndarray
    """This is the CRPS of the log spectrum at each factor, as a mean over the shells."""

    @classmethod
    @torch.no_grad()
    def run(
        cls, model: Model, windows: TrainingWindows, count: int, seed: int, world: World
    ) -> Self:
        """Draw and score an ensemble for each of `count` windows."""

        def measures(pick: int) -> list[list[float]]:
            rng = keyed_rng(seed, Stream.CALIBRATION, pick)
            batch = WindowDataset(windows).batch(np.full(MEMBERS, pick))
            drawn = model.step(batch.to(model.device), partial(normal, rng, device=model.device))
            sides = [torch.from_numpy(x.numpy()) for x in (drawn.state, drawn.mean(), batch.target)]
            outputs = zip(*(x.unbind(1) for x in sides), strict=True)
            return [measure(members, mean, truth, rng) for members, mean, truth in outputs]

        return cls.of(world.map(measures, windows.spread_out(count).tolist()))

    @classmethod
    def of(cls, measured: Sequence[Sequence[Sequence[float]]]) -> Self:
        """Gather what `measure` gave for each window and output."""
        return cls(*np.split(np.array(measured), 2, axis=-1))

    def factors(self) -> Tensor:
        """Return each output's factor with the best CRPS, pulled toward 1 as far as it is unsure.

        Matching the squared error instead would let a few large errors widen every ensemble.
        """
        count, rng = len(self.crps), keyed_rng(0, Stream.CALIBRATION)
        weights = rng.multinomial(count, [1 / count] * count, RESAMPLES) / count
        best = self._log_factors(np.full(count, 1 / count))
        variance = self._log_factors(weights).var(axis=0)
        return torch.from_numpy(np.exp(best**3 / (best**2 + variance + 1e-12)))

    def _log_factors(self, weights: np.ndarray) -> np.ndarray:
        """Return the log of each output's best factor, under these weights on the windows.

        The cells' CRPS is so flat near its least that it would give up the spectrum for nothing. So
        the spectrum may hold a factor back toward 1, but never push it away.
        """
        logs = np.log(FACTORS)
        cells = np.tensordot(weights, _relative(self.crps), 1)
        spectral = np.tensordot(weights, _relative(self.spectral), 1)
        cells += 1e-6 * logs**2  # where the factor changes nothing, 1 wins the tie
        wanted, joint = (logs[x.argmin(-1)] for x in (cells, cells + SPECTRAL_WEIGHT * spectral))
        return joint.clip(np.minimum(wanted, 0), np.maximum(wanted, 0))


def measure(members: Tensor, mean: Tensor, truth: Tensor, rng: np.random.Generator) -> list[float]:
    """Return one window's and output's entries of a `Trial`. Tensors are `(member, *space)`."""
    cells = np.flatnonzero((members[0] + truth[0]).isfinite().numpy())
    cells = rng.choice(cells, min(len(cells), MOST_CELLS), replace=False)
    drawn, centre, real = (x.flatten(1)[:, cells].double().numpy() for x in (members, mean, truth))
    scaled = centre + FACTORS[:, None, None] * (drawn - centre)
    spectral = _spectral_crps(members, mean, truth[:1])
    return [*_crps_by_factor(scaled, real), *spectral]


def _spectral_crps(members: Tensor, mean: Tensor, truth: Tensor) -> np.ndarray:
    inside = (members[0] + truth[0]).isfinite()
    level = truth[:, inside].double().mean()
    members, mean, truth = ((x.double() - level).where(inside, 0) for x in (members, mean, truth))
    real = _shells(truth)
    least = EMPTY_SHARE * (real.sum() + float(level) ** 2) + np.finfo(float).tiny
    # Energy is quadratic in the factor, so three transforms give it at every one.
    centre, departure = _shells(mean), _shells(members - mean)
    cross = _shells(members) - centre - departure
    factors = FACTORS[:, None, None]
    scaled = (centre + factors * cross + factors**2 * departure).clip(min=0)
    return _crps_by_factor(np.log(scaled + least), np.log(real + least))


def _shells(fields: Tensor) -> np.ndarray:
    return band_energies(fields[None])[0][0].numpy()


def _crps_by_factor(scaled: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Return the mean fair CRPS at each factor, where `scaled` is `(factor, member, value)`."""
    members, outcomes = torch.from_numpy(scaled).transpose(0, 1), torch.from_numpy(real)[:, None]
    return fair_crps(members, outcomes).mean(-1).numpy()


def _relative(scores: np.ndarray) -> np.ndarray:
    """Divide the scores by each output's best mean score, so that any units add up."""
    least = scores.mean(axis=0).min(axis=-1, keepdims=True)
    return np.divide(scores, least, out=np.zeros_like(scores), where=least > 0)
