"""Fields of directions, on which 357° and 3° lie 6° apart."""

from functools import cache

import numpy as np

from eddycast.core.layout import Layout
from eddycast.evaluation.members import Members


def periods_of(layout: Layout) -> np.ndarray:
    """Return a full turn in the units of each field that is a direction, and 0 for the others."""
    return np.array([field.turn for field in layout.fields])


def unwrapped(
    ensemble: Members, reference: Members, periods: np.ndarray
) -> tuple[Members, Members]:
    """Bring every direction within half a turn of the ensemble's mean direction in its cell.

    Centring on the outcome instead would flatter a wide ensemble.
    """
    channels = np.flatnonzero(periods)
    if not len(channels):
        return ensemble, reference
    turn = periods[channels].reshape(-1, *[1] * (len(ensemble.shape) - 1))

    @cache
    def centre() -> np.ndarray:
        total = sum(np.exp(2j * np.pi * x[:, channels] / turn).sum(0) for x in ensemble.blocks())
        return np.nan_to_num(np.angle(total) / (2 * np.pi) % 1 * turn)

    def around_centre(members: Members) -> Members:
        def read(picks: slice) -> np.ndarray:
            values = members.read(picks).copy()
            values[:, channels] -= turn * np.round((values[:, channels] - centre()) / turn)
            return values

        return Members(read, len(members), members.shape)

    return around_centre(ensemble), around_centre(reference)
