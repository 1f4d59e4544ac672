"""The options of `sample`."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, SerializeAsAny

from eddycast.core.hardware import Hardware
from eddycast.core.options import Seed, chosen_from, merged, name_in
from eddycast.data.options import StartOptions
from eddycast.integrators import SAMPLERS, Sampler
from eddycast.methods.base import Method, Steps
from eddycast.ops.device import Precision

DEFAULT_MEMBERS, MAX_MEMBERS = 32, 10**7
SAMPLER_KINDS = {name: type(sampler) for name, sampler in SAMPLERS.items()}


class SampleOptions(StartOptions, Hardware):
    members: int | None = Field(None, ge=1, le=MAX_MEMBERS)
    sampler: Annotated[SerializeAsAny[Sampler] | None, chosen_from(SAMPLER_KINDS, "sampler")] = None
    steps: Steps
    batch_size: int | None = Field(None, ge=1)
    # In float32 a member is the same, to rounding, in any batch and on any device.
    precision: Precision = "float32"
    seed: Seed = 0

    @classmethod
    def for_method(cls, method: Method, options: Mapping[str, Any]) -> Self:
        """`options` over the method's own sampler and steps, refused if they do not fit it."""
        own = {"sampler": method.sampler, "steps": method.sampler_steps}
        settings = cls.parse(merged(own, options))
        method.check_sampler(name_in(settings.sampler), settings.steps)
        return settings
