"""The states that an ensemble is drawn from, and the labels of what is predicted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import xarray as xr
from pydantic import BeforeValidator, Field

from eddycast.core.errors import InputError, about, unknown, warn
from eddycast.core.options import listed, split_commas
from eddycast.core.read_options import ReadOptions
from eddycast.core.schema import Schema
from eddycast.data.roles import static_series
from eddycast.io.axes import Dimensions
from eddycast.io.concat import Piece
from eddycast.io.options import DataOptions, pick_frames
from eddycast.io.parameters import values_of
from eddycast.io.reader import Source, read_all
from eddycast.io.runs import Run, file_names, runs_of
from eddycast.io.series import Index, Series
from eddycast.io.sketch import COORDINATE, as_coordinate, sketch
from eddycast.io.timeline import Timeline
from eddycast.io.writer import frame_of

MAX_ROLLOUT = 10**6


def _assignments(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return dict(part.partition("=")[::2] for part in split_commas(value))


class StartOptions(ReadOptions):
    start: str | None = Field(None, coerce_numbers_to_str=True)
    rollout: int = Field(1, ge=1, le=MAX_ROLLOUT)
    lead: int | None = Field(None, ge=1)
    """For a model that takes the lead time as an input: so many of the inputs' stored steps."""
    lead_time: float | None = Field(None, gt=0)
    """The same, in the units of the inputs' time."""
    parameters: Annotated[dict[str, float], BeforeValidator(_assignments)] = Field(
        default_factory=dict
    )
    """Values in place of the inputs' own."""


@dataclass(frozen=True)
class Starts:
    """Each output case is one run of the inputs at one of its frames."""

    schema: Schema
    runs: list[Run]
    static: list[Run] | np.ndarray | None
    """The static fields of each run, or those that all share."""
    cases: np.ndarray
    """For each start, its run."""
    frames: np.ndarray
    parameters: list[np.ndarray]
    """For each run, `(member, parameter)`."""
    times: Timeline
    """`(start, 1 + rollout)`: the time of each start, and then those that are predicted."""
    units: np.ndarray
    """For each start, how many units of `times` make one of the model's."""
    tolerance: float
    mask: np.ndarray | None
    """`(input, *space)`: the cells that held a value in training. The others are not used."""

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def series(self) -> Series:
        """The first file's runs, whose grid all share."""
        return self.runs[0].series

    @property
    def rollout(self) -> int:
        return self.times.values.shape[1] - 1

    @cached_property
    def lead_times(self) -> np.ndarray:
        """`(start, rollout)`, in the model's units."""
        return np.diff(self.times.values) / self.units[:, None]

    def given(self, cases: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The `states` and any static fields of these members, whose `cases` do not fall."""
        by_case = [(case, members[cases == case]) for case in np.unique(cases)]
        states = np.concatenate([self.states(*key) for key in by_case])
        if not self.schema.static:
            return states, None
        return states, np.concatenate([self._static_fields(*key) for key in by_case])

    def states(self, start: int, members: np.ndarray) -> np.ndarray:
        """`(member, history, input, *space)`. Members cycle through those of the inputs."""
        past = self.frames[start] - max(1, self.schema.lead.steps) * np.arange(self.schema.history)
        states = _cycled(self.runs[self.cases[start]], members, past)
        return states if self.mask is None else np.where(self.mask, states, np.nan)

    def _static_fields(self, start: int, members: np.ndarray) -> np.ndarray:
        """`(member, static, *space)`."""
        if isinstance(self.static, list):
            return _cycled(self.static[self.cases[start]], members, 0)[:, 0]
        assert self.static is not None
        return np.repeat(self.static[None], len(members), axis=0)

    def scalars(self, starts: np.ndarray, members: np.ndarray, step: int) -> np.ndarray:
        tables = (self.parameters[run] for run in self.cases[starts])
        own = np.stack([x[member % len(x)] for x, member in zip(tables, members, strict=True)])
        if self.schema.lead.span is None:
            return own
        return np.column_stack([self.lead_times[starts, step], own])

    def frame(self, members: int) -> xr.Dataset:
        """The coordinates and attributes of an ensemble with so many members."""
        times, values = self.times, self.times.values
        coords = {"start_time": times.at(values[:, 0]).variable(("case",))} | self._origins()
        if (values == values[0]).all():
            coords["time"] = times.at(values[0, 1:]).variable(("time",))
        else:
            coords["valid_time"] = times.at(values[:, 1:]).variable(("case", "time"))
        for index, name in enumerate(self.schema.parameters):
            own = [self.parameters[run][:, index] for run in self.cases]
            if any(np.ptp(x) for x in own):
                coords[name] = xr.Variable(("case", "member"), [np.resize(x, members) for x in own])
            else:
                coords[name] = xr.Variable("case", [x[0] for x in own])
        same_axes = self.schema.same_grid and self.schema.inputs.dims == self.schema.outputs.dims
        # What the training data declares of itself is no promise about these members.
        frame = frame_of(self.schema.outputs).drop_attrs(deep=False)
        return frame.assign_coords((self.series.coords if same_axes else {}) | coords).assign_attrs(
            {f"read_{key}": ",".join(map(str, listed(x))) for key, x in self.schema.reading if x},
            time_tolerance=self.tolerance,
            lead_steps=self.schema.lead.steps,
        )

    def _origins(self) -> dict[str, xr.Variable]:
        """Where each case came from, so that it can be scored against the right run."""
        names = np.array(file_names(self.runs))
        found = {
            "source": xr.Variable("case", names[self.cases]),
            "source_case": xr.Variable("case", self.cases),
        }
        # At lead 0 the inputs are other data than the reference.
        if self.schema.lead.steps:
            starts = zip(self.cases, self.frames, strict=True)
            sketches = [sketch(self.runs[run].state(frame)) for run, frame in starts]
            found[COORDINATE] = as_coordinate(sketches, self.series.layout)
        return found


def _cycled(run: Run, members: np.ndarray, frames: Index) -> np.ndarray:
    stored, places = np.unique(members % run.members, return_inverse=True)
    return run.read(stored, frames)[places]


def no_starts(schema: Schema, options: StartOptions) -> Starts:
    """For an unconditional model: one case with no fields."""
    for name, value in options:
        if name in StartOptions.model_fields and value != getattr(StartOptions(), name):
            raise InputError(f"an unconditional model starts from nothing; drop {name}")
    times, first = Timeline(np.zeros(1), labelled=False), np.zeros(1, int)
    series = Series(
        "nothing", xr.Dataset(), Dimensions(None, None, None, (), ()), schema.inputs, times
    )
    runs, labels = runs_of([series]), times.at(np.zeros((1, 2)))
    return Starts(
        schema, runs, None, first, first, [np.empty((1, 0))], labels, np.ones(1), 0.0, None
    )


def choose_starts(
    inputs: Source,
    schema: Schema,
    options: StartOptions,
    known_static: np.ndarray | None,
    mask: np.ndarray | None,
) -> Starts:
    """By default runs start from their first frame, and a lone trajectory from its last.

    `known_static` serves if the inputs have no static fields.
    """
    if options.rollout > 1 and not schema.is_autoregressive:
        raise InputError("--rollout needs a model that predicts all of its inputs, later in time")
    if (options.lead or options.lead_time) and schema.lead.span is None:
        raise InputError("this model has one lead time; use --rollout, or train with --lead all")
    if options.lead and options.lead_time:
        raise InputError("give either --lead or --lead-time, not both")
    reading = DataOptions(**dict(options.reading()), symmetries=())
    everything = read_all(inputs, reading, like=schema.inputs, remembered=schema.reading)
    first = everything[0]
    lone = len(everything) == 1 and not (first.has_cases or first.has_members)
    frames: list[np.ndarray] = []
    static: list[Run] = []
    labels, units, parameters, tolerance, count = [], [], [], 0.0, 0
    for series in everything:
        with about(series.name):
            runs, picked = series.counts[0], _frames(series, schema, options.start, lone)
            count += runs * len(picked)
            if count * options.rollout > 100 * MAX_ROLLOUT:
                raise InputError(f"it would give over {100 * MAX_ROLLOUT:,} times; lower --rollout")
            rows = range(runs if series.times.values.ndim > 1 else 1)
            found = [_labels(series.times.of_case(row), picked, schema, options) for row in rows]
            own = np.concatenate([x for x, _ in found] * (runs // len(found)))
            labels.append(first.times.converted(series.times.at(own)))
            unit = np.array([0.0, series.times.per_model_unit(schema.lead)])
            units += [np.ptp(first.times.converted(series.times.at(unit)))] * len(own)
            frames += [picked] * runs
            tolerance = max(tolerance, found[0][1])
            static += _static(series, schema, known_static if not static else None)
            parameters += list(_parameters(series, schema, options.parameters))
    if static and len(static) < len(frames):
        raise InputError(f"{first.name} lacks the static fields that the other inputs have")
    return Starts(
        schema=schema,
        runs=runs_of(everything),
        static=static or known_static,
        cases=np.repeat(np.arange(len(frames)), [len(x) for x in frames]),
        frames=np.concatenate(frames),
        parameters=parameters,
        times=first.times.at(np.concatenate(labels)),
        units=np.array(units),
        tolerance=tolerance,
        mask=mask,
    )


def _frames(series: Series, schema: Schema, start: str | None, lone: bool) -> np.ndarray:
    stride = max(1, schema.lead.steps)
    first = (schema.history - 1) * stride
    default = f"{first}:" if not schema.lead.steps else "-1" if lone else str(first)
    needs = f"the model needs {schema.history} frames, {stride} steps apart, up to each start"
    if series.counts[2] <= first:
        raise InputError(f"{needs}; give it more frames")
    picked = np.unique(pick_frames(start or default, series.counts[2], "--start"))
    if picked[0] < first:
        raise InputError(f"{needs}; pass --start {first} or later")
    if first and series.times.labelled and schema.lead.time:
        past = np.atleast_2d(series.times.values)[
            :, picked[:, None] - stride * np.arange(schema.history)
        ]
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


def _labels(
    times: Timeline, frames: np.ndarray, schema: Schema, options: StartOptions
) -> tuple[np.ndarray, float]:
    """`(frame, 1 + rollout)`, and their tolerance."""
    lead, starts = schema.lead, times.values[frames, None]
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


def _static(series: Series, schema: Schema, known: np.ndarray | None) -> list[Run]:
    """The static fields of each run, or none if the `known` ones serve."""
    names = tuple(field.name for field in schema.static)
    missing = [name for name in names if name not in series.dataset.data_vars]
    if len(missing) == len(names) and (known is not None or not names):
        return []
    if missing:
        raise InputError(f"it lacks the static field {missing[0]}, which the model needs")
    options = DataOptions(fields=names, symmetries=())
    static = static_series(Piece(series.name, series.dataset), options, schema.outputs)
    if difference := static.layout.difference(
        schema.outputs.model_copy(update={"fields": schema.static})
    ):
        raise InputError(f"{difference}; use the same units")
    return runs_of([static]) * (series.counts[0] // static.counts[0])


def _parameters(series: Series, schema: Schema, given: dict[str, float]) -> np.ndarray:
    for name in given.keys() - set(schema.parameters):
        if not schema.parameters:
            raise InputError("this model takes no parameters; drop --parameters")
        raise unknown("parameter", name, schema.parameters)
    table = np.empty((*series.counts[:2], len(schema.parameters)))
    for index, name in enumerate(schema.parameters):
        values = given.get(name, values_of(series, name))
        if values is None:
            raise InputError(f"it lacks the parameter {name}; pass --parameters {name}=VALUE")
        table[..., index] = values
    return table
