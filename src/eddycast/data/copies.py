"""Frames that are stored in more than one run, as in a run's copy or in overlapping windows."""

from dataclasses import replace

import numpy as np

from eddycast.core.errors import warn
from eddycast.data.windows import TrainingWindows

# A group with this share of its frames in other groups is no run of its own.
MERGED_SHARE = 0.5


def with_copies(windows: TrainingWindows, runs: np.ndarray, uniform: np.ndarray) -> TrainingWindows:
    """Point each copied frame to its original, and merge the groups that are mostly copies.

    `runs` and `uniform` have one value a frame. Separate runs can share a start or a state of
    rest, but not a state that they moved to.
    """
    frames, groups = windows.frames, windows.groups
    keys = windows.digests[:, 0] + 2 * windows.digests[:, 1]
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    reached = np.zeros(len(firsts), bool)
    reached[kinds[frames[:, -1]]] = True
    # A uniform state tells nothing, and nor does one that its run stays in or comes back to.
    visited, visits = np.unique(runs * len(firsts) + kinds, return_counts=True)
    reached[kinds[uniform]] = reached[visited[visits > 1] % len(firsts)] = False
    owners = np.full(len(keys), -1)
    owners[frames] = groups[:, None]
    compared = np.flatnonzero(reached[kinds] & (owners >= 0))
    firsts[:] = len(keys)
    np.minimum.at(firsts, kinds[compared], compared)
    originals = np.arange(len(keys))
    originals[compared] = firsts[kinds[compared]]
    if (originals[compared] == compared).all():
        return windows
    moves = kinds[frames[reached[kinds[frames[:, -1]]]]]
    if count := len(moves) - len(np.unique(moves, axis=0)):
        what = "samples" if windows.schema.is_unconditional else "pairs"
        warn(
            f"{count} of the {len(frames)} {what} are copies, as when a run is stored twice; "
            "they stay on their originals' side of the validation split"
        )
    merged, shifts = _merged(owners, compared, originals[compared])
    places = windows.places + shifts[groups]
    return replace(windows, originals=originals, groups=merged[groups], places=places)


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
