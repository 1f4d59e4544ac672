"""Read paths, xarray objects and arrays as Series."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError, reading, warn
from eddycast.core.files import PathLike
from eddycast.core.layout import Layout
from eddycast.core.limits import require_memory
from eddycast.core.read_options import ReadOptions
from eddycast.io.axes import Dimensions, choose_fields, identify, widest
from eddycast.io.combine import combine
from eddycast.io.concat import Shard, along_runs, members_joined, split_padded
from eddycast.io.dims import by_channel, point_dims, with_named_axes
from eddycast.io.formats import images, open_path, split_group
from eddycast.io.formats.arrays import NAMELESS, from_arrays
from eddycast.io.formats.headers import require_sane_shape
from eddycast.io.grid import aligned, ordered_like, read_layout
from eddycast.io.levels import expanded, on_one_grid, require_levels
from eddycast.io.metadata import metadata_of, with_skipped
from eddycast.io.options import DataOptions, pick_frames
from eddycast.io.paths import expand
from eddycast.io.series import Series
from eddycast.io.timeline import Timeline

Source = PathLike | xr.Dataset | xr.DataArray | np.ndarray | Mapping[str, Any] | Sequence["Source"]
"""Data is a file, glob or folder, an xarray object, an array, arrays by name, or a list."""

MAX_FRAMES = 10**8
NO_NUMBERS = "it holds no real numbers"


def read(
    source: Source,
    options: DataOptions | None = None,
    like: Layout | None = None,
    remembered: ReadOptions | None = None,
) -> Series:
    """Return all of `source` as one Series, as `read_all` reads its parts."""
    options = options or DataOptions()
    shards = open_shards(source, options, like, remembered)
    with reading(shards[0].name):
        runs = along_runs(shards)
    return to_series(runs, options, like)


def read_all(
    source: Source,
    options: DataOptions,
    like: Layout | None = None,
    remembered: ReadOptions | None = None,
    crop: bool = False,
) -> list[Series]:
    """Return a Series for each run or set of runs. They may differ in their times.

    With `like`, take that layout's fields and axis order, and no other grid, though with `crop`
    it may be cut from a larger one. `remembered` are a model's options, used where they fit.
    """
    shards = open_shards(source, options, like, remembered)
    with reading(shards[0].name):
        joined = members_joined(shards)
    return all_to_series(joined, options, like, crop)


def all_to_series(
    shards: Sequence[Shard], options: DataOptions, like: Layout | None = None, crop: bool = False
) -> list[Series]:
    first = to_series(shards[0], options, like, crop)
    return [first, *(to_series(shard, options, first.layout, crop) for shard in shards[1:])]


def open_shards(
    source: Source,
    options: DataOptions,
    like: Layout | None = None,
    remembered: ReadOptions | None = None,
) -> list[Shard]:
    """Open the datasets of `source`, each with whole runs and named axes."""
    remembered = remembered or ReadOptions()
    opening = ReadOptions(
        dims=options.dims or remembered.dims, grid=options.grid or remembered.grid
    )
    wanted = [(x.origin or x).name for x in like.fields] if like else options.fields
    space = like.dims if like else ()
    datasets, skipped = _without_generated(list(_datasets(source, opening)), source)
    shards, first = [], None
    for name, dataset in datasets:
        with reading(name):
            require_sane_shape("it", dataset.sizes.values())
            dims = options.dims or (point_dims(dataset) if options.unconditional else None)
            named = with_named_axes(dataset, dims, wanted, remembered.dims, space)
            first = named if first is None else first
            shards.append(Shard(name, by_channel(ordered_like(named, first))))
        skipped |= metadata_of(dataset, "skipped") or {}
    if not shards:
        raise InputError("no data was given")
    with reading(shards[0].name):
        split = options.split or (remembered.split if remembered.split == "variable" else None)
        need_times = not (like or options.lead == 0 or options.unconditional)
        runs = [run for shard in combine(shards, split, need_times) for run in split_padded(shard)]
    kept = {NAMELESS, "start_time"}.union(*(shard.dataset.variables for shard in runs))
    for shard in shards:
        for lost in shard.dataset.data_vars.keys() - kept:
            is_number = shard.dataset.variables[lost].dtype.kind in "biuf"
            skipped[str(lost)] = "it cannot be joined across the files" if is_number else NO_NUMBERS
    return [Shard(runs[0].name, with_skipped(runs[0].dataset, skipped)), *runs[1:]]


def paths_in(source: Source | None) -> Iterator[Path]:
    """Yield the files that `source` names. A group stands for the file that holds it."""
    if isinstance(source, str | os.PathLike):
        yield from (split_group(path)[0] for path in expand(source))
    elif isinstance(source, Sequence):
        for part in source:
            yield from paths_in(part)


def to_series(
    shard: Shard, options: DataOptions, like: Layout | None = None, crop: bool = False
) -> Series:
    with reading(shard.name):
        dataset, wanted = shard.dataset, like.names if like else options.fields
        if like and like.staggered:  # before any is padded at its end
            axes = (x for x in (*like.axes, *like.own_axes) if x.name not in like.levels)
            dataset = aligned(dataset, axes, crop)
        dataset = on_one_grid(dataset, wanted, options.levels, like)
        if like:
            require_levels(dataset, like)
        fields = choose_fields(dataset, wanted and expanded(dataset, wanted))
        first = widest(dataset, fields)
        if 0 in dataset[first].shape:
            raise InputError(f"{first} is empty")
        dims = identify(dataset, first, least_axes=0 if options.unconditional else 1)
        frames = math.prod(dataset.sizes[dim] for dim in dims.leading if dim)
        if frames > MAX_FRAMES:
            raise InputError(f"it has over {MAX_FRAMES:,} frames; use a part of it")
        space = like.dims if like and set(like.dims) == set(dims.space) else dims.space
        dataset = dataset.isel(dict.fromkeys(dims.single, 0))
        dataset = aligned(dataset, like.axes, crop) if like else dataset
        layout = read_layout(dataset, fields, space, options)
        if like and (difference := layout.difference(like)):
            raise InputError(f"{difference}; use data on the same grid and in the same units")

        times = _times(dataset, dims)
        if dims.time:
            order = np.argsort(times.of_case(0).values)
            order = order[np.unique(pick_frames(options.frames, len(order), "--frames"))]
            if not np.array_equal(order, np.arange(times.values.shape[-1])):
                dataset = dataset.isel({dims.time: order})
                times = Timeline(times.values[..., order], times.attrs, times.labelled)
        series = Series(shard.name, dataset, dims, layout, times)
        require_memory(16 * series.frame_bytes, "a batch of its frames", "coarsen the grid")
        return series


def _datasets(source: Source, options: ReadOptions) -> Iterator[tuple[str, xr.Dataset]]:
    parts: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(part, str | os.PathLike) for part in parts):
        paths = [path for part in parts for path in expand(part)]
        if paths and all(map(images.is_picture, paths)):
            shown = [x for x in paths if x.name != images.CONTACT_SHEET] or paths
            yield str(paths[0].parent), images.open_pictures(shown, options.grid)
            return
        for path in paths:
            with reading(str(path)):
                groups = open_path(path, options)
            yield from ((f"{path}/{group}".rstrip("/"), x) for group, x in groups.items())
    elif isinstance(source, xr.Dataset):
        yield "the dataset", source
    elif isinstance(source, xr.DataArray):
        yield "the array", source.to_dataset(name=source.name or NAMELESS)
    elif isinstance(source, Mapping):
        yield "the arrays", from_arrays({str(key): x for key, x in source.items()})
    elif isinstance(source, Sequence):
        for index, part in enumerate(source):
            for name, dataset in _datasets(part, options):
                numbered = name.startswith("the ") and len(source) > 1
                yield f"{name} {index}" if numbered else name, dataset
    elif hasattr(source, "__array__"):
        yield "the array", from_arrays({NAMELESS: source})
    else:
        raise InputError(f"{source!r:.60} is not data; give a path, an xarray object or an array")


def _without_generated(
    datasets: list[tuple[str, xr.Dataset]], source: Source
) -> tuple[list[tuple[str, xr.Dataset]], dict[str, str]]:
    """Leave out the files that a model drew, if there is other data, and say which and why."""
    drawn = {name for name, x in datasets if "network_calls" in x.attrs and os.path.exists(name)}
    others = [(name, x) for name, x in datasets if name not in drawn]
    if not others:
        return datasets, {}
    # A shell hands over the matches of a glob as if they had been named one by one.
    for part in source if isinstance(source, list | tuple) else ():
        if isinstance(part, str | os.PathLike) and str(Path(part)) in drawn:
            warn(f"{part} was drawn by a model, and is left out; give it alone to use it")
    return others, dict.fromkeys(sorted(drawn), "a model drew it")


def case_clocks(dataset: xr.Dataset, dims: Dimensions) -> list[str]:
    """Return the variables that give each case its own times."""
    names = ("valid_time", "time", "t") if dims.time else ("valid_time",)
    along = (dims.case, dims.time) if dims.time else (dims.case,)
    return [name for name in names if name in dataset and dataset.variables[name].dims == along]


def _times(dataset: xr.Dataset, dims: Dimensions) -> Timeline:
    label = dims.time or "time"
    by_case = case_clocks(dataset, dims)
    if label in dataset.coords and dataset[label].dims in ((), (dims.time,)):
        times = Timeline.of(dataset[label] if dims.time else dataset[label].expand_dims("frame"))
    elif by_case:
        times = Timeline.of(dataset[by_case[0]])
        times = times if dims.time else times.at(times.values[:, None])
        if (times.values == times.values[0]).all():
            times = times.of_case(0)
    else:
        count = dataset.sizes[dims.time] if dims.time else 1
        return Timeline(np.arange(count, dtype=np.float64), labelled=False)
    if not np.isfinite(times.values).all() or (np.diff(np.sort(times.values)) == 0).any():
        raise InputError(
            f"its {label} coordinate has missing or repeated values; drop those frames"
        )
    return times
