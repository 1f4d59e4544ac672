"""Frames that are stored in more than one run, as in a run's copy or in overlapping windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eddycast.data.frames import Survey

# A group with this share of its frames in other groups is no run of its own.
MERGED_SHARE = 0.5


@dataclass(frozen=True)
class Copies:
    originals: np.ndarray
    """For each frame, the first that it is a copy of, or else itself."""
    groups: np.ndarray
    """For each pair, its group, after those that are mostly copies have become one."""
    places: np.ndarray
    """For each pair, the order of its start within that group."""
    count: int
    """Of the pairs that repeat another."""


def find_copies(
    starts: Sequence[Survey], ends: Sequence[Survey], frames: np.ndarray, groups: np.ndarray
) -> Copies:
    """Separate runs can share a start or a state of rest, but not a state that they moved to."""
    keys = np.concatenate([_keys(*both).ravel() for both in zip(starts, ends, strict=True)])
    telling = np.concatenate([_telling(*both).ravel() for both in zip(starts, ends, strict=True)])
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    reached = np.zeros(len(firsts), bool)
    reached[kinds[frames[:, -1]]] = True
    reached[kinds[~telling]] = False
    owners = np.full(len(keys), -1)
    owners[frames] = groups[:, None]
    compared = np.flatnonzero(reached[kinds] & (owners >= 0))
    firsts[:] = len(keys)
    np.minimum.at(firsts, kinds[compared], compared)
    originals = np.arange(len(keys))
    originals[compared] = firsts[kinds[compared]]
    if (originals[compared] == compared).all():
        return Copies(originals, groups, frames[:, 0], 0)
    moves = kinds[frames[reached[kinds[frames[:, -1]]]]]
    merged, shifts = _merged(owners, compared, originals[compared])
    count = len(moves) - len(np.unique(moves, axis=0))
    return Copies(originals, merged[groups], frames[:, 0] + shifts[groups], count)


def _keys(start: Survey, end: Survey) -> np.ndarray:
    """`(case, member, time)`: equal for frames with the same inputs and outputs."""
    return start.digests + 2 * end.digests


def _telling(start: Survey, end: Survey) -> np.ndarray:
    """The frames that are not uniform, and that their run does not stay in or come back to."""
    keys = _keys(start, end)
    order = keys.argsort(-1)
    again = np.diff(np.take_along_axis(keys, order, -1)) == 0
    recurs = np.zeros(keys.shape, bool)
    np.put_along_axis(recurs, order[..., 1:], again, -1)
    return ~(recurs | (start.uniform & end.uniform))


def _merged(
    owners: np.ndarray, frames: np.ndarray, originals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each group, the one that it joins, and the shift that lines its frames up with that."""
    count = owners.max() + 1
    own, other = owners[frames], owners[originals]
    apart = own != other
    shared = np.bincount(own, np.isin(originals, originals[apart]), count)
    joins = shared >= MERGED_SHARE * np.bincount(own, minlength=count)
    linked = apart & (joins[own] | joins[other])
    links = np.column_stack([own, other, originals - frames])[linked]
    neighbours: dict[int, list[tuple[int, int]]] = {}
    for copy, original, shift in np.unique(links, axis=0).tolist():
        neighbours.setdefault(original, []).append((copy, shift))
        neighbours.setdefault(copy, []).append((original, -shift))
    merged, shifts = np.arange(count), np.zeros(count, int)
    for root in sorted(neighbours):
        waiting = [root]
        while waiting:
            group = waiting.pop()
            for neighbour, shift in neighbours.pop(group, ()):
                if neighbour in neighbours:
                    merged[neighbour], shifts[neighbour] = root, shifts[group] + shift
                    waiting.append(neighbour)
    return merged, shifts
