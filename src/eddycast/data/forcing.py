"""The forcing at the times that an ensemble predicts."""

from collections.abc import Sequence

import numpy as np

from eddycast.core.errors import InputError, about
from eddycast.core.schema import Schema
from eddycast.data.frames import FileFrames, frame_edges
from eddycast.data.roles import forcing_shards, require_forcing_for, series_on
from eddycast.io.concat import Shard
from eddycast.io.levels import on_one_grid
from eddycast.io.reader import Source
from eddycast.io.series import Series

Planned = tuple[Series, np.ndarray, np.ndarray]
"""Some inputs come with the frames that start, and the times `(start, 1 + step)` of each."""


def forcing_for(
    planned: Sequence[Planned], schema: Schema, source: Source | None, slack: float
) -> tuple[FileFrames | None, np.ndarray | None]:
    """Return the forcing, from its `source` or else the inputs, and its frames `(window, step)`."""
    if not schema.forcing:
        if source is not None:
            raise InputError("this model takes no forcing; drop --forcing-from")
        return None, None
    shards = [Shard(series.name, series.dataset) for series, _, _ in planned]
    if source is not None:
        names = [(field.origin or field).name for field in schema.forcing]
        shards = forcing_shards(source, names, len(planned))
    everything = [_read(shard, schema) for shard in shards]
    parts = zip(everything, frame_edges(everything), planned, strict=False)
    frames = [edge + _frames(forcing, *own, schema, slack) for forcing, edge, own in parts]
    return FileFrames(everything), np.concatenate(frames)


def _read(shard: Shard, schema: Schema) -> Series:
    names, grid = [field.name for field in schema.forcing], schema.outputs
    present = on_one_grid(shard.dataset, names, schema.reading.levels, grid).variables
    for name in (x for x in names if x not in present):
        raise InputError(shard.name, f"it lacks the forcing {name}; give that with --forcing-from")
    series = series_on(grid, shard, names, schema.reading.levels)
    if difference := series.layout.difference(grid.model_copy(update={"fields": schema.forcing})):
        raise InputError(shard.name, f"{difference}; use the same units")
    return series


def _frames(
    forcing: Series,
    runs: Series,
    starts: np.ndarray,
    labels: np.ndarray,
    schema: Schema,
    slack: float,
) -> np.ndarray:
    """Match by time, or where either side has none, by the frames' numbers."""
    require_forcing_for(forcing, runs)
    cases, members, count = *runs.counts[:2], forcing.counts[2]
    wanted = labels[:, 1:].reshape(cases, len(starts), -1)
    with about(forcing.name):
        if forcing.times.labelled and runs.times.labelled:
            clocks = (forcing.times.of_case(case % forcing.counts[0]) for case in range(cases))
            pairs = zip(clocks, wanted, strict=True)
            found = np.array([own.locate(runs.times.at(x), slack) for own, x in pairs])
        else:
            later = starts[:, None] + schema.lead.steps * np.arange(1, wanted.shape[2] + 1)
            found = np.broadcast_to(np.where(later < count, later, -1), wanted.shape)
        if (found < 0).any():
            raise InputError(
                f"its forcing lacks the time {runs.times.label(wanted[found < 0].min())}; "
                "give later forcing with --forcing-from, or choose an earlier --start"
            )
    case, _, member, _ = np.ix_(range(cases), [0], range(members), [0])
    places = case % forcing.counts[0], member % forcing.counts[1], found[:, :, None]
    return np.ravel_multi_index(places, forcing.counts).reshape(-1, wanted.shape[2])
