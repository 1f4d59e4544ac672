"""Why a sampler works: its paths from noise to data, and the four terms of its error.

The terms are those of the ReFlow paper's Theorem 5.5. Each is estimated for each field, in units of
that field's standard deviation in the reference, and then averaged.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from pydantic import PrivateAttr
from torch import Tensor

from eddycast.integrators import SAMPLERS, Sampler
from eddycast.integrators.base import Equation, State
from eddycast.metrics import crps, energy_spectrum, w1
from eddycast.metrics.wasserstein import W1
from eddycast.model.model import Model, Noise, Prediction
from eddycast.ops.batch import Batch
from eddycast.ops.noise import Stream, keyed_rng, member_noise

FINE_STEPS = 48
TERMS = ("coverage", "fit", "straightness", "discretisation")
ADVICE = {
    "coverage": "Use a finer grid: the scales that this one lacks are the largest error.",
    "fit": "Train longer, or on more data: the network's own error is the largest.",
    "discretisation": "Sample with more steps: the sampler's error is the largest.",
}


class Recorder(Sampler):
    """It steps as `inner` does, and keeps the time and state before each step."""

    name: str = "recorder"
    inner: Sampler
    _states: list[State] = PrivateAttr(default_factory=list)

    order = 0

    def step(self, equation: Equation, state: State, times: Sequence[float], index: int) -> State:
        self._states.append(state)
        return self.inner.step(equation, state, times, index)


@dataclass(frozen=True)
class Trace:
    """A trace holds one model's members for one case."""

    taus: np.ndarray
    states: Tensor
    """They are `(tau, member, channel, *space)` in physical units, along a finely stepped path."""
    default: Tensor
    """The model's own sampler gives these members from the same noise."""
    calls: float
    chosen_taus: np.ndarray | None
    """The `curvature` sampler steps here, for the first member."""
    stochastic: bool = False
    """It says whether the model's own sampler draws further noise."""

    @classmethod
    @torch.no_grad()
    def of(cls, model: Model, batch: Batch, seed: int) -> Self:
        method, batch = model.options.method, batch.to(model.device)

        def noise(count: int) -> Noise:
            rngs = [keyed_rng(seed, Stream.MEMBER, 0, member) for member in range(count)]
            return partial(member_noise, rngs, model.device)

        def draw(sampler: Sampler | None, steps: int | None, count: int = len(batch)) -> Prediction:
            return model.step(batch.rows(0, count), noise(count), sampler, steps)

        def decoded(target: Tensor) -> Tensor:
            return torch.from_numpy(model.decode(target, batch, constrained=False).numpy())

        own = draw(None, None)
        members, calls = torch.from_numpy(own.state.numpy()), float(own.calls.double().mean())
        calls = int(calls) if calls.is_integer() else calls
        if not method.samplers:  # one call is one straight step
            first = noise(len(batch))
            first((len(batch), model.gain_count))  # the perturbation is drawn before the noise
            start = decoded(first(members.shape))
            taus = np.linspace(0, 1, FINE_STEPS + 1)
            states = torch.stack([start.lerp(members, float(tau)) for tau in taus])
            return cls(taus, states, members, calls, None)
        fine, adaptive = Recorder(inner=SAMPLERS["ab2"]), Recorder(inner=SAMPLERS["curvature"])
        end = torch.from_numpy(draw(fine, FINE_STEPS).state.numpy())
        draw(adaptive, min(method.sampler_steps, 8), 1)
        states = torch.stack([*(decoded(state.x) for state in fine._states), end])
        taus, chosen = (
            np.array([*(float(x.tau[0]) for x in r._states), 1]) for r in (fine, adaptive)
        )
        return cls(taus, states, members, calls, chosen, SAMPLERS[method.sampler or ""].stochastic)


def terms(trace: Trace, truth: Tensor) -> dict[str, float | None]:
    """Return the four terms, against the reference's `truth` `(member, channel, *space)`."""
    found: dict[str, list[float]] = {key: [] for key in TERMS}
    for channel in range(truth.shape[1]):
        field = truth[:, channel].double()
        valid = field.isfinite().all(0)
        real, scale = field[:, valid], float(field[:, valid].std())
        path = trace.states[:, :, channel][..., valid].double()
        default = trace.default[:, channel][:, valid].double()
        if scale > 0:
            if valid.all() and (missed := _beyond_the_grid(field)) is not None:
                found["coverage"].append(missed / scale)
            found["fit"].append(_fit(path[-1], real) / scale)
            found["straightness"].append(_bend(path, trace.taus) / scale)
            distance = _fit if trace.stochastic else w1
            found["discretisation"].append(distance(default, path[-1]) / scale)
    return {key: sum(values) / len(values) if values else None for key, values in found.items()}


def advice(found: dict[str, float | None]) -> str:
    """Bends are left out: they cost nothing but through the discretisation."""
    return ADVICE[max(ADVICE, key=lambda key: found[key] or 0.0)]


def _beyond_the_grid(members: Tensor) -> float | None:
    """Return the rms of the scales that the grid lacks, if the last octave's power law went on."""
    last = min(members.shape[1:]) // 2 - 1
    energies = energy_spectrum(members, "circular")[max(1, last // 2) : last + 1].numpy()
    if len(energies) < 2 or not (energies > 0).all():
        return None
    shells = np.arange(last + 1 - len(energies), last + 1)
    slope, level = np.polyfit(np.log(shells / last), np.log(energies), 1)
    # No turbulence falls more slowly than Kolmogorov's law, and a flat tail would sum to infinity.
    return math.sqrt(2 * math.exp(level) * last / (max(-slope, 5 / 3) - 1))


def _fit(members: Tensor, real: Tensor) -> float:
    floor = W1.floor(real, len(members))
    if floor is not None:
        return max(0.0, w1(members, real) - (floor.value or 0.0))
    return crps(members, real)


def _bend(path: Tensor, taus: np.ndarray) -> float:
    """Return the rms distance from the straight line between a path's ends, averaged over tau."""
    gaps = [
        float((x - path[0].lerp(path[-1], float(tau))).square().mean().sqrt())
        for x, tau in zip(path, taus, strict=True)
    ]
    return float(np.trapezoid(gaps, taus))


def curvature(trace: Trace, channel: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the inner taus, and the rms acceleration of the paths there.

    The last step is left out, since it includes the calibration and the physical laws.
    """
    path = trace.states[:-1, :, channel].double().flatten(1)
    taus = torch.from_numpy(trace.taus[:-1])
    velocity = path.diff(dim=0) / taus.diff()[:, None]
    acceleration = 2 * velocity.diff(dim=0) / (taus[2:] - taus[:-2])[:, None]
    return trace.taus[1:-2], acceleration.square().nanmean(1).sqrt().numpy()


def squared_errors(trace: Trace, truth: Tensor, channel: int) -> np.ndarray:
    """Return the mean square distance of member j from the reference's member j, at each tau."""
    partners = truth[torch.arange(trace.states.shape[1]) % len(truth), channel]
    return (trace.states[:, :, channel] - partners).double().square().flatten(1).nanmean(1).numpy()


def principal_paths(
    traces: Sequence[Trace], truth: Tensor, channel: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each trace `(tau, member, 2)` and the truth `(member, 2)`, in two shared components.

    The components are those of the members and the truth together, in which noise is small.
    """
    ends = torch.cat([truth[:, channel], *(x.states[-1, :, channel] for x in traces)])
    flat = ends.double().flatten(1).nan_to_num(0.0)
    centre = flat.mean(0)
    axes = torch.linalg.svd(flat - centre, full_matrices=False).Vh[:2]

    def project(states: Tensor, lead: int) -> np.ndarray:
        return ((states.double().flatten(lead).nan_to_num(0.0) - centre) @ axes.T).numpy()

    return [project(x.states[:, :, channel], 2) for x in traces], project(truth[:, channel], 1)
