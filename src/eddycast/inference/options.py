"""The options of sampling, with the sampler and its steps resolved for a model."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import SerializeAsAny

from eddycast.core.options import chosen_from, merged, name_in
from eddycast.inference.keywords import SampleKeywords
from eddycast.integrators import SAMPLERS, Sampler
from eddycast.methods.base import Method, Steps

DEFAULT_MEMBERS = 32
SAMPLER_KINDS = {name: type(sampler) for name, sampler in SAMPLERS.items()}


class SampleOptions(SampleKeywords):
    sampler: Annotated[SerializeAsAny[Sampler] | None, chosen_from(SAMPLER_KINDS, "sampler")] = None
    steps: Steps

    @classmethod
    def for_method(cls, method: Method, options: Mapping[str, Any]) -> Self:
        """Lay `options` over the method's own sampler and steps, and refuse what does not fit."""
        own = {"sampler": method.sampler, "steps": method.sampler_steps}
        settings = cls.parse(merged(own, options))
        method.check_sampler(name_in(settings.sampler), settings.steps)
        return settings
