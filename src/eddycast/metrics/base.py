"""What a score supplies."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

Score = Callable[[Tensor, Tensor], float | None]
"""Compares `(ensemble, reference)`, each `(member, *space)`. None if they cannot support it."""

Floor = Callable[[Tensor, int], float | None]
"""The expected score of a perfect model, from `(reference, the model's member count)`."""


@dataclass(frozen=True)
class Metric:
    score: Score
    floor: Floor
    needs_whole_grid: bool = False
    """If not, the score is pointwise, and is given only the cells that hold a value."""


def ratio(numerator: Tensor | float, denominator: Tensor | float) -> float | None:
    return float(numerator / denominator) if denominator > 0 else None
