"""The states that an ensemble is drawn from, and the labels of what is predicted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError, about, unknown, warn
from eddycast.core.schema import Lead, Schema
from eddycast.data.forcing import forcing_for
from eddycast.data.frames import FileFrames, run_numbers, static_frames
from eddycast.data.options import MAX_ROLLOUT, StartOptions
from eddycast.data.roles import static_series
from eddycast.data.windows import Stores, Timetable, Windows
from eddycast.io.axes import Dimensions
from eddycast.io.concat import Shard
from eddycast.io.options import DataOptions, pick_frames
from eddycast.io.parameters import parameter_values
from eddycast.io.reader import Source, read_all
from eddycast.io.runs import Run, runs_of
from eddycast.io.series import Series
from eddycast.io.timeline import Timeline


@dataclass(frozen=True)
class Starts:
    """Each output case is one run of the inputs at one of its frames."""

    windows: Windows
    """They have no targets. A start has one for each member of its run."""
    runs: list[Run]
    cases: np.ndarray
    """For each start, its run."""
    frames: np.ndarray
    times: Timeline
    """`(start, 1 + rollout)`: the time of each start, and then those that are predicted."""
    tolerance: float

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def schema(self) -> Schema:
        return self.windows.schema

    @property
    def series(self) -> Series:
        """The first file's runs, whose grid all share."""
        return self.runs[0].series

    @property
    def rollout(self) -> int:
        return self.times.values.shape[1] - 1

    @cached_property
    def edges(self) -> np.ndarray:
        """Each start's first window, and then the number of all."""
        return np.cumsum([0, *(self.runs[run].members for run in self.cases)])

    def picks(self, starts: np.ndarray | int, members: np.ndarray) -> np.ndarray:
        """Return the windows of these members, which cycle through those of the inputs."""
        first = self.edges[starts]
        return first + members % (self.edges[starts + 1] - first)

    def states(self, start: int, members: np.ndarray) -> np.ndarray:
        """Return `(member, frame, input, *space)`, on the inputs' own grid."""
        return self.windows.history(self.picks(start, members))


def no_starts(schema: Schema, options: StartOptions) -> Starts:
    """Return the one case of an unconditional model, which has no fields."""
    for name, value in options:
        if name in StartOptions.model_fields and value != getattr(StartOptions(), name):
            raise InputError(f"an unconditional model starts from nothing; drop {name}")
    times, first = Timeline(np.zeros(1), labelled=False), np.zeros(1, int)
    series = Series(
        "nothing", xr.Dataset(), Dimensions(None, None, None, (), ()), schema.inputs, times
    )
    stores = Stores(np.empty((1, *series.frame_shape), np.float32), None, None)
    windows = Windows(
        schema, stores, first[None], first, np.empty((1, 1, 0)), np.empty((1, 0)), None, Timetable()
    )
    return Starts(windows, runs_of([series]), first, first, times.at(np.zeros((1, 2))), 0.0)


def choose_starts(
    inputs: Source,
    schema: Schema,
    options: StartOptions,
    known_static: np.ndarray | None,
    mask: np.ndarray | None,
    forcing_from: Source | None = None,
) -> Starts:
    """By default runs start from their first frame, and a lone trajectory from its last.

    `known_static` serves if the inputs have no static fields.
    """
    _check_options(schema, options)
    reading = DataOptions(**dict(options.reading()), symmetries=())
    everything = read_all(inputs, reading, like=schema.inputs, remembered=schema.reading)
    first, store = everything[0], FileFrames(everything)
    lone = len(everything) == 1 and not (first.has_cases or first.has_members)
    static = [own for x in everything if (own := _static(x, schema, known_static))]
    if 0 < len(static) < len(everything):
        raise InputError(f"only some of the inputs have the static field {schema.static[0].name}")

    dates, labelled = [], []
    picks, times, latest, lead_times, parameters, tolerance, count = [], [], [], [], [], 0.0, 0
    for series, edge in zip(everything, store.edges, strict=False):
        cases, members, _ = series.counts
        with about(series.name):
            picked = _frames(series, schema, options.start, lone)
            count += cases * len(picked)
            if count * options.rollout > 100 * MAX_ROLLOUT:
                raise InputError(f"it would give over {100 * MAX_ROLLOUT:,} times; lower --rollout")
            labels, slack = _labels(series, picked, schema.lead, options)
            lead_times.append(_lead_times(series, labels, schema.lead))
            times.append(first.times.converted(series.times.at(labels)))
            parameters.append(_parameters(series, schema, options.parameters))
            back = _past(series, schema, picked)
            dates += [_dates(series, schema, labels, back)] if schema.clock else []
        case, frame, member = np.ix_(np.arange(cases), picked, np.arange(members))
        own = edge + np.ravel_multi_index((case, member, frame), series.counts).ravel()
        back = back.repeat(members, axis=0)
        latest.append(np.where(back < 0, -1, own[:, None] - back))
        labelled.append((series, picked, labels))
        picks += [picked] * cases
        tolerance = max(tolerance, slack)

    frames = np.concatenate(latest)
    forcing, forcing_frames = forcing_for(labelled, schema, forcing_from, tolerance)
    runs = run_numbers(everything, frames[:, 0])
    known = None if known_static is None else known_static[None]
    windows = Windows(
        schema=schema,
        stores=Stores(store, None, FileFrames(static) if static else known, forcing),
        frames=frames,
        static_frames=static_frames(everything, static)[runs],
        lead_times=np.concatenate(lead_times),
        parameters=np.concatenate(parameters)[runs],
        input_mask=mask,
        timetable=Timetable(forcing_frames, np.concatenate(dates) if dates else None),
    )
    owners = np.repeat(np.arange(len(picks)), list(map(len, picks)))
    timeline = first.times.at(np.concatenate(times))
    return Starts(windows, runs_of(everything), owners, np.concatenate(picks), timeline, tolerance)


def _check_options(schema: Schema, options: StartOptions) -> None:
    if options.rollout > 1 and not schema.is_autoregressive:
        raise InputError(
            "--rollout needs a model that predicts all of its inputs, later in time; "
            "train with the others in --forcing"
        )
    if (options.lead or options.lead_time) and schema.lead.span is None:
        raise InputError("this model has one lead time; use --rollout, or train with --lead all")
    if options.lead and options.lead_time:
        raise InputError("give either --lead or --lead-time, not both")


def _frames(series: Series, schema: Schema, start: str | None, lone: bool) -> np.ndarray:
    stride = max(1, schema.lead.steps)
    first = (schema.least_history - 1) * stride
    default = f"{first}:" if not schema.lead.steps else "-1" if lone else str(first)
    needs = f"the model needs {schema.history} frames, {stride} steps apart, up to each start"
    if series.counts[2] <= first:
        raise InputError(f"{needs}; give it more frames")
    picked = np.unique(pick_frames(start or default, series.counts[2], "--start"))
    if picked[0] < first:
        raise InputError(f"{needs}; pass --start {first} or later")
    if first and series.times.labelled and schema.lead.time:
        past = series.times.values[..., picked[:, None] - stride * np.arange(schema.history)]
        steps = -np.diff(past) / series.times.per_model_unit(schema.lead)
        if not np.allclose(steps, schema.lead.time, rtol=schema.lead.jitter + 0.01, atol=0):
            raise InputError(f"{needs}, and its time step is not the model's; resample it")
    if start is None and picked[0] > first:
        last = series.times.label(series.times.values[-1])
        warn(
            f"{series.name} is one run, so the ensemble starts from its last frame, at time "
            f"{last}; to score it against this run, start earlier, as with --start {first}"
        )
    return picked


def _past(series: Series, schema: Schema, frames: np.ndarray) -> np.ndarray:
    """Return `(start, frame)`: how far back each past frame lies, or -1 if it is missing."""
    back = max(1, schema.lead.steps) * np.arange(schema.history)
    places, times = frames[:, None] - back, series.times
    is_there = np.broadcast_to(places >= 0, (series.counts[0], *places.shape))
    if schema.history > schema.least_history and times.labelled and schema.lead.time:
        steps = -np.diff(times.values[..., places.clip(0)]) / times.per_model_unit(schema.lead)
        is_even = np.isclose(steps, schema.lead.time, rtol=schema.lead.jitter + 0.01, atol=0)
        is_there = is_there & np.logical_and.accumulate(np.insert(is_even, 0, True, -1), -1)
    return np.where(is_there, back, -1).reshape(-1, schema.history)


def _dates(series: Series, schema: Schema, labels: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Return `(window, frame + step, 3)`, from each start's `labels` and its steps `back`."""
    times, clock = series.times, schema.clock
    if clock is None or not times.has_dates:
        raise InputError(
            "the model needs the date, and its times are no dates; give them units such as "
            "'hours since 2020-01-01', or train with --set clock=false"
        )
    step = times.per_model_unit(schema.lead) * (schema.lead.time or 0) / max(1, schema.lead.steps)
    seconds = times.at(np.hstack([labels[:, :1] - step * back.clip(0), labels[:, 1:]])).absolute
    return clock.dates(seconds, times.calendar).repeat(series.counts[1], axis=0)


def _labels(
    series: Series, frames: np.ndarray, lead: Lead, options: StartOptions
) -> tuple[np.ndarray, float]:
    """Return `(start, 1 + rollout)` for these frames of every case, and their tolerance."""
    rows = range(series.counts[0] if series.times.values.ndim > 1 else 1)
    found = [_case_labels(series.times.of_case(row), frames, lead, options) for row in rows]
    return np.concatenate([x for x, _ in found] * (series.counts[0] // len(rows))), found[0][1]


def _case_labels(
    times: Timeline, frames: np.ndarray, lead: Lead, options: StartOptions
) -> tuple[np.ndarray, float]:
    starts = times.values[frames, None]
    if lead.span is None:
        ends, tolerance = times.after(frames, lead, options.rollout)
        return np.hstack([starts, ends]), tolerance
    multiples = np.arange(options.rollout + 1)
    if options.lead_time:
        return starts + options.lead_time * multiples, 0.0
    # The inputs' own later times as far as they go, and then the model's usual step.
    usual = times.per_model_unit(lead) * (lead.time or lead.steps) / lead.steps
    places = frames[:, None] + (options.lead or lead.steps) * multiples
    stored = np.minimum(places, len(times.values) - 1)
    return times.values[stored] + usual * (places - stored), 0.0


def _lead_times(series: Series, labels: np.ndarray, lead: Lead) -> np.ndarray:
    """Return `(window, step, 1)` in the model's units, or `(window, step, 0)` if it takes none."""
    steps = np.diff(labels).repeat(series.counts[1], axis=0)[..., None]
    return steps[..., :0] if lead.span is None else steps / series.times.per_model_unit(lead)


def _static(series: Series, schema: Schema, known: np.ndarray | None) -> Series | None:
    """The static fields of these runs, or None if the `known` ones serve."""
    names = tuple(field.name for field in schema.static)
    missing = [name for name in names if name not in series.dataset.data_vars]
    if len(missing) == len(names) and (known is not None or not names):
        return None
    if missing:
        raise InputError(
            f"{series.name} lacks the static field {missing[0]}, which the model needs"
        )
    shard = Shard(series.name, series.dataset)
    static = static_series(shard, names, schema.outputs, DataOptions(symmetries=()))
    expected = schema.outputs.model_copy(update={"fields": schema.static})
    if difference := static.layout.difference(expected):
        raise InputError(f"{series.name}: {difference}; use the same units")
    return static


def _parameters(series: Series, schema: Schema, given: dict[str, float]) -> np.ndarray:
    """Return `(run, parameter)`."""
    for name in given.keys() - set(schema.parameters):
        if not schema.parameters:
            raise InputError("this model takes no parameters; drop --parameters")
        raise unknown("parameter", name, schema.parameters)
    table = np.empty((*series.counts[:2], len(schema.parameters)))
    for index, name in enumerate(schema.parameters):
        values = given.get(name, parameter_values(series, name))
        if values is None:
            raise InputError(f"it lacks the parameter {name}; pass --parameters {name}=VALUE")
        table[..., index] = values
    return np.concatenate(table)
