"""Everything that decides a training run."""

import math
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from eddycast.core.errors import InputError
from eddycast.core.hardware import HARDWARE, Hardware
from eddycast.core.options import Options, Seed, merged
from eddycast.io.options import DataOptions
from eddycast.methods import Method
from eddycast.model.model import ModelOptions, method_name
from eddycast.networks import Architecture
from eddycast.ops.device import Precision
from eddycast.training.presets import with_paper_settings, with_unconditional_settings

DEFAULT_MINUTES = 3.0
PLACEMENT = HARDWARE | {"accumulate", "memory", "scratch", "log"}
"""The options that say where a run happens, and change its result only by rounding."""
MAX_STEPS, MAX_MINUTES = 10**9, 10**6
StepCount = Annotated[int, Field(ge=1, le=MAX_STEPS)]
Schedule = Literal["linear", "cosine"]


def _as_text(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


class PriorOptions(Options):
    """Where the training of a method's frozen network differs from that of its main one."""

    share: float = Field(0.25, gt=0, lt=1)
    """Its share of the minutes, or of the steps of both networks together."""
    steps: StepCount | None = None
    planned_steps: StepCount | None = None
    learning_rate: float | None = Field(None, gt=0)


class TrainOptions(DataOptions, ModelOptions, Hardware):
    preset: Literal["paper"] | None = None
    start_from: Annotated[str | None, BeforeValidator(_as_text)] = None
    """A model to fine-tune."""
    steps: StepCount | None = None
    minutes: float | None = Field(None, gt=0, le=MAX_MINUTES)
    planned_steps: StepCount | None = None
    """The length that the learning rate is laid out for, to repeat a run that ran out of time."""
    pairs: int | None = Field(None, ge=1)
    """Train on this many of the pairs that are not held out."""
    batch_size: int = Field(default=None, ge=1, le=65536, validate_default=True)
    """The pairs of one step, on all workers together. By default the method's own."""
    accumulate: int | None = Field(None, ge=1)
    """The passes in which a worker takes its part of a batch. By default as few as fit."""
    optimizer: Literal["muon", "adamw", "adam"] = "muon"
    learning_rate: float = Field(default=None, gt=0, validate_default=True)
    """By default the network's own."""
    muon_rate: float = Field(default=None, gt=0, validate_default=True)
    schedule: Schedule = "linear"
    average_decay: float | None = Field(None, ge=0, lt=1)
    """A fixed decay for the averaged weights. By default it follows the run's length."""
    prior: PriorOptions = Field(default_factory=PriorOptions)
    linear: bool = True
    """For a few long runs: learn what a linear forecast leaves, if that does better held out."""
    calibrate: bool = True
    validation: float = Field(0.1, ge=0, le=0.5)
    precision: Precision = "auto"
    seed: Seed = 0
    log: Annotated[str | None, BeforeValidator(_as_text)] = None
    """A CSV file that gets the losses and validation scores as training goes.

    By default it is OUTPUT.log.csv.
    """

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        values = dict(values)
        if own := {key: values.pop(key) for key in ("anchors", "gamma") if key in values}:
            if method_name(values) != "momentum":
                raise InputError("--anchors and --gamma need --method momentum")
            values = merged(values, {"method": own})
        if values.get("preset") == "paper":
            values = with_paper_settings(
                method_name(merged({"method": "rectified"}, values)), values
            )
        if values.get("unconditional") is True:
            values = with_unconditional_settings(values)
        return values

    @field_validator("batch_size", "muon_rate", mode="before")
    @classmethod
    def _default_of_the_method(cls, value: Any, info: ValidationInfo) -> Any:
        own = getattr(info.data.get("method", Method), str(info.field_name))
        return own if value is None else value

    @field_validator("learning_rate", mode="before")
    @classmethod
    def _rate_of_the_network(cls, rate: Any, info: ValidationInfo) -> Any:
        return info.data.get("network", Architecture).learning_rate if rate is None else rate

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.steps and self.minutes:
            raise InputError("give either --steps or --minutes, not both")
        if self.prior.steps and not self.steps:
            raise InputError("prior.steps needs --steps; under --minutes, set prior.share")
        for run in (self, self.prior):
            if run.planned_steps and not (run.steps and run.steps <= run.planned_steps):
                raise InputError("planned_steps needs --steps, and cannot be less than it")
        return self

    def own_minutes(self) -> float:
        """The main network's part of a budget in time."""
        share = self.prior.share if self.method.frozen_predictor() and not self.start_from else 0.0
        return (self.minutes or DEFAULT_MINUTES) * (1 - share)

    def for_prior(self) -> "TrainOptions | None":
        """The run that trains the method's frozen network, if it has one."""
        network, prior = self.method.frozen_predictor(), self.prior
        if network is None or self.start_from:
            return None
        changes: dict[str, Any] = {"method": network.name, "network": network}
        changes |= prior.model_dump(exclude={"share"}) | {"prior": None, "preset": None}
        if self.steps is None:
            changes["minutes"] = (self.minutes or DEFAULT_MINUTES) * prior.share
        elif prior.steps is None:
            changes["steps"] = math.ceil(round(self.steps * prior.share / (1 - prior.share), 6))
        return TrainOptions.parse(dict(self) | changes)
