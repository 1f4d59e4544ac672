"""Sums over time of one side, taken a few frames at a time so that its length costs no memory."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from eddycast.core.margins import OUTWARD
from eddycast.evaluation.divergence import LARGEST_EXCESS, Divergence
from eddycast.evaluation.long_time.periods import pieces
from eddycast.evaluation.long_time.survey import Survey
from eddycast.io.runs import Run
from eddycast.metrics.frequencies import Welch
from eddycast.metrics.spectra import complete_spectra, shell_count

# The histogram has so many bins across the reference's range, and as many to each side of it.
BINS = 2048
# Long segments resolve a peak. Short ones are many enough to give a noise floor.
LONG_SEGMENT, SHORT_SEGMENT, LEAST_SEGMENTS = 1024, 256, 4
SERIES_LENGTH = 256

Member = tuple[Run, int]


class Tally:
    """Values are departures from the reference's time mean, in widths of its range.

    Sums whose first axis is the block split the time into so many equal parts.
    """

    def __init__(
        self, survey: Survey, stretches: Sequence[int], shortest: int, blocks: int
    ) -> None:
        self._survey, (channels, cells) = survey, survey.mean.shape
        sample, stands_for = survey.sample
        probes = np.array([probe.cell for probe in survey.probes])
        self._cells = np.append(sample, probes)
        # Output 0 is the whole field, and the others are the probes.
        weights = np.zeros((channels, len(self._cells), 1 + len(probes)))
        weights[:, : len(sample), 0] = survey.weights[:, sample] * stands_for
        weights[:, len(sample) :, 1:] = np.eye(len(probes))
        self.long = Welch(min(LONG_SEGMENT, shortest), weights, stretches)
        self.short = Welch(
            min(SHORT_SEGMENT, shortest // LEAST_SEGMENTS), weights, stretches, blocks
        )
        self.counts = np.zeros(blocks)
        self.sums, self.products = np.zeros((channels, cells)), np.zeros((len(survey.pairs), cells))
        self.block_sums = np.zeros((blocks, channels, len(sample)))
        self.block_products = np.zeros((blocks, len(survey.pairs), len(sample)))
        self.histograms = np.zeros((blocks, channels, 3 * BINS))
        self.spectra = np.zeros((blocks, channels, shell_count(survey.layout.shape)))
        self.series = np.empty((0, channels, len(probes)))
        """It holds the first values of the first member at the probes, in the fields' units."""
        self.divergence: Divergence | None = None
        """If there is one, the sums are of no use."""

    @classmethod
    def of(
        cls,
        survey: Survey,
        members: Sequence[Member],
        stretches: Sequence[np.ndarray],
        shortest: int,
        blocks: int = 1,
    ) -> Self:
        """Sum these `stretches` of frames. Both sides have one at least as long as `shortest`."""
        tally = cls(survey, [len(x) for x in stretches] * len(members), shortest, blocks)
        every = np.concatenate(stretches)
        for index, (member, stretch) in enumerate((x, y) for x in members for y in stretches):
            tally.long.restart()
            tally.short.restart()
            for frames, values in pieces(*member, stretch):
                if tally._has_diverged(frames, values):
                    break
                if tally.divergence is None:
                    places = np.searchsorted(every, frames) * blocks // len(every)
                    tally._add(values, places, keep_series=not index)
        return tally

    @property
    def mean(self) -> np.ndarray:
        return self.sums / self.counts.sum()

    @property
    def covariances(self) -> np.ndarray:
        """`(pair, cell)`, about this side's own mean."""
        a, b = np.transpose(self._survey.pairs)
        return self.products / self.counts.sum() - self.mean[a] * self.mean[b]

    def by_block(self, sums: np.ndarray) -> np.ndarray:
        return sums / self.counts[:, None, None]

    def _has_diverged(self, steps: np.ndarray, values: np.ndarray) -> bool:
        """Tell whether to read no more of this member, and keep the earliest divergence."""
        survey = self._survey
        allowed = survey.margins.clip(min=LARGEST_EXCESS)
        ends = np.stack(
            [
                values.min(axis=2, where=survey.valid, initial=np.inf),
                values.max(axis=2, where=survey.valid, initial=-np.inf),
            ]
        )
        distances = OUTWARD[..., None] * (ends - survey.extremes[:, None]) / survey.widths
        for place, channel in np.argwhere(~(distances <= allowed[:, None]).all(axis=0))[
            :1
        ].tolist():
            if self.divergence is None or steps[place] < self.divergence.step:
                value = float(ends[distances[:, place, channel].argmax(), place, channel])
                name, usual = survey.layout.names[channel], tuple(survey.extremes[:, channel])
                self.divergence = Divergence(int(steps[place]), name, value, usual)
        return self.divergence is not None and steps[-1] >= self.divergence.step

    def _add(self, values: np.ndarray, blocks: np.ndarray, keep_series: bool) -> None:
        survey, sample = self._survey, self._survey.sample[0]
        if keep_series:
            at_probes = values[: SERIES_LENGTH - len(self.series), :, self._cells[len(sample) :]]
            self.series = np.concatenate([self.series, at_probes])
        widths = survey.widths[:, None]
        departures = np.where(survey.valid, (values - survey.mean) / widths, 0.0)
        for welch in (self.long, self.short):
            welch.add(departures[..., self._cells])
        levels = (survey.mean - survey.extremes[0, :, None]) / widths
        found, firsts = np.unique(blocks, return_index=True)
        for block, part in zip(found, np.split(departures, firsts[1:]), strict=True):
            sums = part.sum(axis=0)
            products = np.array(
                [np.einsum("tn,tn->n", part[:, a], part[:, b]) for a, b in survey.pairs]
            )
            self.counts[block] += len(part)
            self.sums += sums
            self.products += products
            self.block_sums[block] += sums[:, sample]
            self.block_products[block] += products[:, sample]
            for channel, taper in enumerate(survey.tapers):
                field = part[:, channel] + levels[channel]
                bins = ((field + 1) * BINS).clip(0, 3 * BINS - 1).astype(np.intp).ravel()
                weights = np.tile(survey.weights[channel], len(part))
                self.histograms[block, channel] += np.bincount(bins, weights, 3 * BINS)
                frames = torch.from_numpy(field.reshape(-1, *survey.layout.shape))
                self.spectra[block, channel] += complete_spectra(frames, taper).sum(0).numpy()
