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
    rollout: int = Field(1, ge=1, le=MAX_ROLLOUT)
    lead: int | None = Field(None, ge=1)
    """For a model that takes the lead time as an input: so many of the inputs' stored steps."""
    lead_time: float | None = Field(None, gt=0)
    """The same, in the units of the inputs' time."""
    parameters: Annotated[dict[str, float], BeforeValidator(_assignments)] = Field(
        default_factory=dict
    )
    """Values in place of the inputs' own."""
