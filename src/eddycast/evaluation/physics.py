"""How far members are from the constraints that the reference keeps, or the user names."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eddycast.core.layout import Layout
from eddycast.data.constraints import divergence_share, drift_share, internal_energy
from eddycast.evaluation.matching import Match
from eddycast.evaluation.members import Members
from eddycast.evaluation.summaries import velocity_of

# A breach counts from the first share of the field's size, and forbids any use from the second.
SLIGHT, GROSS = 0.02, 0.1
# The reference itself may be off by rounding, or because its solver differentiates otherwise.
OVER_REFERENCE = 2.0
# A velocity that is not declared free of divergence is held to that if the reference's is under
# the first share. Differences on the stored grid are rough, so only the second is a breach.
NEARLY_FREE, UNDECLARED = 0.2, 0.25

Measurement = dict[str, Any]
"""It holds a `measure`, what that is `of`, and its value in the `ensemble` and `reference`."""


def check_constraints(match: Match, layout: Layout) -> list[Measurement]:
    """Measure each constraint in the worst member of the ensemble and of the reference."""
    found = []
    for side, members in (("ensemble", match.ensemble), ("reference", match.reference)):
        for index, block in enumerate(members.blocks()):
            measures = _measures(block, index * members.block_size, match.start, layout)
            found += [{"measure": key, "of": name, side: x} for (key, name), x in measures.items()]
    return worst_of(found)


def worst_of(constraints: Iterable[Measurement]) -> list[Measurement]:
    worst: dict[tuple[str, str], Measurement] = {}
    for constraint in constraints:
        kept = worst.setdefault((constraint["measure"], constraint["of"]), dict(constraint))
        for side in constraint.keys() & {"ensemble", "reference"}:
            pick = min if constraint["measure"] == "least" else max
            kept[side] = pick(kept[side], constraint[side]) if side in kept else constraint[side]
    return list(worst.values())


def holding(constraints: Iterable[Measurement], layout: Layout) -> list[Measurement]:
    """Leave out the divergence of a velocity that is not meant to be free of it."""
    return [
        constraint
        for constraint in constraints
        if constraint["measure"] != "divergence"
        or layout.divergence_free
        or constraint.get("reference", 1) < NEARLY_FREE
    ]


def breach(constraint: Measurement, layout: Layout, sizes: dict[str, float]) -> float:
    """Return the share by which the ensemble breaks a constraint that the reference keeps.

    `sizes` are the largest magnitudes of the reference's fields.
    """
    ours, theirs = constraint.get("ensemble", 0.0), constraint.get("reference", 0.0)
    if constraint["measure"] == "least":
        size = sizes[constraint["of"] if constraint["of"] in sizes else layout.gas[-1]] or 1.0
        ours, theirs = -ours / size, -theirs / size
    undeclared = constraint["measure"] == "divergence" and not layout.divergence_free
    allowed = max(UNDECLARED if undeclared else SLIGHT, OVER_REFERENCE * theirs)
    return ours if ours > allowed else 0.0


def _measures(
    block: np.ndarray, first: int, start: Members | None, layout: Layout
) -> dict[tuple[str, str], float]:
    def part(values: np.ndarray, names: Sequence[str]) -> np.ndarray:
        return values[:, [layout.names.index(name) for name in names]]

    found = {}
    in_plane = velocity_of(layout) if layout.dims == ("y", "x") else ()
    if velocity := layout.divergence_free or in_plane:
        vector = part(block, velocity)
        spectral = all(x.periodic and x.is_even for x in layout.axes) and not np.isnan(vector).any()
        share = (divergence_share if spectral else _divergence_by_differences)(vector, layout)
        found["divergence", ", ".join(velocity)] = share.max()
    if layout.conserved and start is not None:
        # Member j started from the reference's member j, in turn.
        own = np.arange(first, first + len(block)) % len(start)
        runs = np.split(own, np.flatnonzero(np.diff(own) != 1) + 1) if len(start) > 1 else [own[:1]]
        before = np.concatenate([start.read(slice(run[0], run[-1] + 1)) for run in runs])
        before = np.broadcast_to(before, block.shape)
        start_values, ends = (part(x, layout.conserved) for x in (before, block))
        drifts = drift_share(start_values, ends, layout.cell_weights).max(0)
        found |= {("drift", name): x for name, x in zip(layout.conserved, drifts, strict=True)}
    for name in (*layout.positive, *layout.gas[:1]):
        found["least", name] = np.nanmin(part(block, [name]))
    if layout.gas:
        found["least", "internal energy"] = np.nanmin(internal_energy(part(block, layout.gas)))
    return {key: float(value) for key, value in found.items() if np.isfinite(value)}


def _divergence_by_differences(vector: np.ndarray, layout: Layout) -> np.ndarray:
    """Return what `divergence_share` does, for grids with walls, masks or uneven cells."""
    rank, vector = len(layout.axes), vector.astype(np.float64)
    along = [np.gradient(vector, x.points, axis=2 + i) for i, x in enumerate(layout.axes)]
    slopes = np.array(along[::-1])
    divergence = np.square(sum(slopes[i, :, i] for i in range(rank)))
    gradient = np.square(slopes).sum(axis=(0, 2))
    known, space = ~np.isnan(gradient), tuple(range(1, 1 + rank))
    total = gradient.sum(space, where=known)
    return np.sqrt(divergence.sum(space, where=known) / np.where(total > 0, total, 1))
