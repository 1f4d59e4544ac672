"""The areas of a grid's cells on the sphere, in any unit, since only their ratios count."""

import numpy as np


def band_areas(latitudes: np.ndarray) -> np.ndarray:
    """Return the area of a cell at each of these latitudes, which are in degrees."""
    angles = np.radians(latitudes)
    widths = np.abs(np.gradient(angles))
    if np.allclose(widths, widths.mean(), rtol=1e-3):  # the rest is float32's rounding
        widths = np.full_like(widths, widths.mean())
    # A row at a pole is half a cell wide, and its cosine would give it no area at all.
    return widths * np.maximum(np.cos(angles), np.tan(widths / 4) / 2)


def curvilinear_areas(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """Return the areas `(y, x)` of an orthogonal grid, from its cells' centres in degrees."""
    lat, lon = np.radians(latitudes), np.radians(longitudes)
    points = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
    areas = np.ones(lat.shape)
    for axis in range(lat.ndim):
        gaps = np.moveaxis(np.linalg.norm(np.diff(points, axis=axis), axis=-1), axis, 0)
        # The nearer neighbour counts, since ocean models leave jumps where land was cut out.
        nearer = np.fmin(np.vstack([gaps[:1], gaps]), np.vstack([gaps, gaps[-1:]]))
        areas *= np.moveaxis(nearer, 0, axis)
    return areas
