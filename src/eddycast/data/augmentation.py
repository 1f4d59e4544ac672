"""Random shifts and mirror images, from a layout's declared symmetries."""

from collections.abc import Sequence

import numpy as np

from eddycast.core.layout import Layout


def augmented(
    values: np.ndarray, names: Sequence[str], layout: Layout, draws: np.ndarray
) -> np.ndarray:
    """Give each window of `(window, ..., field, *space)` its own shifts and mirror images.

    `draws` is `(window, symmetry)`, uniform on [0, 1). The values must be in physical units, since
    a mirror image changes the signs of some of the fields with these `names`.
    """
    rank, result = len(layout.axes), np.empty_like(values)
    for index, window in enumerate(values):
        for symmetry, draw in zip(layout.symmetries, draws[index], strict=True):
            place = layout.dims.index(symmetry.axis)
            axis, dim = layout.axes[place], place - rank
            if symmetry.kind == "shift":
                window = np.roll(window, -int(draw * axis.size), dim)
            elif draw < 0.5:
                # With a point at 0, the last point is a cell short of the period's end.
                has_origin = axis.periodic and axis.values is not None and axis.values[0] == 0
                signs = np.where(np.isin(names, symmetry.odd), -1, 1).astype(values.dtype)
                window = np.roll(np.flip(window, dim), int(has_origin), dim)
                window = window * signs.reshape(-1, *[1] * rank)
        result[index] = window
    return result
