"""Some time windows, as the tensors that a model takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from eddycast.ops.compensated import Compensated
from eddycast.ops.device import upload


@dataclass(frozen=True)
class Batch:
    """Everything is in physical units and on the outputs' grid, with NaN in empty cells."""

    history: Compensated
    """`(batch, frame, input, *space)`: the input fields, latest frame first."""
    static: Compensated
    """`(batch, static field, *space)`."""
    scalars: Compensated
    """`(batch, step, scalar)`: each step's lead time if that varies, and then the parameters."""
    targets: Compensated | None = None
    """`(batch, step, output, *space)`: what the steps should give, where that is known."""
    forcing: Compensated | None = None
    """`(batch, step, forcing, *space)`: what is known at each predicted time."""
    dates: Compensated | None = None
    """`(batch, frame + step, 3)`: the history's dates and then the steps'; see `Clock`."""
    starts: np.ndarray | None = None
    """`(batch,)`: rows with the same number here are the same, and may share a network's work."""

    def __len__(self) -> int:
        return self.history.value.shape[0]

    @property
    def steps(self) -> int:
        return self.scalars.value.shape[1]

    @property
    def states(self) -> Compensated:
        """The history with its frames side by side, as `(batch, frame × input, *space)`."""
        return self.history.map(lambda x: x.flatten(1, 2))

    @property
    def target(self) -> Compensated:
        """What the first step should give, as `(batch, output, *space)`."""
        assert self.targets is not None
        return self.targets.map(lambda x: x[:, 0])

    @property
    def step_dates(self) -> Tensor:
        """They are `(batch, frame + 1, 3)`: those of the history, and that of the first step."""
        assert self.dates is not None
        return self.dates.value[:, : self.history.value.shape[1] + 1]

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        parts = {
            name: x.map(function) for name, x in vars(self).items() if isinstance(x, Compensated)
        }
        return replace(self, starts=None, **parts)

    def rows(self, start: int, stop: int) -> Self:
        starts = None if self.starts is None else self.starts[start:stop]
        return replace(self.map(lambda x: x[start:stop]), starts=starts)

    def first(self, steps: int) -> Self:
        """Return the batch with only so many of its steps."""
        return self._only(slice(steps))

    def _only(self, steps: slice) -> Self:
        parts = {name: getattr(self, name) for name in ("scalars", "targets", "forcing")}
        return replace(self, **{k: x and x.map(lambda y: y[:, steps]) for k, x in parts.items()})

    def to(self, device: torch.device) -> Self:
        """Copy it to the `device`, without waiting for that."""
        return replace(self.map(lambda x: upload(x, device)), starts=self.starts)

    def advanced(self, latest: Compensated) -> Self:
        """Return the batch one step later, given its new inputs `(batch, input, *space)`."""
        frames = [latest.map(lambda x: x[:, None]), self.history.map(lambda x: x[:, :-1])]
        now = self.history.value.shape[1]
        dates = self.dates and self.dates.map(
            lambda x: torch.cat([x[:, now : now + 1], x[:, : now - 1], x[:, now + 1 :]], 1)
        )
        history = Compensated.cat(frames, 1)
        return replace(self._only(slice(1, None)), history=history, dates=dates, starts=None)
