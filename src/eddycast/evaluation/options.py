"""The options of scoring. `--help` imports this, so it must not need torch."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from eddycast.core.hardware import Hardware
from eddycast.core.options import Names, Options, Precision, Seed, listed
from eddycast.core.read_options import ReadOptions
from eddycast.io.options import ConstraintOptions

MOST_SAMPLES = 100_000
MatchBy = Literal["content", "order"]


class SampleScoring(Options):
    features: str = "facebook/dinov2-small"
    """Images are compared by the features of this model, on the Hugging Face Hub or in a folder."""
    feature_size: int = Field(224, ge=14, le=2048)
    """Images are scaled to this many pixels a side for that model."""
    feature_precision: Precision = "float32"
    """That model computes in `float32` or `bfloat16`; `auto` uses bfloat16 where it is fast."""
    reference_size: int = Field(10_000, ge=4, le=MOST_SAMPLES)
    """Unconditional samples are compared with at most this many real ones."""


class ScoringOptions(ConstraintOptions, ReadOptions, Hardware):
    """Those of `ReadOptions` describe the reference and the climatology."""

    fields: Names | None = None
    """Score these variables, such as `ux,uy`. By default all of the ensemble's are scored."""
    match: MatchBy = "content"
    """Cases are paired with the reference's runs by their `content`, or in `order`."""
    quantities: Annotated[
        tuple[str, ...] | dict[str, str | Callable[[Any], Any]],
        BeforeValidator(lambda x: x if isinstance(x, Mapping) else listed(x)),
    ] = ()
    """Compare the distribution of each such number, as in `gust=max(ux, x=0:0.5) > 1`."""
    events: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """Score the forecast of each such event in every cell, as in `pr>1` or `t2m<273.15`."""
    area_weights: bool = True
    """On the Earth, weigh each cell by its area, from `cell_measures` or else the latitude."""
    spin_up: int | None = Field(None, ge=0)
    """Long-time statistics leave out this many first steps of a rollout. By default that is a tenth
    of those that the reference covers."""
    probes: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """Follow a long rollout in time at each such point, as in `x=7,y=3` or `tip:x=7,y=3`. By
    default the points are where the fields vary most."""
    seed: Seed = 0


class EvaluateOptions(ScoringOptions, SampleScoring):
    unconditional: bool = False
    """Compare the two as sets of samples, as is always done for images and points."""
    details: bool = True
    """Give the verdict and its details too. The scores alone come several times sooner."""
