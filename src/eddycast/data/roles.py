"""Which variables of the training data are learned, which are given, and which are static."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eddycast.core.errors import InputError, about, reading
from eddycast.core.layout import Layout
from eddycast.data.pairing import check_pairing
from eddycast.io.axes import ancillary_variables, default_fields, numeric_variables
from eddycast.io.concat import Shard
from eddycast.io.levels import expanded, on_one_grid, space_dims
from eddycast.io.metadata import metadata_of
from eddycast.io.options import DataOptions, pick_frames
from eddycast.io.reader import Source, all_to_series, open_shards, to_series
from eddycast.io.series import Series


@dataclass(frozen=True)
class Roles:
    """One Series of each kind for each shard of the data. Inputs and outputs share their frames."""

    outputs: list[Series]
    inputs: list[Series]
    static: list[Series]
    forcing: list[Series]
    apart: bool
    """Whether the inputs come from other files."""

    @property
    def differ(self) -> bool:
        return self.inputs is not self.outputs


def read_roles(
    source: Source,
    options: DataOptions,
    inputs_from: Source | None,
    forcing_from: Source | None = None,
) -> Roles:
    steady = options.model_copy(update={"lead": 0}) if inputs_from is not None else options
    shards = open_shards(source, steady)
    forced = options.forcing or metadata_of(shards[0].dataset, "forcing") or ()
    if forcing_from is not None and not forced:
        raise InputError("--forcing-from needs the variables' names in --forcing")
    if forced:
        options = options.model_copy(update={"fields": _unforced(shards[0], options, forced)})
    outputs = inputs = all_to_series(shards, options)
    if options.unconditional:
        if inputs_from is not None:
            raise InputError("an --unconditional model is given nothing; drop --inputs-from")
        return Roles(outputs, outputs, [], [], False)
    names = options.inputs or metadata_of(shards[0].dataset, "inputs")
    if inputs_from is not None or (
        names and outputs[0].layout.fields_of(names) != outputs[0].layout.names
    ):
        given = options.model_copy(update={"fields": names, "periodic": None, "symmetries": None})
        given_shards = shards
        if inputs_from is not None:
            given_shards = open_shards(inputs_from, steady.model_copy(update={"fields": names}))
            given = given.model_copy(update={"frames": ":"})
        if len(given_shards) != len(shards):
            raise InputError(
                f"the inputs come in {len(given_shards)} sets of runs and the outputs in "
                f"{len(shards)}; split them alike"
            )
        inputs = [
            _in_step(*x) for x in zip(all_to_series(given_shards, given), outputs, strict=True)
        ]
        if inputs_from is not None:
            check_pairing(inputs, outputs)
    grid, forcing = outputs[0].layout, []
    if forced:
        own = shards if forcing_from is None else forcing_shards(forcing_from, forced, len(shards))
        found = (series_on(grid, x, forced, options.levels) for x in own)
        forcing = [_for_runs(*pair, options.frames) for pair in zip(found, outputs, strict=True)]
    static = _static_names(outputs[0], inputs[0], options.static)
    still = [static_series(x, static, grid, options) for x in shards if static]
    return Roles(outputs, inputs, still, forcing, inputs_from is not None)


def _unforced(shard: Shard, options: DataOptions, forced: Sequence[str]) -> tuple[str, ...]:
    """Return the fields to predict, which by default are all but the forcing."""
    with reading(shard.name):
        dataset = on_one_grid(shard.dataset, options.fields, options.levels, None)
        names, given = options.fields or default_fields(dataset), expanded(dataset, forced)
    if options.fields and (both := set(expanded(dataset, names)) & set(given)):
        raise InputError(f"{min(both)} is in both --fields and --forcing; leave it out of one")
    if not (left := tuple(name for name in names if name not in given)):
        raise InputError("every field is in --forcing, so nothing is left to predict")
    return left


def forcing_shards(source: Source, names: Sequence[str], count: int) -> list[Shard]:
    """Open the forcing for so many sets of runs. A single one serves them all."""
    shards = open_shards(source, DataOptions(fields=tuple(names), lead=0))
    if len(shards) not in (1, count):
        raise InputError(
            f"the forcing comes in {len(shards)} sets of runs and the data in {count}; "
            "give one for all, or one for each"
        )
    return shards * (count // len(shards))


def series_on(
    grid: Layout,
    shard: Shard,
    names: Sequence[str],
    levels: Sequence[str] | None = None,
    symmetries: Sequence[str] | None = (),
) -> Series:
    """Read these variables on the `grid`. A profile or a number holds all along the other axes."""
    with reading(shard.name):
        dataset = on_one_grid(shard.dataset, names, levels, grid)
        names, sizes = expanded(dataset, names), dict(zip(grid.dims, grid.shape, strict=True))
        dataset = dataset.reset_coords(set(names) & (dataset.coords.keys() - dataset.dims))
        for name in set(names) & set(dataset.data_vars):
            field = dataset.variables[name]
            if sizes.keys() - set(field.dims) and len(space_dims(dataset, field)) < len(sizes):
                own = {dim: dataset.sizes.get(dim, size) for dim, size in sizes.items()}
                dataset = dataset.assign({name: field.set_dims(dict(field.sizes) | own)})
    shard = Shard(shard.name, dataset)
    options = DataOptions.parse({"fields": names, "levels": (), "symmetries": symmetries})
    fields = to_series(shard, options).layout.fields
    return to_series(shard, options, like=grid.model_copy(update={"fields": fields}))


def static_series(shard: Shard, names: Sequence[str], grid: Layout, options: DataOptions) -> Series:
    series = series_on(grid, shard, names, options.levels, options.symmetries)
    if series.counts[2] > 1:
        raise InputError(f"{series.name}: a static field changes in time; give it in --forcing")
    return series


def _for_runs(forcing: Series, outputs: Series, frames: str) -> Series:
    """Return the `forcing` at the times of the `outputs`, which are these `frames` of the data."""
    require_forcing_for(forcing, outputs)
    by_time = all(x.times.labelled and x.times.values.ndim == 1 for x in (forcing, outputs))
    if not by_time:
        picks = np.unique(pick_frames(frames, forcing.counts[2], "--frames"))
        forcing = replace(forcing, dataset=forcing.dataset.isel({forcing.dims.time: picks}))
    return _at_times(forcing, outputs)


def require_forcing_for(forcing: Series, runs: Series) -> None:
    with about(forcing.name):
        if forcing.dims.time is None:
            raise InputError(
                f"the forcing {forcing.layout.names[0]} has no time axis; use --static"
            )
        if any(
            own not in (1, count)
            for own, count in zip(forcing.counts, runs.counts[:2], strict=False)
        ):
            raise InputError(f"its forcing has other runs than {runs.name}; give one, or the same")


def _in_step(inputs: Series, outputs: Series) -> Series:
    if inputs.counts[:2] != outputs.counts[:2]:
        raise InputError(inputs.name, f"it has other runs than {outputs.name}; give both the same")
    return _at_times(inputs, outputs)


def _at_times(inputs: Series, outputs: Series) -> Series:
    """Return the `inputs` at the times of the `outputs`."""
    with about(inputs.name):
        ours, theirs = inputs.times, outputs.times
        if not (ours.labelled and theirs.labelled) or max(ours.values.ndim, theirs.values.ndim) > 1:
            if inputs.counts[2] != outputs.counts[2]:
                raise InputError(f"it has another number of frames than {outputs.name}")
            return inputs
        frames = ours.locate(theirs, 0.0)
        if (frames < 0).any():
            missing = theirs.label(theirs.values[np.argmax(frames < 0)])
            raise InputError(f"it lacks the time {missing}; leave that out with --frames")
    dataset = inputs.dataset.isel({inputs.dims.time: frames} if inputs.dims.time else {})
    return replace(inputs, dataset=dataset, times=theirs)


def _static_names(outputs: Series, inputs: Series, wanted: Sequence[str] | None) -> tuple[str, ...]:
    """By default, the variables on the outputs' grid that have no time axis."""
    if wanted is not None or metadata_of(outputs.dataset, "static"):
        return tuple(metadata_of(outputs.dataset, "static") if wanted is None else wanted)
    if outputs.dims.time is None:
        return ()
    space, taken = set(outputs.layout.dims), outputs.layout.names + inputs.layout.names
    taken += tuple(outputs.coords)  # such as the cells' areas
    taken += tuple(ancillary_variables(outputs.dataset))
    allowed = space | {outputs.dims.case, outputs.dims.member}
    return tuple(
        name
        for name, variable in numeric_variables(outputs.dataset).items()
        if space <= set(variable.dims) <= allowed and name not in taken
    )
