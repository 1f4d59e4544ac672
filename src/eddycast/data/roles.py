"""Which variables of the training data are learned, which are given, and which are static."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eddycast.core.errors import InputError, about, reading
from eddycast.core.layout import Layout
from eddycast.data.pairing import check_pairing
from eddycast.io.axes import ancillary_variables, numeric_variables
from eddycast.io.concat import Shard
from eddycast.io.metadata import metadata_of
from eddycast.io.options import DataOptions
from eddycast.io.reader import Source, all_to_series, open_shards, to_series
from eddycast.io.series import Series


@dataclass(frozen=True)
class Roles:
    """One Series of each kind for each shard of the data. Inputs and outputs share their frames."""

    outputs: list[Series]
    inputs: list[Series]
    static: list[Series]
    apart: bool
    """Whether the inputs come from other files."""

    @property
    def differ(self) -> bool:
        return self.inputs is not self.outputs


def read_roles(source: Source, options: DataOptions, inputs_from: Source | None) -> Roles:
    steady = options.model_copy(update={"lead": 0}) if inputs_from is not None else options
    shards = open_shards(source, steady)
    outputs = inputs = all_to_series(shards, options)
    if options.unconditional:
        if inputs_from is not None:
            raise InputError("an --unconditional model is given nothing; drop --inputs-from")
        return Roles(outputs, outputs, [], False)
    names = options.inputs or metadata_of(shards[0].dataset, "inputs")
    if inputs_from is not None or (names and tuple(names) != outputs[0].layout.names):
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
    static = _static_names(outputs[0], inputs[0], options.static)
    fixed = options.model_copy(update={"fields": static, "frames": ":"})
    still = [static_series(x, fixed, outputs[0].layout) for x in shards if static]
    return Roles(outputs, inputs, still, inputs_from is not None)


def static_series(shard: Shard, options: DataOptions, grid: Layout) -> Series:
    """The static fields that `options` name, which must lie on the `grid`."""
    sizes, dataset = dict(zip(grid.dims, grid.shape, strict=True)), shard.dataset
    for name in set(options.fields or ()) & set(dataset.data_vars):
        field = dataset.variables[name]
        if sizes.keys() - set(field.dims) and sizes.keys() <= set(dataset.dims):
            with reading(shard.name):  # a profile holds all along the other axes
                dataset = dataset.assign({name: field.set_dims(sizes | dict(field.sizes))})
    shard = Shard(shard.name, dataset)
    series = to_series(shard, options)
    series = to_series(
        shard, options, like=grid.model_copy(update={"fields": series.layout.fields})
    )
    if series.counts[2] > 1:
        raise InputError(f"{series.name}: a static field changes in time; give it in --inputs")
    return series


def _in_step(inputs: Series, outputs: Series) -> Series:
    """`inputs` at the times of `outputs`."""
    with about(inputs.name):
        if inputs.counts[:2] != outputs.counts[:2]:
            raise InputError(f"it has other runs than {outputs.name}; give both the same")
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
    taken += tuple(ancillary_variables(outputs.dataset))
    allowed = space | {outputs.dims.case, outputs.dims.member}
    return tuple(
        name
        for name, variable in numeric_variables(outputs.dataset).items()
        if space <= set(variable.dims) <= allowed and name not in taken
    )
