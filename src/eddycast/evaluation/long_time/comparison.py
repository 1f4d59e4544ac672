"""The statistics of one run beside those of its cases, with their errors and noise floors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eddycast.evaluation.long_time.stationarity import is_stationary
from eddycast.evaluation.long_time.survey import Survey
from eddycast.evaluation.long_time.tally import BINS, Tally
from eddycast.metrics.blocks import Deviation, Lengths
from eddycast.metrics.frequencies import peak_frequency

# A shell with less than this share of the reference's energy counts as holding just that share.
NEGLIGIBLE = 1e-4
# A field is periodic if its autocorrelation comes back to this.
RECURRENCE = 0.9
BARS = 64
SIDES = ("ensemble", "reference")

Deviations = dict[str, Deviation | None]


@dataclass(frozen=True)
class Comparison:
    survey: Survey
    ours: Tally
    theirs: Tally
    lengths: Lengths
    time_step: float

    @property
    def sides(self) -> tuple[Tally, Tally]:
        return self.ours, self.theirs

    @cached_property
    def covariances(self) -> np.ndarray:
        """`(side, pair, cell)`, in the fields' units."""
        a, b = np.transpose(self.survey.pairs)
        units = self.survey.widths[a] * self.survey.widths[b]
        return np.array([x.covariances for x in self.sides]) * units[:, None]

    @cached_property
    def means(self) -> np.ndarray:
        """`(side, channel, cell)`, in the fields' units."""
        departures = np.array([x.mean for x in self.sides])
        return self.survey.mean + departures * self.survey.widths[:, None]

    def norm(self, values: np.ndarray, channel: int) -> float:
        """Return the root mean square over the cells of a field."""
        return math.sqrt(self.survey.weights[channel] @ values**2)

    def is_stationary(self, channel: int) -> bool:
        theirs = self.theirs
        blocks = (
            theirs.by_block(x)[:, channel] for x in (theirs.block_sums, theirs.block_products)
        )
        is_steady = not self.survey.fluctuation[channel]
        return is_steady or is_stationary(next(blocks), next(blocks), self._sampled(channel))

    def is_periodic(self, channel: int) -> bool:
        correlation = self.theirs.long.autocorrelation()[channel, 0]
        return bool((correlation[np.logical_or.accumulate(correlation < 0)] > RECURRENCE).any())

    def mean(self, channel: int) -> Deviation:
        """Its error is in the field's units."""
        blocks = self.theirs.by_block(self.theirs.block_sums)[:, channel]
        gap = np.subtract(*self.means[:, channel])
        return self._over_grid(gap, blocks * self.survey.widths[channel], channel)

    def covariance(self, pair: int, scale: float) -> Deviation | None:
        """Its error is over `scale`."""
        if not scale:
            return None
        a, b = self.survey.pairs[pair]
        blocks = self.theirs.by_block(self.theirs.block_products)[:, pair]
        units = self.survey.widths[a] * self.survey.widths[b] / scale
        return self._over_grid(np.subtract(*self.covariances[:, pair]) / scale, blocks * units, a)

    def covariance_size(self, pair: int) -> float:
        """It is the norm of the reference's, or 0 if either field is steady."""
        a, b = self.survey.pairs[pair]
        varies = self.survey.fluctuation[[a, b]].all()
        return self.norm(self.covariances[1, pair], a) if varies else 0.0

    def errors(self, channel: int) -> Deviations:
        survey, mean = self.survey, self.mean(channel)
        return {
            "mean_error": mean.over(self.norm(survey.mean[channel], channel)),
            "mean_pattern_error": mean.over(float(survey.pattern[channel])),
            "mean_rms_error": mean,
            "variance_error": self.covariance(channel, self.covariance_size(channel)),
            "distribution_error": self._distribution(channel),
            "spectrum_error": self._spectrum(channel),
            "frequency_spectrum_error": self._frequency_spectrum(channel),
            "peak_frequency_error": self._peak(channel),
            "autocorrelation_error": self._autocorrelation(channel),
        }

    def log_ratios(self, channel: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the shells of the spatial spectrum that count, and ln(E / reference E) in them."""
        spectra = self._spectra(channel)
        least = NEGLIGIBLE * spectra[1].sum()
        shells = np.flatnonzero((spectra > least).any(axis=0) & (least > 0))
        return shells, np.log(np.divide(*np.maximum(spectra[:, shells], least)))

    def peaks(self, channel: int, output: int = 0) -> list[float | None]:
        """Return each side's peak frequency, in the whole field or else at a probe."""
        if not self.survey.fluctuation[channel]:
            return [None, None]
        ours, theirs = (x.long.density()[channel, output] for x in self.sides)
        true = peak_frequency(theirs, self.theirs.long.length)
        found = peak_frequency(ours, self.ours.long.length, true), true
        return [x and x / self.time_step for x in found]

    def curves(self, channel: int) -> dict[str, Any]:
        width, step = self.survey.widths[channel], self.time_step
        shares = np.array([x.histograms[:, channel].sum(0) / x.counts.sum() for x in self.sides])
        first, last = np.flatnonzero(shares[1])[[0, -1]]
        # The bars depend on the reference alone, so that several ensembles share them.
        bar = math.ceil(1.25 * (last + 1 - first) / BARS)
        edges = (first + last + 1 - BARS * bar) // 2 + bar * np.arange(BARS + 1)
        bars = np.add.reduceat(shares, edges, axis=1)[:, :-1] / (bar * width / BINS)
        values = self.survey.extremes[0, channel] + width * ((edges[1:] - bar / 2) / BINS - 1)
        density = [x.long.density()[channel, 0, 1:] * width**2 * step for x in self.sides]
        frequencies = np.fft.rfftfreq(self.ours.long.length, step)[1:]
        correlation = [x.short.autocorrelation()[channel, 0] for x in self.sides]
        lags = step * np.arange(len(correlation[0]))
        counted = (self.log_ratios(channel)[0] + 1).tolist()
        return {
            "peak_frequency": _by_side(self.peaks(channel)),
            "distribution": {"values": values.tolist()} | _by_side(bars),
            "spectrum": {"counted_shells": counted} | _by_side(self._spectra(channel) * width**2),
            "frequency_spectrum": {"frequencies": frequencies.tolist()} | _by_side(density),
            "autocorrelation": {"lags": lags.tolist()} | _by_side(correlation),
        }

    def at_probe(self, index: int, channel: int) -> dict[str, Any]:
        cell = self.survey.probes[index].cell
        return {
            "mean": _by_side(self.means[:, channel, cell]),
            "std": _by_side(np.sqrt(self.covariances[:, channel, cell].clip(min=0))),
            "peak_frequency": _by_side(self.peaks(channel, 1 + index)),
            "series": _by_side([x.series[:, channel, index] for x in self.sides]),
        }

    def _sampled(self, channel: int) -> np.ndarray:
        cells, stands_for = self.survey.sample
        return self.survey.weights[channel, cells] * stands_for

    def _over_grid(self, gap: np.ndarray, blocks: np.ndarray, channel: int) -> Deviation:
        roots = np.sqrt(self.survey.weights[channel])
        return Deviation.of(gap * roots, blocks * np.sqrt(self._sampled(channel)), self.lengths)

    def _spectra(self, channel: int) -> np.ndarray:
        return np.array([x.spectra[:, channel].sum(axis=0) / x.counts.sum() for x in self.sides])

    def _distribution(self, channel: int) -> Deviation | None:
        """The area between two distribution functions is their Wasserstein-1 distance."""
        survey, theirs = self.survey, self.theirs
        below = [x.histograms[:, channel].sum(axis=0).cumsum() / x.counts.sum() for x in self.sides]
        blocks = theirs.by_block(theirs.histograms)[:, channel].cumsum(axis=1)
        deviation = math.hypot(survey.fluctuation[channel], survey.pattern[channel])
        found = Deviation.of(np.subtract(*below), blocks, self.lengths, order=1)
        return found.over(float(deviation * BINS / survey.widths[channel]))

    def _spectrum(self, channel: int) -> Deviation | None:
        shells, ratios = self.log_ratios(channel)
        if not len(shells):
            return None
        true = self._spectra(channel)[1]
        blocks = self.theirs.by_block(self.theirs.spectra)[:, channel]
        blocks = (blocks / np.maximum(true, NEGLIGIBLE * true.sum()))[:, shells]
        return Deviation.of(ratios, blocks, self.lengths, order=1).over(len(shells))

    @property
    def _segments(self) -> Lengths:
        return Lengths(self.ours.short.segments / self.theirs.short.segments, self.lengths.each)

    def _frequency_spectrum(self, channel: int) -> Deviation | None:
        """Say how far the variance must move in ln f, which a sharp line does not exaggerate."""
        ours, theirs = (x.short.density()[channel, 0] for x in self.sides)
        blocks = self.theirs.short.density(by_block=True)[:, channel, 0]
        if not (self.survey.fluctuation[channel] and ours.any() and theirs.any()):
            return None
        spacing = np.diff(np.log(np.arange(len(ours)).clip(min=0.5)))
        below = [x.cumsum()[:-1] / x.sum() for x in (ours, theirs)]
        # To first order, each block moves the reference's curve by this much.
        shifts = blocks.cumsum(axis=1)[:, :-1] - below[1] * blocks.sum(axis=1, keepdims=True)
        gap = np.subtract(*below) * spacing
        return Deviation.of(gap, shifts * spacing / theirs.sum(), self._segments, order=1)

    def _peak(self, channel: int) -> Deviation | None:
        (ours, theirs), short = self.peaks(channel), self.theirs.short
        if ours is None or theirs is None:
            return None
        near = theirs * self.time_step
        found = (peak_frequency(x[channel, 0], short.length, near) for x in short.density(True))
        blocks = np.array([x / near for x in found if x is not None])
        return Deviation.of(np.array([ours / theirs - 1]), blocks[:, None], self._segments)

    def _autocorrelation(self, channel: int) -> Deviation | None:
        gap = np.subtract(*(x.short.autocorrelation()[channel, 0, 1:] for x in self.sides))
        blocks = self.theirs.short.autocorrelation(by_block=True)[:, channel, 0, 1:]
        if not self.survey.fluctuation[channel] or np.isnan(gap).any():
            return None
        blocks = blocks[~np.isnan(blocks).any(axis=1)]
        return Deviation.of(gap, blocks, self._segments).over(math.sqrt(len(gap)))


def _by_side(values: Any) -> dict[str, Any]:
    return {side: np.asarray(x).tolist() for side, x in zip(SIDES, values, strict=True)}
