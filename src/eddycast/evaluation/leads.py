"""One pass over the lead times, which gathers the scores by lead and the verdict's evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from eddycast.core.rounding import rounding_of
from eddycast.evaluation.baselines import Baselines
from eddycast.evaluation.divergence import Extremes, Range, extremes_of
from eddycast.evaluation.intervals import Dependence
from eddycast.evaluation.matching import Match, Matching
from eddycast.evaluation.permutation import LeadTotals, PermutationTest, Terms, terms_of
from eddycast.evaluation.physics import Measurement, check_constraints, holding, worst_of
from eddycast.evaluation.scores import CaseScores, Scorer, Scores, summarize
from eddycast.evaluation.skill import Skill

# The permutation test sees at most so many members of each side.
MOST_MEMBERS = 64
# So many cases' terms are held at once.
CASES_AT_ONCE = 32


@dataclass(frozen=True)
class Lead:
    step: int
    lead_time: float | None
    independent: int
    """So many of its cases do not overlap in time."""
    scores: dict[str, Any]
    """This is its row of `by_lead`."""
    skill: Skill | None


@dataclass(frozen=True)
class _Case:
    scores: dict[str, list[Scores]]
    """The ensemble, its floor and each baseline have scores for each field."""
    extremes: Extremes
    constraints: list[Measurement] = field(default_factory=list)
    terms: Terms | None = None


class Leads:
    """It scores each lead time, and with `details` runs the constraint and permutation tests."""

    def __init__(
        self, matching: Matching, baselines: Baselines, scorer: Scorer, details: bool
    ) -> None:
        self._matching, self._baselines, self._scorer = matching, baselines, scorer
        self._layout, self._details = scorer.layout, details
        most = min(MOST_MEMBERS, scorer.most_members or MOST_MEMBERS)
        members = min(most, matching.cases[0].members)
        outcomes = min(most, *(run.members for run in matching.runs))
        self.test = PermutationTest(self._layout.names, members, outcomes)
        steps = matching.shared_steps.tolist()
        self._count = len(steps)
        self.leads: list[Lead] = []
        self.ranges: list[Range] = []
        self.constraints: list[Measurement] = []
        self.latest: dict[int, dict[str, list[Scores]]] = {}
        """It holds the scores of each case's last lead time."""
        self.rounding = rounding_of(
            matching.ensemble.dtype, *(x.series.dtype for x in matching.runs)
        )
        self.end = matching.steps
        """Members have lost their values from this step on, which may be past the last."""
        for step in steps:
            if step < self.end and (matches := matching.at(step)):
                self._add(step, matches)
        self.constraints = holding(self.constraints, self._layout)

    def _add(self, step: int, matches: Sequence[Match]) -> None:
        totals, cases = LeadTotals(self._scorer.seed), []
        for first in range(0, len(matches), CASES_AT_ONCE):
            some = matches[first : first + CASES_AT_ONCE]
            found = self._scorer.world.map(partial(self._measure, matches), some)
            for match, case in zip(some, found, strict=True):
                if case.terms is not None:
                    totals.add(match.case, case.terms)
                cases.append(replace(case, terms=None))
        self.ranges.append(Range.of(step, [case.extremes for case in cases]))
        if not all(case.scores for case in cases):
            self.end = step
            return
        self.constraints = worst_of([*self.constraints, *(x for y in cases for x in y.constraints)])
        self.latest |= {x.case: case.scores for x, case in zip(matches, cases, strict=True)}
        dependence = Dependence.of(self._matching, matches)
        if totals.cases:
            self.test.add(step, totals, dependence.independent)
        baselines = shared_scores(self._layout.names, [case.scores for case in cases])
        own, floors = baselines.pop("ensemble"), baselines.pop("floor")
        times = [match.lead_time for match in matches if match.lead_time is not None]
        lead_time = math.fsum(times) / len(times) if times else None
        skill = Skill.of(own, floors, baselines, dependence, self._count)
        row: dict[str, Any] = {"step": step + 1, "lead_time": lead_time, "cases": len(matches)}
        row |= summarize(own, floors) | {name: summarize(x) for name, x in baselines.items()}
        row |= {"best_baseline": skill and skill.baseline, "crps_ratio": skill and skill.ratio}
        self.leads.append(Lead(step, lead_time, dependence.independent, row, skill))

    def _measure(self, others: Sequence[Match], match: Match) -> _Case:
        ensemble, reference = match.ensemble.loaded(), match.reference.loaded()
        start = match.start and match.start.loaded()
        match = replace(match, ensemble=ensemble, reference=reference, start=start)
        extremes, score = extremes_of(match), self._scorer.case
        # Values that are missing from the first lead time on are a mask, which scoring refuses.
        if self.leads and np.isnan(extremes[0]).any():
            return _Case({}, extremes)
        scores = {"ensemble": score(match), "floor": score(match, floor=True)}
        scores |= {name: score(x) for name, x in self._baselines.of(match, others).items()}
        if not self._details:
            return _Case(scores, extremes)
        test, weights = self.test, self._layout.cell_weights
        terms = terms_of(match, test.members, test.outcomes, weights) if test.members > 1 else None
        return _Case(scores, extremes, check_constraints(match, self._layout), terms)


def shared_scores(
    names: Sequence[str], cases: Sequence[dict[str, list[Scores]]]
) -> dict[str, CaseScores]:
    """Gather the scores of each forecast that every case has."""
    shared = [key for key in cases[0] if all(key in case for case in cases)]
    return {
        key: {name: [case[key][channel] for case in cases] for channel, name in enumerate(names)}
        for key in shared
    }
