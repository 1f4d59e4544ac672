"""Frequency spectra and autocorrelations of series that arrive a piece at a time."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

# A peak is so many times the median of the spectrum from zero to twice its frequency.
PROMINENCE = 10.0
# A peak within this share of an expected one is preferred, if it has this share of the top height.
NEARBY, RIVAL = 0.25, 0.3


class Welch:
    """It averages over segments that overlap by half, with a Hann window (Welch, 1967).

    Series are `(time, channel, cell)`. `weights` `(channel, cell, output)` combine the cells.
    `stretches` are the lengths of all the series, whose segments are summed in so many `blocks`.
    """

    def __init__(
        self, length: int, weights: np.ndarray, stretches: Sequence[int], blocks: int = 1
    ) -> None:
        self.length, self._weights = length, weights.astype(np.float32)
        self.segments = sum(max(0, (n - length) // (length // 2) + 1) for n in stretches)
        channels, cells, outputs = weights.shape
        self._counts = np.zeros(min(blocks, self.segments))
        self._power = np.zeros((len(self._counts), channels, outputs, length // 2 + 1))
        self._products = np.zeros_like(self._power)
        self._sum = np.zeros((channels, cells))
        self._segment, self._filled = np.empty((channels, cells, length), np.float32), 0

    def restart(self) -> None:
        """What comes next does not follow on from what came before."""
        self._filled = 0

    def add(self, values: np.ndarray) -> None:
        while len(values):
            first, values = np.split(values, [self.length - self._filled])
            self._segment[..., self._filled : self._filled + len(first)] = first.transpose(1, 2, 0)
            self._filled += len(first)
            if self._filled == self.length:
                self._take_segment()
                self._filled -= self.length // 2
                self._segment[..., : self._filled] = self._segment[..., self.length // 2 :]

    def density(self, by_block: bool = False) -> np.ndarray:
        """Return the one-sided density `([block,] channel, output, bin)`, for a time step of 1."""
        return self._mean(self._power, by_block)

    def autocorrelation(self, by_block: bool = False) -> np.ndarray:
        """Return `([block,] channel, output, lag)` up to half a segment, or NaN if steady."""
        offsets = np.einsum("cn,cno->co", (self._sum / self.segments) ** 2, self._weights)
        covariance = self._mean(self._products, by_block) - offsets[..., None]
        return covariance / np.where(covariance[..., :1] > 0, covariance[..., :1], np.nan)

    def _mean(self, sums: np.ndarray, by_block: bool) -> np.ndarray:
        if by_block:
            return sums / self._counts[:, None, None, None]
        return sums.sum(axis=0) / self.segments

    def _take_segment(self) -> None:
        length, block = self.length, int(self._counts.sum()) * len(self._counts) // self.segments
        window, lags = np.hanning(length + 1)[:-1].astype(np.float32), np.arange(length // 2 + 1)
        sides = np.where((lags == 0) | (2 * lags == length), 1, 2)
        padded = fft.next_fast_len(length + lags[-1], real=True)
        for channel, (series, weights) in enumerate(zip(self._segment, self._weights, strict=True)):
            mean = series.mean(axis=1, keepdims=True)
            power = weights.T @ np.abs(fft.rfft((series - mean) * window)) ** 2
            products = fft.irfft(weights.T @ np.abs(fft.rfft(series, padded)) ** 2, padded)
            self._power[block, channel] += sides * power / np.square(window).sum()
            self._products[block, channel] += products[:, lags] / (length - lags)
            self._sum[channel] += mean[:, 0]
        self._counts[block] += 1


def peak_frequency(density: np.ndarray, length: int, near: float | None = None) -> float | None:
    """Return the peak of a `Welch` density in cycles a step, or None if none stands out.

    Of a tone and its harmonic at about one height, the one `near` an expected frequency is taken.
    """
    top, bins = int(density.argmax()), np.arange(len(density))
    if near is not None:
        close = np.abs(bins - near * length) <= max(1, NEARBY * near * length)
        rival = int(np.where(close, density, 0).argmax())
        is_summit = density[rival] >= density[max(0, rival - 1) : rival + 2].max()
        top = rival if is_summit and density[rival] >= RIVAL * density[top] else top
    if top < 2 or not density[top] > PROMINENCE * np.median(density[1 : 2 * top + 6]):
        return None
    below, at, above = np.sqrt(np.append(density, density[-2])[top - 1 : top + 2])
    # Under a Hann window, this is exact for a pure tone.
    return float(top + 2 * (above - below) / (below + 2 * at + above)) / length
