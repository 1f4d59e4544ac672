"""From the user's data to training windows, in one pass over it."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eddycast.core.calendars import Clock, periods_in, spanned_cycles
from eddycast.core.errors import InputError
from eddycast.core.layout import CONSTRAINTS, Layout
from eddycast.core.limits import memory_limit
from eddycast.core.schema import Schema
from eddycast.data.constraints import constraint_measures, wanted_constraints, with_constraints
from eddycast.data.copies import with_copies
from eddycast.data.frames import Frames, frames_of_forcing, run_numbers, static_frames, survey
from eddycast.data.leads import by_frame, frame_pairs, lead_of
from eddycast.data.masks import Masks, require_masks_in_inputs
from eddycast.data.regrid import Regrid
from eddycast.data.roles import Roles, read_roles
from eddycast.data.windows import Stores, Timetable, TrainingWindows
from eddycast.io.options import DataOptions
from eddycast.io.output_names import check_names
from eddycast.io.parameters import choose_parameters
from eddycast.io.reader import Source
from eddycast.io.series import Series, shared_coordinates

# A first harmonic bridges the rest of a cycle of which a record spans this share.
SPANNED = 0.75


def load_windows(
    source: Source,
    options: DataOptions,
    inputs_from: Source | None = None,
    forcing_from: Source | None = None,
) -> TrainingWindows:
    return make_windows(
        read_roles(source, options, inputs_from, forcing_from), options, stored=True
    )


def make_windows(roles: Roles, options: DataOptions, stored: bool = False) -> TrainingWindows:
    """Unless their frames are `stored`, the windows can only be counted."""
    stores = _stores(roles, options) if stored else (None,) * 4
    input_store, output_store, static_store, forcing_store = stores
    leads = _leads(roles, options)
    wanted = () if options.unconditional else options.parameters
    varying, constants = choose_parameters(roles.outputs, wanted)
    for found in (varying, constants) if wanted is None else ():
        found.pop("end_time", None)  # the lead time says all that it does
    outputs = _shared_layout(roles, options)
    laws = wanted_constraints(outputs, options)
    measures = constraint_measures(outputs, laws)
    ends = starts = survey(roles.outputs, output_store, measures)
    if roles.differ:
        measures = constraint_measures(roles.inputs[0].layout, {"conserved": laws["conserved"]})
        starts = survey(roles.inputs, input_store, measures)
    fixed = survey(roles.static, static_store, {}).digests if roles.static else np.empty(0, int)

    forced = survey(roles.forcing, forcing_store, {}) if roles.forcing else None
    forcing_frames = frames_of_forcing(roles.outputs, roles.forcing) if forced else None
    known = ends.present & forced.present[forcing_frames] if forced else ends.present

    frames = frame_pairs(roles.outputs, starts.present, known, leads, options.history or 1)
    lead, lead_times = lead_of(roles.outputs, frames, leads)
    masks = Masks.of(roles.outputs, ends)
    input_masks = Masks.of(roles.inputs, starts) if roles.differ else masks
    mask, input_mask = masks.shared, input_masks.shared
    clock, dates = (
        _clock(roles.outputs) if options.clock and not options.unconditional else (None, None)
    )
    given = roles.inputs[0].layout
    if options.unconditional:
        if masks.differ or masks.move:
            raise InputError("its samples have different missing cells; fill them")
        given, input_mask = given.model_copy(update={"fields": ()}), None
    schema = Schema(
        outputs=outputs,
        inputs=given,
        lead=lead,
        history=options.history or 1,
        optional_past=options.history is None,
        static=roles.static[0].layout.fields if roles.static else (),
        forcing=roles.forcing[0].layout.fields if roles.forcing else (),
        clock=clock,
        parameters=tuple(varying),
        constants=constants,
        own_masks=masks.differ or input_masks.differ,
        has_holes=masks.move or input_masks.move,
        kind=roles.outputs[0].kind if options.unconditional else "fields",
        reading=options.reading().model_copy(update={"levels": outputs.levels or options.levels}),
    )
    check_names(schema)
    Regrid(given.axes, outputs.axes)  # it refuses grids that do not fit
    if mask is not None and schema.outputs.symmetries:
        raise InputError("symmetries cannot move a fixed mask; pass --symmetries ''")
    if masks.differ and roles.differ and not schema.has_holes:
        require_masks_in_inputs(schema, roles, ends)
    numbers = np.arange(len(ends.present))
    run_of_frame = run_numbers(roles.outputs, numbers)
    runs = run_of_frame[frames[:, 0]]
    windows = TrainingWindows(
        schema=schema,
        stores=Stores(input_store, output_store, static_store, forcing_store)
        if input_store
        else None,
        frames=frames,
        groups=_groups(roles.outputs)[runs],
        places=frames[:, 0],
        originals=numbers,
        static_frames=static_frames(roles.outputs, roles.static)[runs],
        lead_times=lead_times[:, None],
        parameters=np.column_stack([lead_times[:, :0], *(x[runs] for x in varying.values())]),
        digests=np.column_stack([starts.digests, ends.digests]),
        extremes=starts.extremes,
        output_extremes=ends.extremes,
        static_digests=fixed,
        forcing_digests=forced.digests if forced else np.empty(0, int),
        forcing_extremes=forced.extremes if forced else None,
        timetable=Timetable(forcing_frames, dates),
        coordinates=shared_coordinates(roles.outputs),
        mask=mask,
        input_mask=input_mask,
    )
    windows = with_copies(windows, run_of_frame, starts.uniform & ends.uniform)
    return with_constraints(windows, options, starts, ends)


def _stores(roles: Roles, options: DataOptions) -> tuple[Frames | None, ...]:
    kinds = [*roles.outputs, *roles.static, *roles.forcing, *(roles.inputs if roles.differ else ())]
    size = sum(math.prod(series.counts) * series.frame_bytes for series in kinds)
    fits = size <= (memory_limit() if options.memory is None else options.memory * 2**30)
    scratch = None if fits else Path(options.scratch or tempfile.gettempdir()).expanduser()
    outputs = Frames(roles.outputs, scratch)
    inputs = Frames(roles.inputs, scratch) if roles.differ else outputs
    return (
        inputs,
        outputs,
        *(Frames(x, scratch) if x else None for x in (roles.static, roles.forcing)),
    )


def _clock(everything: Sequence[Series]) -> tuple[Clock | None, np.ndarray | None]:
    """Return the clock and each frame's date, if all times are dates."""
    if not all(series.times.has_dates for series in everything):
        return None, None
    calendars = [series.times.calendar for series in everything]
    moments = [by_frame(series, series.times.absolute) for series in everything]
    seconds, calendar = np.concatenate(moments), calendars[0]
    known = np.unique(seconds)
    step = float(np.median(np.diff(known))) if len(known) > 1 else np.inf
    cycles = spanned_cycles(float(np.ptp(known)), step, calendar, SPANNED)
    clock = Clock(cycles=cycles, origin=known[0] / periods_in(calendar)["year"])
    return clock, np.concatenate(
        [clock.dates(*pair) for pair in zip(moments, calendars, strict=True)]
    )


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


def _groups(everything: Sequence[Series]) -> np.ndarray:
    """Return each run's group. The members of a case are one, and otherwise each run is its own."""
    opens = [(np.indices(x.counts[:2])[1] == 0) | (not x.has_cases) for x in everything]
    return np.cumsum(np.concatenate(opens, axis=None)) - 1


def _shared_layout(roles: Roles, options: DataOptions) -> Layout:
    """Only what every file declares holds for all of them, and a symmetry must move every field."""
    first, shared = roles.outputs[0].layout, {}
    for key in ("symmetries", *CONSTRAINTS):
        bound = [*roles.outputs, *(roles.static if key == "symmetries" else ())]
        if key == "symmetries" and options.symmetries is None:
            bound += [*roles.forcing, *roles.inputs]
        declared = [getattr(series.layout, key) for series in bound]
        shared[key] = tuple(item for item in declared[0] if all(item in x for x in declared))
    if roles.inputs[0].layout.shape != first.shape:
        if options.symmetries:
            raise InputError("symmetries need inputs on the outputs' grid; drop --symmetries")
        shared["symmetries"] = ()
    if options.unconditional and options.symmetries is None:
        shared["symmetries"] = ()  # a file declares its equation's, which its states need not have
    return first.model_copy(update=shared)
