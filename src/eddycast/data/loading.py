"""From the user's data to training windows, in one pass over it."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eddycast.core.errors import InputError, about, warn
from eddycast.core.layout import CONSTRAINTS, Layout
from eddycast.core.limits import memory_limit
from eddycast.core.schema import Schema
from eddycast.data.constraints import constraint_measures, wanted_constraints, with_constraints
from eddycast.data.copies import find_copies
from eddycast.data.frames import Frames, Survey, survey
from eddycast.data.leads import frame_pairs, lead_of
from eddycast.data.regrid import Regrid
from eddycast.data.roles import Roles, read_roles
from eddycast.data.windows import Stores, TrainingWindows
from eddycast.io.options import DataOptions
from eddycast.io.output_names import check_names
from eddycast.io.parameters import choose_parameters
from eddycast.io.reader import Source
from eddycast.io.series import Series


class Caches(NamedTuple):
    inputs: Frames
    outputs: Frames
    static: Frames | None


def load_windows(
    source: Source, options: DataOptions, inputs_from: Source | None = None
) -> TrainingWindows:
    roles = read_roles(source, options, inputs_from)
    return make_windows(roles, options, _stores(roles, options))


def make_windows(
    roles: Roles, options: DataOptions, stores: Caches | None = None
) -> TrainingWindows:
    """Fill the `stores`. Without them the windows can only be counted."""
    leads = _leads(roles, options)
    wanted = () if options.unconditional else options.parameters
    varying, constants = choose_parameters(roles.outputs, wanted)
    for found in (varying, constants) if wanted is None else ():
        found.pop("end_time", None)  # the lead time says all that it does
    outputs = _shared_layout(roles, options)
    laws = wanted_constraints(outputs, options)
    measures = constraint_measures(outputs, laws)
    ends = starts = [survey(x, stores.outputs if stores else None, measures) for x in roles.outputs]
    if roles.differ:
        measures = constraint_measures(roles.inputs[0].layout, {"conserved": laws["conserved"]})
        starts = [survey(x, stores.inputs if stores else None, measures) for x in roles.inputs]
    fixed = [survey(x, stores.static if stores else None, {}) for x in roles.static]

    own = []
    for series, start, end in zip(roles.outputs, starts, ends, strict=True):
        with about(series.name):
            own.append(frame_pairs(series, start.present, end.present, leads, options.history))
    lead, lead_times = lead_of(roles.outputs, own, leads)
    frames, runs, groups = _numbered(roles.outputs, own)
    mask, outputs_vary = _mask(roles.outputs, ends)
    input_mask, inputs_vary = _mask(roles.inputs, starts)
    given = roles.inputs[0].layout
    if options.unconditional:
        if outputs_vary:
            raise InputError("its samples have different missing cells; fill them")
        given, input_mask = given.model_copy(update={"fields": ()}), None
    schema = Schema(
        outputs=outputs,
        inputs=given,
        lead=lead,
        history=options.history,
        static=roles.static[0].layout.fields if roles.static else (),
        parameters=tuple(varying),
        constants=constants,
        own_masks=outputs_vary or inputs_vary,
        kind=roles.outputs[0].kind if options.unconditional else "fields",
        reading=options.reading(),
    )
    check_names(schema)
    Regrid(given.axes, outputs.axes)  # it refuses grids that do not fit
    if mask is not None and schema.outputs.symmetries:
        raise InputError("symmetries cannot move a fixed mask; pass --symmetries ''")
    if outputs_vary and roles.differ:
        _require_masks_in_inputs(schema, roles, ends)
    extremes = np.array([found.extremes for found in starts])
    copies = find_copies(starts, ends, frames, groups)
    if copies.count:
        warn(
            f"{copies.count} of the {len(frames)} {'samples' if options.unconditional else 'pairs'}"
            " are copies, as when a run is stored twice; they stay on their originals' side of the"
            " validation split"
        )
    windows = TrainingWindows(
        schema=schema,
        stores=stores and Stores(*stores),
        frames=frames,
        groups=copies.groups,
        places=copies.places,
        originals=copies.originals,
        static_frames=_static_frames(roles)[runs],
        lead_times=lead_times[:, None],
        parameters=np.column_stack([lead_times[:, :0], *(x[runs] for x in varying.values())]),
        digests=np.column_stack([_joined_digests(starts), _joined_digests(ends)]),
        extremes=np.array([extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)]),
        static_digests=_joined_digests(fixed),
        mask=mask,
        input_mask=input_mask,
    )
    return with_constraints(windows, options, starts, ends)


def _stores(roles: Roles, options: DataOptions) -> Caches:
    kinds = [*roles.outputs, *roles.static, *(roles.inputs if roles.differ else ())]
    size = sum(math.prod(series.counts) * series.frame_bytes for series in kinds)
    fits = size <= (memory_limit() if options.memory is None else options.memory * 2**30)
    scratch = None if fits else Path(options.scratch or tempfile.gettempdir()).expanduser()
    outputs = Frames(roles.outputs, scratch)
    inputs = Frames(roles.inputs, scratch) if roles.differ else outputs
    return Caches(inputs, outputs, Frames(roles.static, scratch) if roles.static else None)


def _leads(roles: Roles, options: DataOptions) -> range:
    if options.unconditional:
        return range(1)
    if options.lead == "all":
        return range(1, 1 + (options.max_lead or 2**62))
    inputs, outputs = roles.inputs[0], roles.outputs[0]
    recurs = not roles.apart and bool(set(inputs.layout.names) & set(outputs.layout.names))
    lead = int(recurs) if options.lead is None else options.lead
    if not lead and recurs:
        raise InputError("at --lead 0 a field would predict itself; name other --inputs")
    return range(lead, lead + 1)


def _numbered(
    everything: Sequence[Series], pairs: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's frames, run and group, counted through all Series."""
    frames, runs, groups = [], [], []
    frame = run = group = 0
    for series, own in zip(everything, pairs, strict=True):
        cases, members, times = series.counts
        local = own[:, 0] // times
        frames.append(frame + own)
        runs.append(run + local)
        groups.append(group + (local // members if series.has_cases else local))
        frame, run = frame + cases * members * times, run + cases * members
        group = groups[-1].max() + 1
    return np.concatenate(frames), np.concatenate(runs), np.concatenate(groups)


def _static_frames(roles: Roles) -> np.ndarray:
    """For each run, its frame among the static fields."""
    frames, first = [], 0
    for index, series in enumerate(roles.outputs):
        counts = roles.static[index].counts[:2] if roles.static else (1, 1)
        own = first + np.arange(math.prod(counts)).reshape(counts)
        frames.append(np.broadcast_to(own, series.counts[:2]).ravel())
        first += own.size
    return np.concatenate(frames)


def _joined_digests(surveys: Sequence[Survey]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *(found.digests.ravel() for found in surveys)])


def _shared_layout(roles: Roles, options: DataOptions) -> Layout:
    """Only what every file declares holds for all of them, and a symmetry must move every field."""
    first, shared = roles.outputs[0].layout, {}
    for key in ("symmetries", *CONSTRAINTS):
        bound = [*roles.outputs, *(roles.static if key == "symmetries" else ())]
        bound += roles.inputs if key == "symmetries" and options.symmetries is None else []
        declared = [getattr(series.layout, key) for series in bound]
        shared[key] = tuple(item for item in declared[0] if all(item in x for x in declared))
    if roles.inputs[0].layout.shape != first.shape:
        if options.symmetries:
            raise InputError("symmetries need inputs on the outputs' grid; drop --symmetries")
        shared["symmetries"] = ()
    if options.unconditional and options.symmetries is None:
        shared["symmetries"] = ()  # a file declares its equation's, which its states need not have
    return first.model_copy(update=shared)


def _mask(
    everything: Sequence[Series], surveys: Sequence[Survey]
) -> tuple[np.ndarray | None, bool]:
    """The cells that hold a value, if all runs have the same holes; and whether runs differ."""
    patterns: set[int] = set()
    for series, found in zip(everything, surveys, strict=True):
        usual = np.take_along_axis(found.holes, found.present.argmax(-1)[..., None], -1)
        for case, member, frame in np.argwhere(found.present & (found.holes != usual))[:1]:
            raise InputError(
                f"{series.name}: its missing cells differ between frames, first at frame {frame} "
                f"of run {case * series.counts[1] + member}; fill them, or mask them throughout"
            )
        patterns.update(np.unique(found.holes[found.present]).tolist())
    if len(patterns) > 1 or patterns == {0}:
        return None, len(patterns) > 1
    return ~np.isnan(everything[0].read(*np.argwhere(surveys[0].present)[0])[0, 0, 0]), False


def _require_masks_in_inputs(schema: Schema, roles: Roles, surveys: Sequence[Survey]) -> None:
    sources = [source or 0 for source in schema.sources]
    regrid = Regrid(schema.inputs.axes, schema.outputs.axes)
    for inputs, outputs, found in zip(roles.inputs, roles.outputs, surveys, strict=True):
        for run in np.ndindex(*outputs.counts[:2]):
            place = (*run, int(found.present[run].argmax()))
            given = regrid(inputs.read(*place)[0, 0])[0, sources]
            if (np.isnan(given) != np.isnan(outputs.read(*place)[0, 0, 0])).any():
                raise InputError(
                    f"{outputs.name}: its runs have different missing cells, and the inputs do "
                    "not show where; mask the inputs alike, or fill the outputs"
                )
