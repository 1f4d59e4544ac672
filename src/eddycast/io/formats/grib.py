"""Open GRIB 1 and 2 through cfgrib, with all of a file's hypercubes in one dataset."""

import copy
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.limits import require_memory
from eddycast.io.formats.headers import require_whole_grib
from eddycast.io.formats.lazy import Key, lazy_variable
from eddycast.io.metadata import with_skipped

SUFFIXES = (".grib", ".grib1", ".grib2", ".grb", ".grb1", ".grb2", ".gb2")
CLOCKS = ("time", "step", "valid_time")
# These differ within one record: a control run from its members, an analysis from its forecast.
IGNORED_KEYS = ("dataType", "edition", "subCentre", "totalNumber")
# Parameters that ecCodes' tables lack all have the paramId 0.
EXTRA_KEYS = ("parameterCategory", "parameterNumber", "md5GridSection")


@dataclass(frozen=True)
class _Cube:
    """A hypercube holds one parameter on one kind of level."""

    name: str
    attrs: dict[str, Any]
    coords: dict[str, xr.Variable]
    messages: xr.Variable
    """Along the axes before the grid's, this gives each message's place among `ids`, or -1."""
    ids: list[Any]
    repeats: int
    grid: dict[str, int]
    array: Any
    """cfgrib's own array decodes the messages."""

    def clock(self, name: str) -> np.ndarray:
        """Return the `time` or `valid_time` of each combination of start and step."""
        return self.coords[name].set_dims(dict(self.coords["valid_time"].sizes)).values.ravel()

    @property
    def frames(self) -> int:
        """This many combinations of start and step have a message."""
        others = [dim for dim in self.messages.dims if dim not in CLOCKS]
        return int((self.messages >= 0).any(others).sum())


def open_grib(path: Path) -> xr.Dataset:
    cubes = _named_apart(list(_cubes(path)))
    skipped = {
        cube.name: f"its grid is {cube.attrs['GRIB_gridType']}, which has no rows and columns"
        for cube in cubes
        if len(cube.grid) < 2
    }
    if len(skipped) == len(cubes):
        raise InputError(f"{skipped[cubes[0].name]}; put it on a regular grid, as with cdo")
    cubes = [cube for cube in cubes if cube.name not in skipped]
    main = max(cubes, key=lambda x: (x.frames, -x.coords["valid_time"].ndim, len(x.ids)))
    coords, fields = dict(main.coords), {}
    for cube in cubes:
        fitted = _at_times_of(main, cube)
        if fitted is None or any(not _agree(main, cube, x) for x in ("latitude", "longitude")):
            what = "grid is" if fitted else "times are"
            skipped[cube.name] = f"its {what} unlike {main.name}'s; take it out with grib_copy"
            continue
        fields[cube.name] = _field(fitted, coords)
        if cube.repeats:
            reason = f"{cube.repeats} of its messages have the time and level of another"
            skipped[f"part of {cube.name}"] = reason
    return with_skipped(xr.Dataset(fields, coords), skipped)


def _cubes(path: Path) -> Iterator[_Cube]:
    """`cfgrib.open_datasets` would read the whole file again for each parameter."""
    try:
        import eccodes  # type: ignore[import-untyped]
        from cfgrib import dataset, messages  # type: ignore[import-untyped]
    except ImportError:
        raise InputError("GRIB needs the extra grib; pip install 'eddycast[grib]'") from None

    require_whole_grib(path)
    eccodes.codes_context_set_logging(_silence())
    keys = [*dataset.compute_index_keys(), *EXTRA_KEYS]
    stream = messages.FileStream(str(path.absolute()), errors="raise")
    # An index file is a pickle, so none is read or written.
    index = dataset.open_fileindex(stream, "", keys, ignore_keys=IGNORED_KEYS)
    require_memory(32 * max(index["numberOfPoints"]), "its grid", "coarsen it")
    apart = (*dataset.DATA_ATTRIBUTES_KEYS, *dataset.GLOBAL_ATTRIBUTES_KEYS, *EXTRA_KEYS)
    for part in _split(index, [key for key in apart if key in index.index_keys]):
        found = dataset.open_from_index(part, errors="raise").variables
        name = next(x for x in found if isinstance(found[x].data, dataset.OnDiskArray))
        field = found.pop(name)
        array, rank = field.data, len(field.dimensions) - field.data.geo_ndim
        places = np.full(array.shape[:rank], -1)
        for place, header in enumerate(array.field_id_index):
            places[header] = place
        yield _Cube(
            name,
            {key: x for key, x in field.attributes.items() if key != "coordinates"},
            {key: xr.Variable(x.dimensions, x.data, x.attributes) for key, x in found.items()},
            xr.Variable(field.dimensions[:rank], places),
            list(array.field_id_index.values()),
            sum(len(ids) for _, ids in part.iter_index()) - len(array.field_id_index),
            dict(zip(field.dimensions[rank:], array.shape[rank:], strict=True)),
            array,
        )


@cache
def _silence() -> TextIO:
    """ecCodes prints its errors as well as raising them."""
    return open(os.devnull, "w")


def _split(index: Any, keys: Sequence[str]) -> Iterator[Any]:
    key = next((key for key in keys if len(index[key]) > 1), None)
    if key is None:
        yield index
        return
    for value in index[key]:
        yield from _split(index.subindex({key: value}), keys)


def _named_apart(cubes: list[_Cube]) -> list[_Cube]:
    """A name that recurs gains its kind of level, or else its kind of step, or else a number."""
    for key in ("GRIB_typeOfLevel", "GRIB_stepType"):
        kinds = Counter(name for name, _ in {(cube.name, cube.attrs.get(key)) for cube in cubes})
        cubes = [
            replace(x, name=f"{x.name}_{x.attrs.get(key)}") if kinds[x.name] > 1 else x
            for x in cubes
        ]
    counts, numbers = Counter(cube.name for cube in cubes), itertools.count(1)
    return [
        replace(x, name=f"{x.name}_{next(numbers)}") if counts[x.name] > 1 else x for x in cubes
    ]


def _agree(one: _Cube, other: _Cube, name: str) -> bool:
    ours, theirs = one.coords.get(name), other.coords.get(name)
    return ours is theirs if ours is None or theirs is None else ours.equals(theirs)


def _at_times_of(main: _Cube, cube: _Cube) -> _Cube | None:
    """Fit `cube` to the times of `main`, as twice-daily rain forecasts to hourly analyses."""
    if all(_agree(main, cube, name) for name in CLOCKS):
        return cube
    own, wanted = cube.coords["valid_time"], main.coords["valid_time"]
    if not own.ndim and wanted.size > 2:  # a constant, such as the land-sea mask
        return cube
    # Among several forecasts, one valid time has several values.
    names = ["valid_time"] if wanted.ndim < 2 else ["valid_time", "time"]
    flat = (
        cube.messages.stack(frame=own.dims)
        if own.ndim
        else cube.messages.set_dims([*cube.messages.dims, "frame"])
    )
    held = (flat >= 0).any(flat.dims[:-1]).values
    labels = zip(*map(cube.clock, names), strict=True)
    places = {label: place for place, label in enumerate(labels) if held[place]}
    picks = np.array([places.get(x, -1) for x in zip(*map(main.clock, names), strict=True)])
    if len(places) < held.sum() or (picks >= 0).mean() < 0.5:
        return None
    chosen = xr.Variable(wanted.dims, picks.reshape(wanted.shape))
    messages = flat.isel(frame=chosen).where(chosen >= 0, -1)
    return replace(cube, messages=messages.transpose("number", *CLOCKS, ..., missing_dims="ignore"))


def _field(cube: _Cube, coords: dict[str, xr.Variable]) -> xr.Variable:
    """Return the field, and add its levels and members to `coords`, renamed if they differ."""
    dims, attrs = list(map(str, cube.messages.dims)), dict(cube.attrs)
    for name, own in cube.coords.items():
        if name in CLOCKS or (name in coords and coords[name].equals(own)):
            continue
        if name not in dims:
            attrs[f"GRIB_{name}"] = own.values.item()
            continue
        names = (f"{name}_{number}" if number else name for number in itertools.count())
        free = next(x for x in names if x not in coords or np.array_equal(coords[x], own))
        dims[dims.index(name)], coords[free] = free, xr.Variable(free, own.values, own.attrs)
    rank, grid = len(dims), tuple(cube.grid.values())

    def read(key: Key) -> np.ndarray:
        places = cube.messages[key[:rank]].values
        # cfgrib walks through all the messages of an array to find one, so it gets only these.
        array = copy.copy(cube.array)
        array.shape = (places.size, *grid)
        array.field_id_index = {(i,): cube.ids[x] for i, x in enumerate(places.flat) if x >= 0}
        values = array.build_array().reshape(*places.shape, *grid)
        return xr.Variable([*map(str, range(places.ndim)), *cube.grid], values)[
            ..., *key[rank:]
        ].values

    shape = (*cube.messages.shape, *grid)
    return lazy_variable([*dims, *cube.grid], shape, cube.array.dtype, read, attrs, outer=True)
