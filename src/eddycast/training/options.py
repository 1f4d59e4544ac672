"""Everything that decides a training run, with presets applied and defaults filled in."""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from eddycast.core.errors import InputError
from eddycast.core.hardware import HARDWARE
from eddycast.core.options import merged
from eddycast.methods import Method
from eddycast.model.options import ModelOptions, method_name
from eddycast.networks import Architecture
from eddycast.training.keywords import DEFAULT_MINUTES, TrainKeywords
from eddycast.training.presets import with_paper_settings, with_unconditional_settings

PLACEMENT = HARDWARE | {"accumulate", "memory", "scratch", "log"}
"""These options say where a run happens, and change its result only by rounding."""


class TrainOptions(ModelOptions, TrainKeywords):
    batch_size: int = Field(default=None, ge=1, le=65536, validate_default=True)
    learning_rate: float = Field(default=None, gt=0, validate_default=True)
    muon_rate: float = Field(default=None, gt=0, validate_default=True)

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
            method = method_name(merged({"method": "rectified"}, values))
            values = with_paper_settings(method, values)
        if values.get("unconditional") is True:
            values = with_unconditional_settings(values)
        return values

    @field_validator("batch_size", "muon_rate", "learning_rate", mode="before")
    @classmethod
    def _default_of_the_model(cls, value: Any, info: ValidationInfo) -> Any:
        method, network = info.data.get("method", Method), info.data.get("network", Architecture)
        owner = network if info.field_name == "learning_rate" else method
        return getattr(owner, str(info.field_name)) if value is None else value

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
        """Return the main network's part of a budget in time."""
        share = self.prior.share if self.method.frozen_predictor() and not self.start_from else 0.0
        return (self.minutes or DEFAULT_MINUTES) * (1 - share)

    def for_predictor(self) -> "TrainOptions | None":
        """Return the run that trains the method's frozen predictor, if it has one."""
        network, prior = self.method.frozen_predictor(), self.prior
        if network is None or self.start_from:
            return None
        changes: dict[str, Any] = {"method": network.name, "network": network}
        changes |= prior.model_dump(exclude={"share"}) | {"prior": None, "preset": None}
        # It must predict the main network's targets, and is never calibrated itself.
        changes |= {"carry": self.carry.replace("auto", "change"), "calibrate": False}
        if self.steps is None:
            changes["minutes"] = (self.minutes or DEFAULT_MINUTES) * prior.share
        elif prior.steps is None:
            changes["steps"] = math.ceil(round(self.steps * prior.share / (1 - prior.share), 6))
        return TrainOptions.parse(dict(self) | changes)
