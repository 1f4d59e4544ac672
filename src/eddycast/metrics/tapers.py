"""Fields with holes or open ends, made smooth and periodic so that they have a spectrum."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Self

import numpy as np
import torch
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu
from torch import Tensor

# So many cells into a hole, its filling has faded to the mean. A thick layer is slow in 3D.
DEPTH, DEPTH_IN_3D = 8, 3
# Ends join smoothly if differences of this order across them are not this much above all others.
ORDER, SEAM = 4, 1.5


@dataclass(frozen=True)
class Taper:
    """It fills the holes, and fades the open axes out with a Hann window."""

    valid: np.ndarray
    periodic: tuple[bool, ...]

    @classmethod
    def of(cls, reference: np.ndarray, periodic: Sequence[bool]) -> Self:
        """Suit some fields `(member, *space)`. Many files do not say that an axis is periodic."""
        valid = ~np.isnan(reference).any(axis=0)
        whole = bool(valid.all())
        joined = (x or (whole and _ends_join(reference, i + 1)) for i, x in enumerate(periodic))
        return cls(valid, tuple(joined))

    def __call__(self, members: Tensor) -> Tensor:
        """Taper `(member, *space)`, and keep the expected variance of the cells with a value."""
        if not self.valid.any() or (all(self.periodic) and self.valid.all()):
            return members
        windows = (
            np.ones(size) if periodic else np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
            for size, periodic in zip(self.valid.shape, self.periodic, strict=True)
        )
        window, valid = reduce(np.multiply.outer, windows).ravel(), self.valid.ravel()
        values = members.flatten(1).cpu().numpy()
        # Taking off one cell first leaves a constant field exactly empty.
        values = np.where(valid, values - values[:, valid.argmax(), None], 0.0)
        values = (values - (values @ window / window[valid].sum())[:, None]) * valid
        if not valid.all():
            rim, fill = _filling(valid.tobytes(), self.valid.shape, self.periodic)
            values[:, rim] = fill(values.T).T
        values *= window / math.sqrt(np.mean(window**2 * valid))
        return torch.from_numpy(values).to(members).reshape(members.shape)


def _ends_join(fields: np.ndarray, axis: int) -> bool:
    along = np.moveaxis(fields, axis, 0).astype(np.float64)
    if len(along) <= ORDER:
        return True
    differences = np.diff(np.concatenate([along, along[:ORDER]]), ORDER, axis=0)
    squares = np.square(differences).reshape(len(along), -1).mean(axis=1)
    return bool(squares[-ORDER:].mean() <= SEAM * squares[:-ORDER].max())


@lru_cache(maxsize=4)
def _filling(
    cells: bytes, shape: tuple[int, ...], periodic: tuple[bool, ...]
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return the holes' outer cells, and what gives them the values of least curvature.

    That function takes `(cell, member)`, with zeros in the holes.
    """
    holes = ~np.frombuffer(cells, bool).reshape(shape)
    depth, modes = DEPTH if len(shape) < 3 else DEPTH_IN_3D, ["reflect", "wrap"]
    deep = ndimage.minimum_filter(holes, 2 * depth + 1, mode=[modes[x] for x in periodic])
    rim, lines = np.flatnonzero(holes & ~deep), []
    for size, wraps in zip(shape, periodic, strict=True):
        steps = sparse.eye(size, k=1) + sparse.eye(size, k=1 - size) - sparse.eye(size)
        steps = steps.tocsr()[: size if wraps else size - 1]
        lines.append(steps.T @ steps)
    laplacian = reduce(sparse.kronsum, lines[::-1]).tocsr()
    bending = laplacian[rim] @ laplacian
    solver = splu(bending[:, rim].tocsc())
    return rim, lambda values: -solver.solve(bending @ values)
