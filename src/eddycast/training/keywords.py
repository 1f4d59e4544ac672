"""The options of training, as users give them. `--help` imports this, so it must not need torch."""

import os
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from eddycast.core.files import PathLike
from eddycast.core.hardware import Hardware
from eddycast.core.options import Choice, Options, Precision, Seed
from eddycast.io.options import DataOptions

DEFAULT_MINUTES = 3.0
StepCount = Annotated[int, Field(ge=1, le=10**9)]
Schedule = Literal["linear", "cosine"]
PathAsText = Annotated[
    PathLike, BeforeValidator(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x)
]


class PriorOptions(Options):
    """These say how the training of a method's frozen predictor differs from the main one."""

    share: float = Field(0.25, gt=0, lt=1)
    """It gets this share of the minutes, or of the steps of both networks together."""
    steps: StepCount | None = None
    planned_steps: StepCount | None = None
    learning_rate: float | None = Field(None, gt=0)


class Budget(Options):
    minutes: float | None = Field(None, gt=0, le=10**6)
    """Train for this many minutes, calibration included. With no budget given, training takes 3."""
    steps: StepCount | None = None
    """Train for this many optimizer steps, in place of --minutes."""


class Recipe(Options):
    method: Choice | None = None
    """The method is `one-step`, unless this names `rectified`, `momentum`, `diffusion`,
    `diffusion-fno`, `fno` or `uvit`."""
    network: Choice | Callable[[int, int], Any] | None = None
    """The network is `unet`, unless this names `uvit`, `fno` or `mlp`."""
    anchors: int | None = Field(None, exclude=True)
    """The path of --method momentum has this many segments, by default 2."""
    gamma: float | tuple[float, ...] | str | None = Field(None, exclude=True)
    """Momentum decays by this factor, by default 0.98. A list has one for each inner anchor."""
    preset: Literal["paper"] | None = None
    """With `paper`, the defaults are the papers' networks and training, and `rectified`."""
    start_from: PathAsText | None = None
    """Fine-tune the model in this file, keeping its method, network and normalization."""
    planned_steps: StepCount | None = None
    """Lay the learning rate out for this many steps, to repeat a run that ran out of time."""
    validation: float = Field(0.1, ge=0, le=0.5)
    """This share of the data is held out for validation and calibration."""
    pairs: int | None = Field(None, ge=1)
    """Train on only this many of the time windows that are not held out."""
    batch_size: int | None = Field(None, ge=1, le=65536)
    """A step takes this many samples, on all workers together. By default it takes 8 for
    `one-step`, and 16 for the other methods."""
    accumulate: int | None = Field(None, ge=1)
    """Use gradient accumulation over this many micro-batches a step. By default there are as few
    as fit in memory."""
    optimizer: Literal["muon", "adamw", "adam"] = "muon"
    """With `muon`, Muon updates the hidden matrices and AdamW the rest. With `adamw` or `adam`,
    that optimizer updates every weight."""
    learning_rate: float | None = Field(None, gt=0)
    """This is the peak rate of AdamW or Adam. By default it is 0.004, or 0.012 for an FNO."""
    muon_rate: float | None = Field(None, gt=0)
    """This is the peak rate of Muon. By default it is 0.014 for `one-step`, and otherwise 0.018."""
    schedule: Schedule = "linear"
    """The decay of the learning rates is `linear` or `cosine`."""
    average_decay: float | None = Field(None, ge=0, lt=1)
    """The EMA of the weights has this fixed decay. By default it follows the run's length."""
    prior: PriorOptions = Field(default_factory=PriorOptions)
    """This sets the `share`, `steps` or `learning_rate` of the frozen predictor that
    `diffusion-fno` trains first."""
    carry: Literal["auto", "change", "state"] = "auto"
    """With `change`, fields that change slowly are predicted as a change from the damped start.
    With `state`, all are predicted anew. With `auto`, held-out rollouts decide."""
    unroll: int = Field(1, ge=1, le=64)
    """Train on this many steps in a row, with gradients through them."""
    pushforward: int | None = Field(None, ge=0, le=64)
    """Before those, let the model take up to this many steps of its own, without gradients. By
    default it takes 1 where a step is nearly deterministic, or 3 if its rollouts also drift."""
    linear: bool = True
    """Learn the residual of a regression, if that validates better. It is linear on a few long
    runs, and has a kernel on many pairs of a start and an end."""
    calibrate: bool = True
    """Fit the members' perturbations and their spread to the held-out data after training."""
    precision: Precision = "auto"
    """The network computes in `float32` or `bfloat16`; `auto` uses bfloat16 where it is fast."""
    log: PathAsText | None = None
    """This CSV file gets the losses and validation scores as training goes. By default it is
    OUTPUT.log.csv."""
    seed: Seed = 0


class TrainKeywords(Budget, Recipe, DataOptions, Hardware):
    """`TrainOptions` resolves the method and the network, and the defaults that follow them."""
