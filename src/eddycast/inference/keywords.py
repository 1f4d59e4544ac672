"""The options of sampling, as users give them. `--help` imports this, so it must not need torch."""

from pydantic import Field

from eddycast.core.hardware import Hardware
from eddycast.core.options import Choice, Precision, Seed
from eddycast.data.options import StartOptions


class SampleKeywords(StartOptions, Hardware):
    """`SampleOptions` resolves the sampler and its steps against a model's method."""

    members: int | None = Field(None, ge=1, le=10**7)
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
