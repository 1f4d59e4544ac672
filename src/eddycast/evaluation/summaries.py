"""The maps and spectra that a report draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from eddycast.metrics.spectra import complete_spectrum

MEMBERS_SHOWN = 3


@dataclass(frozen=True)
class Maps:
    """One field of one case."""

    mean: np.ndarray
    spread: np.ndarray | None
    members: np.ndarray

    @classmethod
    def of(cls, members: np.ndarray) -> Self:
        spread = members.std(axis=0, ddof=1, dtype=np.float64) if len(members) > 1 else None
        return cls(members.mean(axis=0, dtype=np.float64), spread, members[:MEMBERS_SHOWN])


def mean_spectrum(cases: Sequence[np.ndarray]) -> np.ndarray | None:
    """Shells 1, 2, ..., averaged over cases `(member, *space)`. None if there is none to draw."""
    spectra = [complete_spectrum(torch.from_numpy(case.astype(np.float64))) for case in cases]
    spectrum = torch.stack(spectra).mean(0).numpy()
    return spectrum if spectrum.size and (spectrum > 0).all() else None
