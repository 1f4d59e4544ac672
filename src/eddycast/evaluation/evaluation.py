"""One ensemble with its reference, and everything that is computed about the two."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from eddycast.core.errors import InputError, about, unknown
from eddycast.core.layout import CONSTRAINTS, Layout
from eddycast.core.read_options import ReadOptions
from eddycast.distributed.world import World
from eddycast.evaluation.baselines import BASELINES, Baselines
from eddycast.evaluation.details import details_of, most_members
from eddycast.evaluation.divergence import reported_divergence
from eddycast.evaluation.events import Event, event_scores
from eddycast.evaluation.intervals import Dependence, intervals
from eddycast.evaluation.leads import Leads, shared_scores
from eddycast.evaluation.long_time.results import LongTime
from eddycast.evaluation.matching import Match, Matching, match_cases
from eddycast.evaluation.options import EvaluateOptions
from eddycast.evaluation.quantities import default_quantities, distributions, users_quantities
from eddycast.evaluation.remarks import remarks
from eddycast.evaluation.scores import Scorer, summarize
from eddycast.evaluation.structure import Structure
from eddycast.evaluation.verdict import Verdict
from eddycast.io.options import DataOptions
from eddycast.io.reader import Source, read, read_all
from eddycast.io.runs import Run, file_names, runs_of
from eddycast.io.series import Series
from eddycast.metrics import FIELD_METRICS, METRICS, SKILL_METRICS

BY_LEAD = {"crps": METRICS["crps"], **SKILL_METRICS}
FULLY_SCORED = ("persistence", "climatology")
"""The other baselines get only the scores of `BY_LEAD`."""


@dataclass(frozen=True)
class Evaluation:
    matching: Matching
    training: list[Run] | None
    """The baselines learn from these runs, if the user named any."""
    settings: EvaluateOptions
    world: World
    """It computes the `scores`."""

    @classmethod
    def open(
        cls,
        ensemble: Source,
        reference: Source,
        training: Source | None,
        settings: EvaluateOptions,
        world: World,
    ) -> Self:
        plain = DataOptions(symmetries=())
        own = plain.model_copy(update={"fields": settings.fields, "levels": settings.levels})
        drawn = read(ensemble, own, remembered=settings.reading())
        # The ensemble's file says how the model's own data was read.
        stored = {key: drawn.dataset.attrs.get(f"read_{key}") for key in ReadOptions.model_fields}
        given = settings.reading().model_dump(exclude_none=True)
        alike = partial(read_all, options=plain, like=drawn.layout, crop=True)
        reading = ReadOptions.parse(stored | given)
        matching = match_cases(drawn, alike(reference, remembered=reading), settings.match)
        past = None if training is None else runs_of(alike(training, remembered=reading))
        return cls(matching, past, settings, world)

    @property
    def ensemble(self) -> Series:
        return self.matching.ensemble

    @cached_property
    def layout(self) -> Layout:
        """It is the reference's layout, with the constraints that the user names."""
        layout = self.matching.layout
        named = self.settings.model_dump(include=set(CONSTRAINTS), exclude_none=True)
        named = {key: layout.fields_of(names) for key, names in named.items()}
        for name in {name for names in named.values() for name in names} - set(layout.names):
            raise unknown("field", name, layout.names)
        if len(named.get("divergence_free") or layout.axes) != len(layout.axes):
            raise InputError(f"--divergence-free needs {len(layout.axes)} components")
        areas = layout.areas or self.ensemble.layout.areas if self.settings.area_weights else None
        return layout.model_copy(update=named | {"areas": areas})

    @cached_property
    def finite(self) -> Matching:
        """It holds the scored steps, up to any at which members have lost their values."""
        return self.matching.thinned().before(self._leads.end)

    @cached_property
    def matches(self) -> list[Match]:
        return self.finite.last()

    @cached_property
    def _scorer(self) -> Scorer:
        metrics = METRICS | SKILL_METRICS | (FIELD_METRICS if self.settings.details else {})
        most = most_members(self.layout)
        return Scorer(self.layout, metrics, self.world, self.settings.seed, most)

    @cached_property
    def _baselines(self) -> Baselines:
        return Baselines(self.matching, self.training, self.settings.seed)

    @cached_property
    def _leads(self) -> Leads:
        scorer, details = replace(self._scorer, metrics=BY_LEAD), self.settings.details
        with about(self.ensemble.name):
            return Leads(self.matching.thinned(), self._baselines, scorer, details)

    @property
    def _lead_units(self) -> str:
        return self.ensemble.times.attrs.get("units", "").partition(" since ")[0]

    @cached_property
    def long_time(self) -> LongTime:
        return LongTime(self.matching, self.layout, self.settings, self.world)

    @cached_property
    def _dependence(self) -> Dependence:
        return Dependence.of(self.matching, self.matches)

    @cached_property
    def _structure(self) -> Structure:
        test, independent = self._leads.test, self._dependence.independent
        counts = test.members, test.outcomes
        return Structure.of(self.matches, counts, self.layout, independent, self.settings.seed)

    @cached_property
    def verdict(self) -> Verdict:
        units = self._lead_units
        trained = float(np.mean(self.ensemble.dataset.coords.get("trained_on", 0)))
        is_rollout, reported = self.matching.steps > 1, reported_divergence(self.ensemble)
        evidence = self._leads, self.long_time, self._structure, reported
        return Verdict(*evidence, self.layout, is_rollout, units, trained)

    @cached_property
    def scores(self) -> dict[str, Any]:
        """They are all that `evaluate` returns. A number that overflows is None, as JSON needs."""
        return _finite_or_none(self._scores())

    @np.errstate(over="ignore")
    def _scores(self) -> dict[str, Any]:
        ensemble, settings, scorer = self.ensemble, self.settings, self._scorer
        quantities = users_quantities(settings.quantities, self.layout)
        events = [x for text in settings.events for x in Event.parse(text, self.layout)]
        long_time = self.long_time.scores if settings.details else None
        matches, leads = self.matches, self._leads
        with about(ensemble.name):
            cases = scorer.scores(matches)
        dependence = self._dependence
        scores = summarize(cases, scorer.floors(matches)) | self._baseline_scores()
        scores |= {
            "cases": len(matches),
            "independent_cases": dependence.independent,
            "cases_without_reference": len(self.matching.cases) - len(matches),
            "members": len(matches[0].ensemble),
            "reference_members": len(matches[0].reference),
            "area_weights": self.layout.areas is not None,
            "network_calls": ensemble.number("network_calls"),
            "sampling_seconds": ensemble.number("sampling_seconds"),
            "warnings": str(ensemble.dataset.attrs.get("warnings", "")).splitlines(),
        }
        if self.matching.steps > 1:
            scores["by_lead"] = [lead.scores for lead in leads.leads]
            scores["lead_units"] = self._lead_units
        if events:
            scores["events"] = event_scores(events, self.finite, self._baselines, self.layout)
        if not settings.details:
            return scores
        files = file_names([self.matching.runs[match.case] for match in matches])
        scores |= {
            "intervals": intervals(cases, dependence),
            "by_case": [
                {"case": match.case, "reference": files[i], "time": match.time}
                | {"fields": {name: cases[name][i] for name in cases}}
                for i, match in enumerate(matches)
            ],
            "physics": leads.constraints,
            "structure": self._structure.scores,
        }
        scores |= {"long_time": long_time} if long_time else {}
        quantities += default_quantities(matches[0], self.layout)
        details = partial(details_of, matches, self.layout, settings.seed, dependence)
        jobs: list[Callable[[], Any]] = [details, partial(distributions, quantities, matches)]
        scores["details"], scores["quantities"] = self.world.map(operator.call, jobs)
        notes = list(self._omissions())
        if self.verdict.expiry is None:  # or the last step's scores say nothing of the model
            notes += remarks(scores, min(self.layout.shape))
        return scores | {"verdict": self.verdict.as_dict(notes, scores["warnings"])}

    def _omissions(self) -> Iterator[str]:
        """Say what the verdict could not cover."""
        ends, steps = sorted({match.step + 1 for match in self.matches}), self.matching.steps
        if ends[-1] < steps and self.ensemble.times.labelled:
            rest = (
                "is judged by its statistics alone" if self.long_time.is_judged else "is not judged"
            )
            yield f"The reference ends at step {ends[-1]} of {steps}, so the rest {rest}."
        if len(ends) > 1:
            yield f"The cases end at steps {ends[0]} to {ends[-1]}, which the tables of scores mix."
        if self.matching.start_times is None and (self.matching.frames[:, 0] > 0).any():
            yield "It has no start_time coordinate, so persistence could not be scored."

    def _baseline_scores(self) -> dict[str, Any]:
        latest = [self._leads.latest[match.case] for match in self.matches]
        found = shared_scores(self.layout.names, latest)
        for name in found.keys() & FULLY_SCORED:
            instead = [self._baselines.of(match, only=[name])[name] for match in self.matches]
            found[name] = self._scorer.scores(instead)
        return {name: summarize(found[name]) for name in BASELINES if name in found}


def _finite_or_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite_or_none(x) for key, x in value.items()}
    if isinstance(value, list):
        return [_finite_or_none(x) for x in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
