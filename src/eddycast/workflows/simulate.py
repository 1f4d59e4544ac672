"""Training pairs and reference ensembles from the built-in solvers."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
import torch
import xarray as xr
from pydantic import Field, model_validator

from eddycast.core.errors import ComputationError, InputError, look_up
from eddycast.core.limits import require_memory
from eddycast.core.options import Options, Seed
from eddycast.data.writer import to_dataset
from eddycast.ops.device import pick_device
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.problems import PROBLEMS, Problem
from eddycast.workflows.progress import ProgressBar

# Enough cells in a batch to hide Python's overhead, few enough to stay near the cache.
CPU_BATCH_CELLS = 2**17
ACCELERATOR_BATCH_CELLS = 2**22


class SimulateOptions(Options):
    samples: int | None = Field(None, ge=1)
    cases: int | None = Field(None, ge=1)
    members: int | None = Field(None, ge=1)
    radius: float | None = Field(None, ge=0)
    size: int = Field(64, ge=8, le=4096)
    solver_size: int | None = Field(None, le=4096)
    seed: Seed = 0
    device: str = "auto"

    @model_validator(mode="after")
    def _one_kind_of_file(self) -> Self:
        pairs = self.samples and (self.cases, self.members, self.radius) == (None, None, None)
        ensembles = self.cases and self.members and not self.samples
        if not (pairs or ensembles):
            raise InputError(
                "give either --samples for training pairs, "
                "or --cases and --members (and perhaps --radius) for reference ensembles"
            )
        if self.solver_size is not None and self.solver_size < self.size:
            raise InputError(f"--solver-size must be at least --size, which is {self.size}")
        return self


def simulate(problem: str, *, progress: bool = True, **options: Any) -> xr.Dataset:
    """Solve `problem` for `samples` training pairs, or for `cases` ensembles of `members`."""
    settings = SimulateOptions.parse(options)
    flow = look_up(PROBLEMS, problem, "problem")
    device = pick_device(settings.device)
    layout = flow.layout(settings.size)
    solver_size = settings.solver_size or settings.size
    radius = flow.default_radius if settings.radius is None else settings.radius
    counts = {"sample": settings.samples, "case": settings.cases, "member": settings.members}
    sizes = {dim: count for dim, count in counts.items() if count}
    runs, total = tuple(sizes.values()), math.prod(sizes.values())
    run_shape = (2, len(layout.fields), *layout.shape)
    require_memory(4 * total * math.prod(run_shape), "this data set", "ask for fewer runs")

    cells = CPU_BATCH_CELLS if device.type == "cpu" else ACCELERATOR_BATCH_CELLS
    batch = max(1, cells // solver_size ** len(layout.axes))
    values = np.empty((total, *run_shape), np.float32)

    def solve(first: int) -> int:
        last = min(first + batch, total)
        keys = zip(*np.unravel_index(range(first, last), runs), strict=True)
        parameters = np.stack([_parameters(flow, settings.seed, radius, key) for key in keys])
        values[first:last] = (
            flow.solve(parameters, settings.size, solver_size, device).cpu().numpy()
        )
        if not np.isfinite(values[first:last]).all():
            raise ComputationError(f"the solver blew up in one of runs {first} to {last - 1}")
        return last

    with ProgressBar("simulate", progress) as bar:
        for done in _on_all_cores(solve, range(0, total, batch), device):
            bar.update(done / total, f"{done}/{total} runs")

    dataset = to_dataset(values.reshape(*runs, *run_shape), tuple(sizes), layout)
    dataset.coords["time"] = [0.0, flow.end_time]
    dataset.attrs.update(problem=problem, solver_size=solver_size, seed=settings.seed)
    if settings.cases:
        dataset.attrs["radius"] = radius
    return dataset


def _parameters(flow: Problem, seed: int, radius: float, key: Sequence[Any]) -> np.ndarray:
    """The parameters of `(sample,)` or of `(case, member)`."""
    if len(key) == 1:
        return flow.draw(keyed_rng(seed, Stream.TRAINING_DATA, *key))
    base = flow.draw(keyed_rng(seed, Stream.REFERENCE_CASE, key[0]))
    return flow.perturb(base, radius, keyed_rng(seed, Stream.REFERENCE_MEMBER, *key))


def _on_all_cores(work: Callable[[int], int], jobs: range, device: torch.device) -> Iterator[int]:
    """One job a core: small transforms gain far less from sharing the cores within a job."""
    cores = torch.get_num_threads()
    workers = min(cores, len(jobs)) if device.type == "cpu" else 1
    pool = ThreadPoolExecutor(
        workers, initializer=torch.set_num_threads, initargs=(cores // workers,)
    )
    try:
        yield from pool.map(work, jobs)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
