"""Drawn members, gathered into a dataset or written to a file as they come."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

from eddycast.core.errors import warn
from eddycast.core.files import PathLike, require_disk
from eddycast.core.hardware import HARDWARE
from eddycast.core.limits import require_memory
from eddycast.core.locks import claiming
from eddycast.core.notes import noting_warnings
from eddycast.core.options import name_in
from eddycast.core.rounding import rounding_of
from eddycast.data.ensemble_frame import ensemble_frame
from eddycast.data.starts import Starts, choose_starts, no_starts
from eddycast.distributed.world import World
from eddycast.inference.checks import check_starts
from eddycast.inference.options import DEFAULT_MEMBERS, SampleOptions
from eddycast.inference.sampling import Part, draw_parts
from eddycast.inference.watch import Watch
from eddycast.io.output_names import check_names
from eddycast.io.reader import Source, paths_in
from eddycast.io.samples import as_samples, claiming_samples, write_samples
from eddycast.io.writer import FORMATS, open_output, open_writer, with_fields
from eddycast.model.file import checksum
from eddycast.model.model import Model
from eddycast.model.statistics import TrainingStatistics
from eddycast.ops.device import pick_dtype

DEFAULT_SAMPLES = 100
Progress = Callable[[float], None]


@dataclass(frozen=True)
class Sampling:
    """One call of `Surrogate.sample`, as every worker runs it."""

    model: Model
    seen: TrainingStatistics
    unfinished: bool
    inputs: Source | None
    forcing: Source | None
    settings: SampleOptions
    output: PathLike | None
    force: bool

    def __call__(self, world: World, on_progress: Progress | None = None) -> xr.Dataset:
        with world.entered_by_leader(self._claimed_output) as path:
            return self._draw(world, path, on_progress)

    def _draw(self, world: World, path: Path | None, on_progress: Progress | None) -> xr.Dataset:
        model, settings, schema = self.model, self.settings, self.model.schema
        dtype = world.broadcast(partial(pick_dtype, settings.precision, world.device))
        model.run_on(world.device, dtype)
        with noting_warnings(self._paths) as notes:
            starts, members = self._starts()
            if self.unfinished:
                warn("this model is unfinished and not calibrated; train --resume carries on")
            check = partial(check_starts, starts, self.seen, model.scaling.fills)
            checked = None if self.inputs is None else world.broadcast(check)
        outputs = schema.outputs
        shape = (len(starts), members, starts.rollout, len(outputs.fields), *outputs.shape)
        size = math.prod(shape) * starts.series.dtype.itemsize
        world.broadcast(partial(_require_room, size, path))
        if world.size > 1:
            world.require_same(settings.model_dump(exclude=HARDWARE), shape, self._digest(starts))
        parts = draw_parts(model, starts, members, settings, world)
        if not world.is_leader:
            deque(parts, 0)
            return xr.Dataset()
        attrs: dict[str, Any] = {
            "method": model.options.method.name,
            "sampler": name_in(settings.sampler) or "none",
            "seed": settings.seed,
            **({"warnings": "\n".join(notes)} if notes else {}),
        }
        parts = _counted(parts, math.prod(shape[:3]), attrs, on_progress)
        if checked is not None:
            trained, extremes = checked
            watch = Watch.of(schema, self.seen, extremes, rounding_of(starts.series.dtype))
            parts = _watched(parts, watch, shape, attrs)
            frame = ensemble_frame(starts, members, self.seen.coordinates).assign_coords(
                trained_on=("case", trained)
            )
            ensemble = _ensemble(starts, frame, shape, parts, path, attrs)
            # Only now, so that the file is there even if warnings are errors.
            if "diverged_step" in attrs:
                warn(attrs["warnings"].splitlines()[-1])
            return ensemble
        batches = (part.values for part in parts)
        if path is None:
            return as_samples(schema, np.concatenate(list(batches)), attrs)
        write_samples(schema, path, members, batches, attrs)
        return xr.Dataset(attrs=attrs)

    @property
    def _paths(self) -> list[Path]:
        return [*paths_in(self.inputs), *paths_in(self.forcing)]

    def _claimed_output(self) -> AbstractContextManager[Path | None]:
        if self.output is None:
            return nullcontext()
        check_names(self.model.schema)  # an earlier release may have trained it
        if self.inputs is None:
            return claiming_samples(self.model.schema, self.output, self.force)
        return claiming(self.output, self.force, self._paths, *FORMATS)

    def _starts(self) -> tuple[Starts, int]:
        """Choose the starts, and the number of members for each."""
        schema, settings, seen = self.model.schema, self.settings, self.seen
        if self.inputs is None:
            return no_starts(schema, settings), settings.members or DEFAULT_SAMPLES
        starts = choose_starts(
            self.inputs, schema, settings, seen.static, seen.input_mask, self.forcing
        )
        own = starts.series.counts[1] if starts.series.has_members else DEFAULT_MEMBERS
        return starts, settings.members or own

    def _digest(self, starts: Starts) -> str:
        """Hash the weights and the first start."""
        tensors = {name: x.cpu() for name, x in self.model.state_dict().items()}
        return checksum({}, tensors | {"start": torch.from_numpy(starts.states(0, np.arange(1)))})


def _ensemble(
    starts: Starts,
    frame: xr.Dataset,
    shape: tuple[int, ...],
    parts: Iterator[Part],
    path: Path | None,
    attrs: dict[str, Any],
) -> xr.Dataset:
    layout, dtype = starts.schema.outputs, starts.series.dtype
    if path is None:
        values = np.empty(shape, dtype)
        _fill(list(np.moveaxis(values, 3, 0)), shape[1], parts)
        return with_fields(frame, layout, ("case", "member", "time"), values).assign_attrs(attrs)
    sizes = dict(zip(("case", "member", "time"), shape, strict=False))
    with open_writer(path, frame, layout, sizes, dtype) as (fields, stored):
        _fill(fields, shape[1], parts)
        stored.update(attrs)
    return open_output(path)


def _require_room(size: int, path: Path | None) -> None:
    if path is None:
        require_memory(size, "this ensemble", "give an output file, or ask for fewer members")
    else:
        require_disk(size, path)


def _counted(
    parts: Iterator[Part], total: int, attrs: dict[str, Any], on_progress: Progress | None
) -> Iterator[Part]:
    """Pass the `parts` on, and then note their cost in `attrs`."""
    calls, seconds, done = 0, 0.0, 0
    for part in parts:
        yield part
        calls, seconds, done = calls + part.calls, seconds + part.seconds, done + len(part.values)
        if on_progress:
            on_progress(done / total)
    mean = calls / done
    attrs["network_calls"] = int(mean) if mean.is_integer() else mean
    attrs["sampling_seconds"] = seconds


def _watched(
    parts: Iterator[Part], watch: Watch, shape: tuple[int, ...], attrs: dict[str, Any]
) -> Iterator[Part]:
    """Pass the `parts` on, and then note in `attrs` if members diverged."""
    cases, members, steps = shape[:3]
    yield from watch.over(parts, steps)
    if warning := watch.warning(cases * members):
        attrs["warnings"] = "\n".join([*attrs.get("warnings", "").splitlines(), warning])
        attrs |= watch.attrs()


def _fill(fields: Sequence[Any], members: int, parts: Iterator[Part]) -> None:
    """Put the `parts` into arrays `(case, member, time, *space)`."""
    for part in parts:
        last = part.first + len(part.values)
        for case in range(part.first // members, (last - 1) // members + 1):
            low, high = max(part.first, case * members), min(last, (case + 1) * members)
            values = part.values[low - part.first : high - part.first]
            places = case, slice(low - case * members, high - case * members), part.step
            for channel, field in enumerate(fields):
                field[places] = values[:, channel]
