"""Training data and reference ensembles from the built-in solvers."""

import math
from collections.abc import Iterator
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

from eddycast.core.errors import look_up
from eddycast.core.files import PathLike, check_output
from eddycast.core.limits import memory_limit, require_memory
from eddycast.data.journal import Journal
from eddycast.data.writer import with_fields, write_runs
from eddycast.problems import PROBLEMS
from eddycast.problems.flow import Flow, InitialState
from eddycast.problems.simulation import Simulation
from eddycast.workflows.progress import ProgressBar


def simulate(
    problem: str | Flow | InitialState,
    *,
    output: PathLike | None = None,
    force: bool = False,
    progress: bool = True,
    **options: Any,
) -> xr.Dataset:
    """Solve `problem` for `samples` training runs, or for `cases` ensembles of `members`.

    `options` are those of `SimulateOptions`, and the flow's parameters. With `output`, runs go to
    disk as they finish, a stopped call carries on, and the result is that file, opened lazily.
    """
    simulation = Simulation(_as_flow(problem), options)
    if output is None:
        return _in_memory(simulation, progress)
    path = check_output(output, force).resolve()
    _to_file(simulation, path, force, progress)
    return xr.open_dataset(path)


def _as_flow(problem: str | Flow | InitialState) -> Flow:
    if callable(problem):
        return Flow(problem)
    return problem if isinstance(problem, Flow) else look_up(PROBLEMS, str(problem), "problem")


def _in_memory(simulation: Simulation, progress: bool) -> xr.Dataset:
    shape = (*simulation.runs.values(), *simulation.run_shape)
    require_memory(4 * math.prod(shape), "this data set", "give an output file")
    values = np.empty((len(simulation), *simulation.run_shape), np.float32)
    for first, runs in _solved(simulation, 0, progress):
        values[first : first + len(runs)] = runs
    return with_fields(
        simulation.frame(), simulation.layout, simulation.runs, values.reshape(shape)
    )


def _to_file(simulation: Simulation, path: Path, force: bool, progress: bool) -> None:
    journal = Journal(path, simulation.fingerprint(), simulation.run_shape)
    for first, runs in _solved(simulation, journal.open(len(simulation), force), progress):
        journal.put(first, runs)
    write_runs(
        journal.draft, simulation.frame(), simulation.layout, simulation.runs, journal.runs()
    )
    journal.draft.replace(path)
    journal.remove()


def _solved(simulation: Simulation, done: int, progress: bool) -> Iterator[tuple[int, np.ndarray]]:
    """Batches in order, each with the index of its first run. Each core solves one at a time."""
    total, size = len(simulation), simulation.batch
    # On an accelerator the batch can change the rounding, so a batch is never entered half way.
    begin = done if done == total else done - done % size
    cores = torch.get_num_threads() if simulation.on_cpu else 1
    workers = max(1, min(cores, int(memory_limit() // simulation.batch_bytes)))

    def solve(first: int) -> tuple[int, np.ndarray]:
        return first, simulation.solve(range(first, min(first + size, total)))

    pool = ThreadPool(workers)
    try:
        with ProgressBar("simulate", progress, begin / total) as bar:
            bar.update(begin / total, f"{begin}/{total} runs")
            for first, runs in pool.imap(solve, range(begin, total, size)):
                yield first, runs
                bar.update((first + len(runs)) / total, f"{first + len(runs)}/{total} runs")
    finally:
        simulation.cancel.set()
        pool.terminate()
        pool.join()
