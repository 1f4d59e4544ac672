"""Everything that decides a training run."""

from typing import Literal, Self

from pydantic import Field, model_validator

from eddycast.core.errors import InputError
from eddycast.core.options import Seed
from eddycast.data.options import DataOptions
from eddycast.model.model import ModelOptions
from eddycast.ops.device import Precision

DEFAULT_MINUTES = 3.0


class TrainOptions(DataOptions, ModelOptions):
    steps: int | None = Field(None, ge=1)
    minutes: float | None = Field(None, gt=0)
    planned_steps: int | None = Field(None, ge=1)
    """The length that the learning rate is laid out for, to repeat a run that ran out of time."""
    batch_size: int = Field(16, ge=1, le=65536)
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: float = Field(4e-3, gt=0)
    muon_rate: float = Field(0.018, gt=0)
    validation: float = Field(0.1, ge=0, le=0.5)
    precision: Precision = "auto"
    seed: Seed = 0
    device: str = "auto"

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.steps and self.minutes:
            raise InputError("give either --steps or --minutes, not both")
        if self.planned_steps and not (self.steps and self.steps <= self.planned_steps):
            raise InputError("planned_steps needs --steps, and cannot be less than it")
        return self
