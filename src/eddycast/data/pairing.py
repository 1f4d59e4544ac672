"""Whether the runs of `--inputs-from` belong to those of the outputs, where the files can tell."""

from collections.abc import Sequence

import numpy as np

from eddycast.core.errors import InputError
from eddycast.data.regrid import Regrid
from eddycast.io.parameters import choose_parameters
from eddycast.io.runs import Run, name_of, runs_of
from eddycast.io.series import Series

LEAST_RUNS, MOST_RUNS, MOST_VALUES = 3, 1024, 2**12
# Two runs are twins if each starts most like the other. Chance gives half of all runs a twin.
TWINNED = 0.8
# Among fewer runs than this, twins must also have this correlation.
MANY_RUNS, CLOSE = 24, 0.9
# Runs with less correlation than this cannot be partners, if others have twins.
STRANGER = 0.5
# Nor can those whose correlation falls short of 1 by this many times as much as a twin's does.
FARTHER = 100


def check_pairing(inputs: Sequence[Series], outputs: Sequence[Series]) -> None:
    """Refuse inputs that were drawn with other seeds or parameters, or come in another order."""
    for given, wanted in zip(inputs, outputs, strict=True):
        ours, theirs = (x.dataset.attrs for x in (given, wanted))
        # Only `simulate` is known to draw the same starts from the same seed on every grid.
        for key in ("problem", "family", "seed") if "solver_size" in ours.keys() & theirs else ():
            if ours.get(key) != theirs.get(key):
                raise InputError(
                    f"{given.name} has the {key} {ours.get(key)} and {wanted.name} "
                    f"{theirs.get(key)}, so their runs have other starts; simulate them alike"
                )
    names = name_of(inputs), name_of(outputs)
    advice = "give both the same runs, in the same order"
    given_values, wanted_values = (choose_parameters(x, None)[0] for x in (inputs, outputs))
    for name in sorted(given_values.keys() & wanted_values.keys()):
        a, b = given_values[name], wanted_values[name]
        # A result such as the drag differs between grids, so only a reordering is proof.
        if np.allclose(np.sort(a), np.sort(b), 1e-6, 0) and not np.allclose(a, b, 1e-6, 0):
            run = int(np.argmin(np.isclose(a, b, 1e-6, 0)))
            raise InputError(
                f"run {run} has {name} {a[run]:g} in {names[0]} and {b[run]:g} in {names[1]}; "
                f"{advice}"
            )
    if pair := _swapped(runs_of(inputs)[:MOST_RUNS], runs_of(outputs)[:MOST_RUNS]):
        raise InputError(
            f"run {pair[0]} of {names[0]} starts like run {pair[1]} of {names[1]}, and not like "
            f"its own; {advice}"
        )


def _swapped(inputs: Sequence[Run], outputs: Sequence[Run]) -> tuple[int, int] | None:
    """Return two runs whose first frames are twins, though they are not partners."""
    layouts = inputs[0].series.layout, outputs[0].series.layout
    shared = [name for name in layouts[0].names if name in layouts[1].names]
    if len(inputs) < LEAST_RUNS or not shared:
        return None
    regrid, sides = Regrid(layouts[0].axes, layouts[1].axes), []
    for runs, layout in zip((inputs, outputs), layouts, strict=True):
        channels = [layout.names.index(name) for name in shared]
        states = (run.state(0)[channels] for run in runs)
        values = np.array([_thinned(regrid(x) if runs is inputs else x) for x in states], float)
        values = np.nan_to_num(values - values.mean(0))
        values /= np.maximum(values.std((0, 2), keepdims=True), np.finfo(float).tiny)
        flat = values.reshape(len(runs), -1)
        sides.append(flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-300))
    correlations = sides[0] @ sides[1].T
    own, least = 1 - correlations.diagonal(), 1 - correlations.max(1)
    strangers = (own > 1 - STRANGER) | (own > FARTHER * np.maximum(least, np.median(least)) + 1e-3)
    twins, places = correlations.argmax(1), np.arange(len(inputs))
    has_twin = correlations.argmax(0)[twins] == places
    has_twin &= (correlations.max(1) > CLOSE) | (len(inputs) >= MANY_RUNS)
    (swapped,) = np.nonzero(has_twin & strangers & (twins != places))
    if has_twin.mean() < TWINNED or not len(swapped):
        return None
    return int(swapped[0]), int(twins[swapped[0]])


def _thinned(state: np.ndarray) -> np.ndarray:
    """Return some cells of each field. An odd stride does not keep to one column."""
    return state.reshape(len(state), -1)[:, :: state.size // MOST_VALUES | 1].copy()
