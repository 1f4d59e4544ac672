"""How the members of a calibrated model differ from one another."""

from typing import NamedTuple

# A perturbation that fades is halved in so many steps.
HALF_LIFE = 16


class Dispersion(NamedTuple):
    size: float = 0.0
    """Each member's gains on its layers' inputs have this standard deviation, around 1.

    In a model with modes, it is that of the weights which a member carries from step to step.
    """
    power: float = 0.0
    """In a rollout that grows as this power of the step's number, up to the step `until`."""
    temperature: float = 1.0
    """The noise that a member starts from is scaled by this."""
    until: int = 1
    fades_after: int | None = None
    """Past this step the perturbation dies away, or it would bias long-time statistics."""
    memory: float = 1.0
    """The perturbation has this correlation from one step to the next."""

    def growth(self, lead: int) -> float:
        """Return the factor on the `size` at this step of a rollout."""
        past = 0 if self.fades_after is None else max(0, lead - self.fades_after)
        return min(lead, self.until) ** self.power * 0.5 ** (past / HALF_LIFE)
