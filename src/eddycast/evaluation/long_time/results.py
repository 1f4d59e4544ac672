"""The long-time statistics of an ensemble, run by run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.layout import Layout
from eddycast.distributed.world import World
from eddycast.evaluation.angles import periods_of
from eddycast.evaluation.details import most_members
from eddycast.evaluation.divergence import Divergence
from eddycast.evaluation.long_time.checks import Check, checks_of, failures
from eddycast.evaluation.long_time.comparison import Comparison, Deviations
from eddycast.evaluation.long_time.periods import LEAST_FRAMES, Period, default_spin_up, periods
from eddycast.evaluation.long_time.probes import Probe
from eddycast.evaluation.long_time.survey import Survey
from eddycast.evaluation.long_time.tally import Tally
from eddycast.evaluation.matching import Matching
from eddycast.evaluation.options import ScoringOptions
from eddycast.io.runs import file_names
from eddycast.metrics.blocks import LEAST_BLOCKS, Lengths

BLOCKS = 16
# The maps of further runs are computed again if a figure asks for them.
MOST_MAP_VALUES = 2**23

Maps = dict[tuple[str, ...], np.ndarray]
"""One name has the time means `(side, *space)`, and two have their covariances."""


@dataclass(frozen=True)
class RunResult:
    scores: dict[str, Any] = field(default_factory=dict)
    """This is its row of `by_run`. It is empty if the run has no statistics."""
    checks: list[Check] = field(default_factory=list)
    maps: Maps | None = None
    divergence: Divergence | None = None


class LongTime:
    """Each run of the reference is compared with its own cases alone."""

    def __init__(
        self, matching: Matching, layout: Layout, settings: ScoringOptions, world: World
    ) -> None:
        self._layout, self._probes = layout, [Probe.parse(x, layout) for x in settings.probes]
        spin_up = default_spin_up(matching) if settings.spin_up is None else settings.spin_up
        # Directions have no plain mean.
        turns = np.fmax(periods_of(layout), periods_of(matching.ensemble.layout))
        self._channels = np.flatnonzero(turns == 0).tolist()
        every = periods(matching, spin_up) if self._channels else []
        if not every and (self._probes or settings.spin_up):
            raise InputError(
                f"long-time statistics need {LEAST_FRAMES} even steps after the spin-up of "
                f"{spin_up}, in the reference too; draw a longer rollout, or lower --spin-up"
            )
        room = max(1, MOST_MAP_VALUES // (layout.cell_weights.size * 6 * len(layout.fields)))
        found = world.map(lambda i: self._compare(every[i], i < room), range(len(every)))
        self.divergences = [x.divergence for x in found if x.divergence]
        # Without the runs in which members blew up, the others would flatter the ensemble.
        kept = [
            (x, y) for x, y in zip(every, found, strict=True) if y.scores and not self.divergences
        ]
        self.periods, self._results = [x for x, _ in kept], [y for _, y in kept]

    @cached_property
    def scores(self) -> dict[str, Any] | None:
        if not self.periods:
            return None
        rows, files = [x.scores for x in self._results], file_names([x.run for x in self.periods])
        steps = self.periods[0].steps
        return {
            "steps": [int(steps[0]) + 1, int(steps[-1]) + 1],
            "stationary": self.is_judged,
            "fields": _averaged([x["fields"] for x in rows]),
            "covariances": _averaged([x["covariances"] for x in rows]),
            "by_run": [{"reference": name} | x for name, x in zip(files, rows, strict=True)],
        }

    @property
    def is_judged(self) -> bool:
        """Every field must be stationary in most runs."""
        table = [[x["stationary"] for x in y.scores["fields"].values()] for y in self._results]
        return bool(table) and bool((np.mean(table, axis=0) > 0.5).all())

    @property
    def is_periodic(self) -> bool:
        """Every field that moves must be so in most runs."""
        runs = [[x for x in y.scores["fields"].values() if x["fluctuation"]] for y in self._results]
        return 2 * sum(all(x["periodic"] for x in run) for run in runs) > len(runs)

    @cached_property
    def fluctuations(self) -> dict[str, float]:
        """They are the root mean variances in time of the reference's fields that move."""
        names = (self._layout.names[channel] for channel in self._channels)
        found = {x: [y.scores["fields"][x]["fluctuation"] for y in self._results] for x in names}
        return {name: float(np.sqrt(np.mean(np.square(x)))) for name, x in found.items() if any(x)}

    @cached_property
    def failures(self) -> list[Check]:
        return failures([check for result in self._results for check in result.checks])

    def maps(self, case: int) -> Maps:
        run = next(i for i, period in enumerate(self.periods) if case in period.cases)
        return self._results[run].maps or self._compare(self.periods[run], True).maps or {}

    def _compare(self, period: Period, with_maps: bool) -> RunResult:
        most, run = most_members(self._layout), period.run
        truths = [(run, member) for member in range(min(most, run.members))]
        drawn = [
            (x, member) for x in period.cases.values() for member in range(min(most, x.members))
        ]
        survey = Survey.of(period, self._layout, len(truths), self._probes)
        if survey is None:
            return RunResult()
        shortest = min(len(period.steps), max(map(len, survey.stretches)))
        theirs = Tally.of(survey, truths, survey.stretches, shortest, BLOCKS)
        ours = Tally.of(survey, drawn, [period.steps], shortest)
        frames = sum(map(len, survey.stretches))
        lengths = Lengths(
            len(drawn) * len(period.steps) / (len(truths) * frames), len(period.steps) / frames
        )
        found = Comparison(survey, ours, theirs, lengths, period.time_step)
        if escape := ours.divergence:
            # A field with a trend or without any range may rightly leave the reference's.
            channel = self._layout.names.index(escape.field)
            is_bounded = found.is_stationary(channel) and np.ptp(survey.extremes[:, channel]) > 0
            return RunResult(
                divergence=escape if is_bounded or not np.isfinite(escape.value) else None
            )
        errors = {channel: found.errors(channel) for channel in self._channels}
        scores = {
            "cases": list(period.cases),
            "members": len(drawn),
            "reference_frames": frames,
            "time_step": period.time_step,
        } | self._described(found, errors)
        steady = {channel: x for channel, x in errors.items() if found.is_stationary(channel)}
        checks = list(checks_of(found, steady, next(iter(period.cases))))
        return RunResult(scores, checks, self._maps(found) if with_maps else None)

    def _described(self, found: Comparison, errors: dict[int, Deviations]) -> dict[str, Any]:
        survey, names = found.survey, self._layout.names
        periodic = {channel: found.is_periodic(channel) for channel in errors}
        fields = {
            names[channel]: _with_floors(own, periodic[channel])
            | {
                "fluctuation": float(survey.fluctuation[channel]),
                "stationary": found.is_stationary(channel),
                "periodic": periodic[channel],
            }
            | found.curves(channel)
            for channel, own in errors.items()
        }
        covariances = {
            f"{names[a]}_{names[b]}": {"of": [names[a], names[b]]}
            | _with_floors(
                {"covariance_error": found.covariance(i, found.covariance_size(i))},
                periodic[a] and periodic[b],
            )
            for i, (a, b) in enumerate(survey.pairs)
            if a != b and a in errors and b in errors
        }
        probes = [
            {
                "name": probe.name,
                "at": probe.place,
                "fields": {
                    names[x]: found.at_probe(i, x) for x in errors if survey.valid[x, probe.cell]
                },
            }
            for i, probe in enumerate(survey.probes)
        ]
        return {"fields": fields, "covariances": covariances, "probes": probes}

    def _maps(self, found: Comparison) -> Maps:
        names, valid, maps = self._layout.names, found.survey.valid, Maps()
        for pair, (a, b) in enumerate(found.survey.pairs):
            if a == b:
                maps[names[a],] = np.where(valid[a], found.means[:, a], np.nan)
            if a in self._channels and b in self._channels:
                both = valid[a] & valid[b]
                maps[names[a], names[b]] = np.where(both, found.covariances[:, pair], np.nan)
        return {key: x.reshape(2, *self._layout.shape) for key, x in maps.items()}


def _with_floors(errors: Deviations, periodic: bool) -> dict[str, Any]:
    floors = {
        key: (x.periodic_floor if periodic else x.floor) if x and x.blocks >= LEAST_BLOCKS else None
        for key, x in errors.items()
    }
    return {key: x and x.error for key, x in errors.items()} | {"noise_floor": floors}


def _averaged(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Average each error and each floor over the runs that have it."""

    def means(rows: Sequence[dict[str, Any]], keys: Sequence[str]) -> dict[str, Any]:
        known = {key: [row[key] for row in rows if row[key] is not None] for key in keys}
        return {key: float(np.mean(x)) if x else None for key, x in known.items()}

    found = {}
    for name, first in runs[0].items():
        rows, keys = [run[name] for run in runs], list(first["noise_floor"])
        floors = means([row["noise_floor"] for row in rows], keys)
        found[name] = means(rows, keys) | {"noise_floor": floors}
        found[name] |= {"of": first["of"]} if "of" in first else {}
    return found
