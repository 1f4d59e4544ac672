"""Reduce a state to a few numbers by which it is recognised, even with other rounding.

This is the count sketch of Charikar, Chen and Farach-Colton (2002): every cell is added, with a
fixed random sign, to one of a few sums. Two sketches lie about as far apart as their states do.
Stored ensembles hold sketches, so the definition must never change.
"""

import base64
import hashlib
from collections.abc import Sequence

import numpy as np
import xarray as xr

from eddycast.core.layout import Layout

SUMS = 12
COORDINATE = "start_sketch"


def sketch(state: np.ndarray) -> np.ndarray:
    """Reduce `(channel, *space)` to `(channel, 2 + SUMS)`.

    Each row has the number of cells with a value, their root mean square, and then the sums.
    """
    flat = state.reshape(len(state), -1).astype(np.float64)
    counts = (~np.isnan(flat)).sum(axis=1)
    flat = np.nan_to_num(flat) / np.sqrt(np.maximum(counts, 1))[:, None]
    codes = np.frombuffer(hashlib.shake_128(b"eddycast").digest(flat.shape[1]), np.uint8)
    signs = np.where(codes & 1, 1.0, -1.0)
    sums = [np.bincount((codes >> 1) % SUMS, signs * field, SUMS) for field in flat]
    return np.column_stack([counts, np.linalg.norm(flat, axis=1), sums])


def as_coordinate(sketches: Sequence[np.ndarray], layout: Layout) -> xr.Variable:
    """Store one sketch a case. As text it adds no axis, and follows any selection of cases."""
    texts = [base64.b64encode(x.astype("<f8").tobytes()).decode() for x in sketches]
    attrs = {
        "long_name": "sums over the start, by which the reference's run is recognised",
        "fields": "\n".join(layout.names),
        "grid": _grid_text(layout),
    }
    return xr.Variable("case", np.array(texts), attrs)


def stored_sketches(dataset: xr.Dataset, layout: Layout) -> tuple[np.ndarray, list[int]] | None:
    """Return `(case, field, 2 + SUMS)` and those fields' channels, if they fit this `layout`."""
    stored = dataset.variables.get(COORDINATE)
    if stored is None or stored.attrs.get("grid") != _grid_text(layout):
        return None
    names = str(stored.attrs["fields"]).split("\n")
    shared = [name for name in names if name in layout.names]
    if not shared:
        return None
    rows = [np.frombuffer(base64.b64decode(text), "<f8") for text in np.ravel(stored.values)]
    table = np.reshape(rows, (len(rows), len(names), 2 + SUMS))
    return table[:, [names.index(x) for x in shared]], [layout.names.index(x) for x in shared]


def _grid_text(layout: Layout) -> str:
    return ", ".join(f"{x.name} {x.points[0]:.5g}:{x.points[-1]:.5g}:{x.size}" for x in layout.axes)
