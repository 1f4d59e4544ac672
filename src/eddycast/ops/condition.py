"""What a network is told besides its state, and the form that every network has."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from torch import Tensor

from eddycast.ops.device import upload


@dataclass(frozen=True)
class Condition:
    """A network is conditioned on these. They are in scaled units, and on its device."""

    fields: Tensor | None = None
    """These are the given fields, as `(batch, channel, *space)`."""
    mask: Tensor | None = None
    """It is true in the cells that hold a value, as `(*space)` or in the shape of the state."""
    scalars: Tensor | None = None
    """These are the lead time and the run's parameters, as `(batch, scalar)`."""
    gains: Tensor | None = None
    """These perturb the network for each member, as `(batch, channel of its layers)`."""
    constraint: Callable[[Tensor], Tensor] | None = None
    """It constrains members as sampling will. Their count is a whole multiple of the batch."""
    bounds: Callable[[Tensor], Tensor] | None = None
    """It clips members `(member, batch, ...)` to the fields' ranges, before any is scored."""
    piled: Tensor | None = None
    """These channels pile up on a bound, so that their centre before clipping is not their mean."""
    known: Tensor | None = None
    """If the target has holes that the `mask` has not, this is the mask for its scores."""
    areas: Tensor | None = None
    """Cells have these weights in the loss."""
    modes: Tensor | None = None
    """A generator adds these `(mode, channel, *space)` to a member, each with a random weight."""
    persistent: Tensor | None = None
    """It also adds this sum of them, which changes only slowly through a member's rollout."""
    carried: Tensor | None = None
    """A target plus this is the whole state, but for a constant. It is there for its spectrum."""
    critic: Callable[[Tensor, float], Tensor] | None = None
    """It gives the adversarial term, from members' errors `(member, batch, ...)` and a weight."""
    copies: tuple[Tensor, Tensor] | None = None
    """Where rows repeat: the distinct rows, and for each row the place of its like among those."""

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Apply a function to each tensor that has a batch axis."""
        names = ["fields", "scalars", "gains", "carried", "known", "persistent"]
        if self.mask is not None and self.fields is not None and self.mask.ndim == self.fields.ndim:
            names.append("mask")
        parts: dict[str, Any] = {
            x: function(getattr(self, x)) for x in names if getattr(self, x) is not None
        }
        return replace(self, copies=None, **parts)

    def with_copies(self, labels: np.ndarray) -> Self:
        """Note that rows with the same label are the same, so that a network may share work."""
        _, distinct, places = np.unique(labels, return_index=True, return_inverse=True)
        if self.fields is None or len(distinct) == len(labels):
            return self
        device = self.fields.device
        return replace(self, copies=(upload(distinct, device), upload(places, device)))

    def __getitem__(self, members: Tensor) -> Self:
        return self.map(lambda x: x[members])

    def masked(self, values: Tensor) -> Tensor:
        """Return `values` with zeros in the empty cells."""
        return values if self.mask is None else values * self.mask

    def cell_mean(self, values: Tensor) -> Tensor:
        """Return each sample's mean over the cells that hold a value, as `(batch,)`."""
        if self.mask is None and self.areas is None:
            return values.flatten(1).mean(1)
        weights = self.masked(values.new_ones(()) if self.areas is None else self.areas)
        cells = weights.expand_as(values).flatten(1).sum(1).clamp(min=1e-6)
        return (weights * values).flatten(1).sum(1) / cells

    def average(self, values: Tensor) -> Tensor:
        """Return the mean of `cell_mean` over the batch."""
        return self.cell_mean(values).mean()


Network = Callable[[Tensor, Tensor, Condition], Tensor]
"""`net(x, tau, condition)` keeps the shape `(batch, channel, *space)`. `tau` is `(batch,)`."""


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """Append axes of length one, so that `values` broadcasts against `like` from the left."""
    return values.reshape(*values.shape, *[1] * (like.ndim - values.ndim))
