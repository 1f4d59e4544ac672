"""Gaussian random fields whose distribution is known, to plant defects in."""

import numpy as np
from scipy.ndimage import gaussian_filter


def blur(values, width):
    return gaussian_filter(values, width, mode="wrap", axes=(-2, -1))


def draw(seed, members=48):
    """Three cases, each with its own mean, and members that vary on several scales."""
    noise = np.random.default_rng(seed).normal(size=(2, 3, members, 1, 24, 24))
    return MEAN + 4 * blur(noise[0], 2) + 0.6 * blur(noise[1], 0.7)


MEAN = 12 * blur(np.random.default_rng(99).normal(size=(3, 1, 1, 24, 24)), 3)
