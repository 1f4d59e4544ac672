"""Simulate a flow with its settings. Run i is a function of these and of i alone."""

import hashlib
import math
from collections.abc import Mapping
from threading import Event
from typing import Any

import numpy as np
import torch
import xarray as xr

from eddycast.core.errors import ComputationError, InputError
from eddycast.core.limits import require_memory
from eddycast.io.writer import template_of
from eddycast.ops.device import keep_freed_memory
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.problems.flow import Flow
from eddycast.problems.options import parse_options
from eddycast.problems.perturbations import MemberRng
from eddycast.solvers.marching import BlowUp, march

DEFAULT_SIZE = {2: 64, 3: 32}
ACCELERATOR_BATCH_CELLS = 2**22


class Simulation:
    def __init__(self, flow: Flow, options: Mapping[str, Any], device: torch.device) -> None:
        self.flow, equations = flow, flow.equations
        self.settings, self.ranges = parse_options(options, flow.parameters)
        settings = self.settings
        if settings.shift and not flow.can_shift:
            raise InputError(f"{flow.name} has no shifted family; give it an argument shift=False")
        self._cancel = Event()
        self.size = settings.size or DEFAULT_SIZE[equations.rank]
        self.solver_size = equations.solver_size(self.size, settings.solver_size)
        self.layout = flow.layout(self.size)
        self.radius = flow.radius if settings.radius is None else settings.radius
        counts = {"sample": settings.samples, "case": settings.cases, "member": settings.members}
        self.runs = {dim: count for dim, count in counts.items() if count}
        self.run_shape = (settings.snapshots, len(self.layout.fields), *self.layout.shape)

        cells = self.solver_size**equations.rank
        self.on_cpu = device.type == "cpu"
        keep_freed_memory()
        self._device = None if self.on_cpu and settings.path == "auto" else device
        self.batch = equations.cpu_batch if self.on_cpu else ACCELERATOR_BATCH_CELLS // cells or 1
        run_bytes = equations.bytes_per_cell * cells + 4 * math.prod(self.run_shape)
        self.batch_bytes = self.batch * run_bytes
        require_memory(self.batch_bytes, "one batch", "lower --size, --solver-size or --snapshots")

    def __len__(self) -> int:
        return math.prod(self.runs.values())

    def close(self) -> None:
        """End the batches that other threads are solving, at their next time step."""
        self._cancel.set()

    def solve(self, runs: range) -> np.ndarray:
        """Return `(run, time, channel, *space)` for at most `batch` runs."""
        equations = self.flow.equations
        drawn = [self._parameters(self._key(run)[0]) for run in runs]
        parameters = {name: np.array([values[name] for values in drawn]) for name in self.ranges}
        starts = [self._start(run, values) for run, values in zip(runs, drawn, strict=True)]
        stepper = equations.stepper(np.stack(starts), parameters, self._device)
        values = np.empty((len(runs), *self.run_shape), np.float32)
        times = self._times(parameters["end_time"])
        try:
            for index, states in enumerate(march(stepper, times, self._cancel)):
                values[:, index] = equations.coarsen(states, self.size)
        except BlowUp as error:
            place = zip(self.runs, self._key(runs[error.sample]), strict=True)
            name = ", ".join(f"{dim} {index}" for dim, index in place)
            raise ComputationError(
                f"{name} {error.failure} at time {error.time:.6g}; check the flow's parameters"
            ) from None
        return values

    def frame(self) -> xr.Dataset:
        """Return the coordinates and attributes of the result."""
        frame, (dim, count) = template_of(self.layout), next(iter(self.runs.items()))
        fixed = {name: low for name, (low, high) in self.ranges.items() if low == high}
        varied = [name for name in self.ranges if name not in fixed]
        drawn = [self._parameters(index) for index in range(count)] if varied else []
        for name in varied:
            frame.coords[name] = dim, [values[name] for values in drawn]
        if "end_time" in fixed:
            frame.coords["time"] = self._times(np.array(fixed["end_time"]))
        else:
            frame.coords["valid_time"] = (dim, "time"), self._times(frame["end_time"].values)
        return frame.assign_attrs(
            problem=self.flow.name,
            family="shifted" if self.settings.shift else "standard",
            solver_size=self.solver_size,
            seed=self.settings.seed,
            parameters=", ".join(self.ranges),
            **fixed,
            **({"radius": self.radius} if self.settings.cases else {}),
        )

    def fingerprint(self) -> str:
        """Return a digest of what decides the runs. The first state stands in for the code."""
        settings = self.settings
        facts = [self.runs, self.run_shape, self.ranges, self.radius, self.flow.boundary]
        text = repr([*facts, settings.seed, settings.shift])
        first_state = self._start(0, self._parameters(0))
        return hashlib.sha256(text.encode() + first_state.tobytes()).hexdigest()

    def _times(self, end_time: np.ndarray) -> np.ndarray:
        return np.linspace(0, end_time, self.settings.snapshots, axis=-1)

    def _key(self, run: int) -> tuple[int, ...]:
        """Return `(sample,)` or `(case, member)`."""
        return divmod(run, self.settings.members) if self.settings.members else (run,)

    def _parameters(self, index: int) -> dict[str, float]:
        """Draw a sample's or case's parameters. Each has its own draw, whichever are fixed."""
        stream = Stream.CASE_PARAMETERS if self.settings.cases else Stream.SAMPLE_PARAMETERS
        rng = keyed_rng(self.settings.seed, stream, index)
        return {name: rng.uniform(low, high) for name, (low, high) in self.ranges.items()}

    def _start(self, run: int, parameters: Mapping[str, float]) -> np.ndarray:
        seed, key = self.settings.seed, self._key(run)
        stream = Stream.REFERENCE_CASE if self.settings.cases else Stream.TRAINING_DATA
        rng = MemberRng(
            case=keyed_rng(seed, stream, key[0]),
            member=keyed_rng(seed, Stream.REFERENCE_MEMBER, *key),
            radius=self.radius if self.settings.cases else 0.0,
        )
        return self.flow.start(rng, parameters, self.settings.shift, self.solver_size)
