"""Why the samplers of several models work, on one case of a reference."""

import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eddycast.core.errors import InputError, about
from eddycast.core.files import PathLike
from eddycast.core.keywords import with_keywords
from eddycast.core.limits import require_memory
from eddycast.data.dataset import WindowDataset
from eddycast.data.options import StartOptions
from eddycast.data.starts import choose_starts
from eddycast.distributed.launch import launch
from eddycast.distributed.world import World
from eddycast.evaluation.diagnosis import FINE_STEPS, Trace
from eddycast.inference.checks import check_starts
from eddycast.io.options import DataOptions
from eddycast.io.reader import Source, paths_in, read_all
from eddycast.io.runs import name_of, runs_of
from eddycast.model.model import Model
from eddycast.model.surrogate import Surrogate
from eddycast.ops.batch import Batch
from eddycast.reporting.diagnosis import Diagnosis
from eddycast.reporting.saving import claiming_page, labels_of, save_page, save_pdfs
from eddycast.workflows.options import DiagnoseOptions

MOST_OUTCOMES = 256


@with_keywords(DiagnoseOptions)
def diagnose(
    *models: PathLike | Surrogate,
    on: Source,
    output: PathLike | None = None,
    pdf: PathLike | None = None,
    force: bool = False,
    **options: Any,
) -> Diagnosis:
    """Follow each model's sampler from noise to data, and return what would help it most.

    Args:
        *models: Each is a trained model, or its file.
        on: The reference holds the solver's ensembles, or true outcomes.
        output: This HTML file gets a page with the figures.
    """
    settings = DiagnoseOptions.parse(options)
    if not models:
        raise InputError("no model was given")
    with claiming_page(output, pdf, force, [*models, *paths_in(on)]):
        found, name = _diagnosis(models, on, settings)
        if output is not None:
            save_page(found.page(name, settings.case), output)
        if pdf is not None:
            save_pdfs(found.named(), pdf)
    return found


def _diagnosis(
    models: Sequence[PathLike | Surrogate], on: Source, settings: DiagnoseOptions
) -> tuple[Diagnosis, str]:
    """Return the diagnosis, and the name of the reference."""
    loaded = [x if isinstance(x, Surrogate) else Surrogate.load(x) for x in models]
    names = [
        os.fspath(x) if isinstance(x, str | os.PathLike) else x.model.options.method.name
        for x in models
    ]
    schema = loaded[0].model.schema
    for name, surrogate in zip(names, loaded, strict=True):
        own = surrogate.model.schema
        if own.is_unconditional:
            raise InputError(f"{name} is unconditional, and diagnose needs a model with inputs")
        if own.outputs.names != schema.outputs.names or not own.lead.matches(schema.lead):
            raise InputError(f"{name} predicts other fields or times than {names[0]}")
    values = settings.members * len(schema.outputs.fields) * math.prod(schema.outputs.shape)
    size = 4 * values * (FINE_STEPS + 1) * (len(models) + 4)
    require_memory(size, "following these paths", "lower --members")

    reading = dict(settings.reading())
    plain = DataOptions(**reading, symmetries=())
    reference = read_all(on, plain, schema.outputs, schema.reading)
    name, runs = name_of(reference), runs_of(reference)
    if settings.case >= len(runs):
        raise InputError(f"{name} has {len(runs)} cases; lower --case")
    run = runs[settings.case]
    lone = len(reference) == 1 and not (run.series.has_cases or run.series.has_members)
    first = -1 - schema.lead.steps if lone else (schema.least_history - 1) * schema.lead.steps
    start = StartOptions(start=str(first if settings.start is None else settings.start), **reading)
    followed = []
    for surrogate in loaded:
        model, seen = surrogate.model, surrogate.statistics
        starts = choose_starts(on, model.schema, start, seen.static, seen.input_mask)
        check_starts(starts, seen, model.scaling.fills)
        with about(run.series.name):
            end = starts.times.at(starts.times.values[settings.case, 1:])
            frame = run.times.locate(end, starts.tolerance)[0]
            if frame < 0:
                raise InputError("it has no outcome one lead time after the start; set --start")
        picks = starts.picks(settings.case, np.arange(settings.members))
        model.run_on(torch.device("cpu"), torch.float32)
        followed.append((model, WindowDataset(starts.windows).batch(picks)))
    found_traces = launch(settings, partial(_traces, followed, settings.seed), joins_launch=False)
    traces = dict(zip(labels_of(names), found_traces, strict=True))
    truth = torch.from_numpy(run.read(slice(MOST_OUTCOMES), frame)[:, 0])
    return Diagnosis(traces, truth, run.series.layout), Path(name).name


def _traces(followed: list[tuple[Model, Batch]], seed: int, world: World) -> list[Trace]:
    def trace(pair: tuple[Model, Batch]) -> Trace:
        pair[0].run_on(world.device, torch.float32)
        return Trace.of(*pair, seed)

    return world.map(trace, followed)
