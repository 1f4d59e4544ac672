"""From the user's data to training windows, in one pass over it."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.layout import CONSTRAINTS, Layout
from eddycast.core.limits import memory_limit
from eddycast.core.schema import Schema
from eddycast.data.constraints import constraint_measures, wanted_constraints, with_constraints
from eddycast.data.copies import with_copies
from eddycast.data.frames import Frames, Survey, by_series, run_numbers, static_frames, survey
from eddycast.data.leads import frame_pairs, lead_of
from eddycast.data.regrid import Regrid
from eddycast.data.roles import Roles, read_roles
from eddycast.data.windows import Stores, TrainingWindows
from eddycast.io.options import DataOptions
from eddycast.io.output_names import check_names
from eddycast.io.parameters import choose_parameters
from eddycast.io.reader import Source
from eddycast.io.series import Series


def load_windows(
    source: Source, options: DataOptions, inputs_from: Source | None = None
) -> TrainingWindows:
    return make_windows(read_roles(source, options, inputs_from), options, stored=True)


def make_windows(roles: Roles, options: DataOptions, stored: bool = False) -> TrainingWindows:
    """Unless their frames are `stored`, the windows can only be counted."""
    input_store, output_store, static_store = _stores(roles, options) if stored else (None,) * 3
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

    frames = frame_pairs(roles.outputs, starts.present, ends.present, leads, options.history)
    lead, lead_times = lead_of(roles.outputs, frames, leads)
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
    numbers = np.arange(len(ends.present))
    run_of_frame = run_numbers(roles.outputs, numbers)
    runs = run_of_frame[frames[:, 0]]
    windows = TrainingWindows(
        schema=schema,
        stores=Stores(input_store, output_store, static_store) if input_store else None,
        frames=frames,
        groups=_groups(roles.outputs)[runs],
        places=frames[:, 0],
        originals=numbers,
        static_frames=static_frames(roles.outputs, roles.static)[runs],
        lead_times=lead_times[:, None],
        parameters=np.column_stack([lead_times[:, :0], *(x[runs] for x in varying.values())]),
        digests=np.column_stack([starts.digests, ends.digests]),
        extremes=starts.extremes,
        static_digests=fixed,
        mask=mask,
        input_mask=input_mask,
    )
    windows = with_copies(windows, run_of_frame, starts.uniform & ends.uniform)
    return with_constraints(windows, options, starts, ends)


def _stores(roles: Roles, options: DataOptions) -> tuple[Frames, Frames, Frames | None]:
    kinds = [*roles.outputs, *roles.static, *(roles.inputs if roles.differ else ())]
    size = sum(math.prod(series.counts) * series.frame_bytes for series in kinds)
    fits = size <= (memory_limit() if options.memory is None else options.memory * 2**30)
    scratch = None if fits else Path(options.scratch or tempfile.gettempdir()).expanduser()
    outputs = Frames(roles.outputs, scratch)
    inputs = Frames(roles.inputs, scratch) if roles.differ else outputs
    return inputs, outputs, Frames(roles.static, scratch) if roles.static else None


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


def _mask(everything: Sequence[Series], found: Survey) -> tuple[np.ndarray | None, bool]:
    """The cells that hold a value, if all runs have the same holes; and whether runs differ."""
    presences, codes = by_series(everything, found.present), by_series(everything, found.holes)
    for series, present, holes in zip(everything, presences, codes, strict=True):
        usual = np.take_along_axis(holes, present.argmax(-1)[..., None], -1)
        for case, member, frame in np.argwhere(present & (holes != usual))[:1]:
            raise InputError(
                f"{series.name}: its missing cells differ between frames, first at frame {frame} "
                f"of run {case * series.counts[1] + member}; fill them, or mask them throughout"
            )
    patterns = np.unique(found.holes[found.present])
    if len(patterns) > 1 or not patterns[0]:
        return None, len(patterns) > 1
    return ~np.isnan(everything[0].read(*np.argwhere(presences[0])[0])[0, 0, 0]), False


def _require_masks_in_inputs(schema: Schema, roles: Roles, found: Survey) -> None:
    sources = [source or 0 for source in schema.sources]
    regrid = Regrid(schema.inputs.axes, schema.outputs.axes)
    presences = by_series(roles.outputs, found.present)
    for inputs, outputs, present in zip(roles.inputs, roles.outputs, presences, strict=True):
        for run in np.ndindex(*outputs.counts[:2]):
            place = (*run, int(present[run].argmax()))
            given = regrid(inputs.read(*place)[0, 0])[0, sources]
            if (np.isnan(given) != np.isnan(outputs.read(*place)[0, 0, 0])).any():
                raise InputError(
                    f"{outputs.name}: its runs have different missing cells, and the inputs do "
                    "not show where; mask the inputs alike, or fill the outputs"
                )
