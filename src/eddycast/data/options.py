"""The options that say where an ensemble starts."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from eddycast.core.options import split_commas
from eddycast.core.read_options import ReadOptions

MAX_ROLLOUT = 10**6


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
