"""The options of sampling, as users give them. `--help` imports this, so it must not need torch."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from eddycast.core.hardware import Hardware
from eddycast.core.options import Choice, Precision, Seed, split_commas
from eddycast.core.read_options import ReadOptions

MAX_ROLLOUT = 10**6
MAX_MEMBERS = 10**7


def _assignments(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return dict(part.partition("=")[::2] for part in split_commas(value))


class StartOptions(ReadOptions):
    start: str | None = Field(None, coerce_numbers_to_str=True)
    """Start from these frames, such as `0,5` or `10:20`. By default several runs start from their
    first frame that has its history, and a lone run from its last."""
    rollout: int = Field(1, ge=1, le=MAX_ROLLOUT)
    """Take this many autoregressive steps, each from the prediction before it."""
    lead: int | None = Field(None, ge=1)
    """Predict this many stored time steps ahead, if the model was trained with --lead all."""
    lead_time: float | None = Field(None, gt=0)
    """Predict this far ahead in the inputs' units of time, in place of --lead."""
    parameters: Annotated[dict[str, float], BeforeValidator(_assignments)] = Field(
        default_factory=dict
    )
    """Use these values of the parameters in place of the inputs' own, as in `viscosity=1e-3`."""


class SampleKeywords(StartOptions, Hardware):
    """`SampleOptions` resolves the sampler and its steps against a model's method."""

    members: int | None = Field(None, ge=1, le=MAX_MEMBERS)
    """Draw this many members for each case. By default there are as many as in the inputs, or 32,
    or 100 from an unconditional model."""
    sampler: Choice | None = None
    """Integrate with `euler`, `ab2`, `midpoint`, `heun`, `rk4`, `dopri5`, `curvature`,
    `euler-maruyama` or `posterior`, in place of the model's own. A one-step model has none."""
    steps: int | None = None
    """The sampler takes this many steps, in place of the model's own number."""
    batch_size: int | None = Field(None, ge=1)
    """Draw this many members at a time, which changes them only by rounding. By default it depends
    on the grid, the device and its memory."""
    # In float32 a member is the same, to rounding, in any batch and on any device.
    precision: Precision = "float32"
    """The network computes in `float32` or `bfloat16`; `auto` uses bfloat16 where it is fast."""
    seed: Seed = 0
