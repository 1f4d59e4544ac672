"""What a model saw in training, against which the inputs of `sample` are checked."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from eddycast.data.windows import TrainingWindows

MOST_DIGESTS = 2**20
PREFIX = "seen."


@dataclass(frozen=True)
class TrainingStatistics:
    """Each part is None where it does not apply, or where the model's file lacks it."""

    extremes: np.ndarray | None = None
    """`(2, input)`: the least and greatest values."""
    scalar_extremes: np.ndarray | None = None
    digests: np.ndarray | None = None
    """A hash of each frame that a training window started from."""
    input_mask: np.ndarray | None = None
    static: np.ndarray | None = None
    """The static fields, if every run had the same."""

    @classmethod
    def of(cls, training: TrainingWindows, everything: TrainingWindows) -> Self:
        if training.schema.is_unconditional:
            return cls()
        return cls(
            everything.extremes,
            np.array([everything.scalars.min(axis=0), everything.scalars.max(axis=0)]),
            np.unique(training.digests[training.frames[:, 0], 0])[:MOST_DIGESTS],
            everything.input_mask,
            everything.shared_static,
        )

    def tensors(self) -> dict[str, Tensor]:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {PREFIX + name: torch.tensor(x) for name, x in parts.items() if x is not None}

    @classmethod
    def taken_from(cls, tensors: dict[str, Tensor]) -> Self:
        names = [name for name in tensors if name.startswith(PREFIX)]
        return cls(**{name.removeprefix(PREFIX): tensors.pop(name).numpy() for name in names})
