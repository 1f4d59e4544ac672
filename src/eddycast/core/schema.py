"""What a model is given and what it predicts: the grid, and named variables with their roles."""

import math
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from eddycast.core.calendars import Clock
from eddycast.core.layout import Layout, Variable
from eddycast.core.options import Options
from eddycast.core.read_options import ReadOptions

Role = Literal["prognostic", "diagnostic", "forcing", "static"]


class Lead(Options):
    """How far ahead a model predicts."""

    steps: int
    """In stored time steps of the training data."""
    time: float | None = None
    """In `units`; None if the training data had no time coordinate."""
    units: str = ""
    jitter: float = 0.0
    """By what share of one step it varied in the training data, as calendar months do."""
    span: tuple[float, float] | None = None
    """The shortest and longest lead, if the model takes it as an input. `time` is the usual."""

    def matches(self, other: Self) -> bool:
        if self.time is None or other.time is None:
            return self.time is other.time
        share = max(self.jitter, other.jitter) / max(1, self.steps) + 1e-4
        return self.units == other.units and math.isclose(self.time, other.time, rel_tol=share)


class Schema(Options):
    """Training and sampling both follow it. A variable's role is where its name stands.

    A prognostic variable is among both the `inputs` and the `outputs`. A diagnostic one is only
    predicted, and forcing is only given, at the start or at the predicted time.
    Static fields are given once for a whole run.
    """

    outputs: Layout
    inputs: Layout
    """They may lie on another grid, from which they are interpolated."""
    lead: Lead
    history: int = Field(1, ge=1, le=64)
    """The number of past frames that are given."""
    optional_past: bool = False
    """Whether a start needs only the latest of them, since the user did not ask for more."""
    static: tuple[Variable, ...] = ()
    forcing: tuple[Variable, ...] = ()
    """These are known at the predicted time. A number is given in every cell."""
    clock: Clock | None = None
    parameters: tuple[str, ...] = ()
    constants: dict[str, float] = Field(default_factory=dict)
    """The parameters that had one value in all training runs."""
    own_masks: bool = False
    """Whether each run has its own empty cells, which the outputs then take from the inputs."""
    has_holes: bool = False
    """Whether the training data has empty cells that move."""
    kind: Literal["fields", "images", "points"] = "fields"
    reading: ReadOptions = Field(default_factory=ReadOptions)

    @property
    def roles(self) -> dict[str, Role]:
        roles: dict[str, Role] = dict.fromkeys(self.outputs.names, "diagnostic")
        roles |= {x: "prognostic" if x in roles else "forcing" for x in self.inputs.names}
        roles |= {field.name: "forcing" for field in self.forcing}
        return roles | {field.name: "static" for field in self.static}

    @property
    def is_unconditional(self) -> bool:
        return not self.inputs.fields

    @property
    def least_history(self) -> int:
        """A start needs so many frames."""
        return 1 if self.optional_past else self.history

    @property
    def state_count(self) -> int:
        """The number of channels in the whole history."""
        return self.history * len(self.inputs.fields)

    @property
    def given(self) -> tuple[Variable, ...]:
        """The inputs at each past frame, latest first, then the static fields and the forcing."""
        return self.inputs.fields * self.history + self.static + self.forcing

    @property
    def scalars(self) -> tuple[str, ...]:
        return ("lead time",) * (self.lead.span is not None) + self.parameters

    @property
    def sources(self) -> list[int | None]:
        """For each output, its channel among the inputs, or None if it is diagnostic."""
        names = self.inputs.names
        return [names.index(name) if name in names else None for name in self.outputs.names]

    @property
    def same_grid(self) -> bool:
        pairs = zip(self.inputs.axes, self.outputs.axes, strict=False)
        return self.inputs.shape == self.outputs.shape and all(a.same_points(b) for a, b in pairs)

    @property
    def is_autoregressive(self) -> bool:
        """Whether a prediction holds everything that the next step needs."""
        return self.same_grid and self.lead.steps > 0 and set(self.inputs.names) <= set(self.known)

    @property
    def is_step(self) -> bool:
        """Whether every output has its own start, earlier in time and on the same grid."""
        return self.same_grid and self.lead.steps > 0 and None not in self.sources

    @property
    def known(self) -> tuple[str, ...]:
        """These variables are there after a step: the outputs, and then the forcing."""
        return *self.outputs.names, *(field.name for field in self.forcing)

    def channels(self, names: Sequence[str]) -> list[int]:
        """Return the places of these variables among the outputs."""
        return [self.outputs.names.index(name) for name in names]
