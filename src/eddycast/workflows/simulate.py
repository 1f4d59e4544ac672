"""Training data and reference ensembles from the built-in solvers."""

import itertools
import math
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr

from eddycast.core.errors import look_up
from eddycast.core.files import PathLike
from eddycast.core.keywords import with_keywords
from eddycast.core.limits import memory_limit, require_memory
from eddycast.core.locks import claiming
from eddycast.data.dataset import prefetched
from eddycast.distributed.launch import launch
from eddycast.distributed.world import World
from eddycast.io.journal import Journal
from eddycast.io.writer import FORMATS, open_output, with_fields, write_runs
from eddycast.problems import PROBLEMS
from eddycast.problems.flow import Flow, InitialState
from eddycast.problems.options import parse_options
from eddycast.problems.simulation import Simulation
from eddycast.solvers.options import SimulateOptions
from eddycast.workflows.progress import ProgressBar

BATCHES_AHEAD = 2
Solved = tuple[int, np.ndarray]
"""A batch's first run, and its values."""


@with_keywords(SimulateOptions)
def simulate(
    problem: str | Flow | InitialState,
    *,
    output: PathLike | None = None,
    force: bool = False,
    progress: bool = True,
    **parameters: Any,
) -> xr.Dataset:
    """Solve a flow for `samples` training runs, or for `cases` ensembles of `members`.

    Args:
        problem: This is the name of a built-in flow, a `Flow`, or a function for the initial state.
        output: Runs go to this file as they finish, so that a stopped call carries on. The result
            is then that file, opened lazily.
        **parameters: Each of the flow's own parameters, such as `viscosity`, is a number, or a
            range `(low, high)` to draw from.
    """
    if callable(problem):
        problem = Flow(problem)
    flow = problem if isinstance(problem, Flow) else look_up(PROBLEMS, str(problem), "problem")
    job = partial(_simulate, flow, parameters, output, force)
    return launch(parse_options(parameters, flow.parameters)[0], job, progress=progress)


def _simulate(
    flow: Flow,
    options: dict[str, Any],
    output: PathLike | None,
    force: bool,
    world: World,
    progress: bool = False,
) -> xr.Dataset:
    simulation = Simulation(flow, options, world.device)
    world.require_same(simulation.fingerprint(), simulation.batch, output is None)
    if output is None:
        return _in_memory(simulation, world, progress)
    with world.entered_by_leader(partial(claiming, output, force, (), *FORMATS)) as path:
        journal = Journal(path.resolve(), simulation.fingerprint(), simulation.run_shape)
        done = world.broadcast(partial(journal.open, len(simulation), force))
        for first, runs in _solved(simulation, done, world, progress):
            journal.put(first, runs)
        if not world.is_leader:
            return xr.Dataset()
        write_runs(path, simulation.frame(), simulation.layout, simulation.runs, journal.runs())
        journal.remove()
        return open_output(path)


def _in_memory(simulation: Simulation, world: World, progress: bool) -> xr.Dataset:
    shape = (*simulation.runs.values(), *simulation.run_shape)
    require_memory(4 * math.prod(shape), "this data set", "give an output file")
    values = np.empty(shape, np.float32)
    for first, runs in _solved(simulation, 0, world, progress):
        values.reshape(-1, *simulation.run_shape)[first : first + len(runs)] = runs
    if not world.is_leader:
        return xr.Dataset()
    return with_fields(simulation.frame(), simulation.layout, [*simulation.runs, "time"], values)


def _solved(simulation: Simulation, done: int, world: World, progress: bool) -> Iterator[Solved]:
    """The workers take batches in turn, and the leader gets all of them in order."""
    total, size = len(simulation), simulation.batch
    # On an accelerator the batch can change the rounding, so a batch is never entered half way.
    begin = done if done == total else done - done % size
    firsts = range(begin + world.rank * size, total, world.size * size)
    cores = torch.get_num_threads() if simulation.on_cpu else 1
    threads = max(1, min(cores, int(memory_limit() // simulation.batch_bytes)))

    def solve(first: int) -> Solved:
        return first, simulation.solve(range(first, min(first + size, total)))

    own = prefetched(solve, firsts, BATCHES_AHEAD * threads, threads)
    with closing(own), closing(simulation), ProgressBar("simulate", progress, begin / total) as bar:
        bar.update(begin / total, f"{begin}/{total} runs")
        for first, runs in itertools.chain.from_iterable(world.gather(own)):
            yield first, runs
            bar.update((first + len(runs)) / total, f"{first + len(runs)}/{total} runs")
