"""Every figure of a report, as a matplotlib figure."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eddycast.core.errors import InputError, look_up
from eddycast.core.layout import Variable
from eddycast.evaluation.evaluation import Evaluation
from eddycast.evaluation.long_time.periods import LEAST_FRAMES
from eddycast.evaluation.matching import MOST_LEADS, Match
from eddycast.evaluation.summaries import Maps, plane_of, shown_fields
from eddycast.reporting import curves, long_time, style
from eddycast.reporting.maps import animation, maps_figure

MOST_FRAMES = 60
LONG_TIME_KINDS = ("averages", "statistics", "probes")


class Figures:
    """Get one from `eddycast.figures`. `field` and `case` are by default the first."""

    def __init__(self, evaluations: Mapping[str, Evaluation]) -> None:
        self._evaluations = evaluations
        self.first = next(iter(evaluations.values()))
        self.layout = self.first.layout
        self.fields = {field.name: field for field in shown_fields(self.layout)}
        self.cases = [match.case for match in self.first.matches]
        self._by_case: dict[int, dict[int, list[Match]]] = {}

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """The scores are those that `evaluate` gives, by ensemble."""
        return {name: evaluation.scores for name, evaluation in self._evaluations.items()}

    @property
    def has_leads(self) -> bool:
        return all("by_lead" in scores for scores in self.scores.values())

    def times(self, case: int) -> dict[int, str]:
        """Return the steps, from 1, at which all ensembles were scored in `case`."""
        return {step: found[0].time for step, found in self._scored(case).items()}

    def maps(
        self, field: str | None = None, case: int | None = None, step: int | None = None
    ) -> Figure:
        """Plot the mean, members, standard deviation and error. `field` may be `vorticity`."""
        variable = look_up(self.fields, field or self.layout.names[0], "field")
        case = self.cases[self._index(case)]
        by_step = self._scored(case)
        if step is not None and step not in by_step and 0 < step < max(by_step):
            by_step = by_step | self._matches(case, np.array([step - 1]))
        if step is not None and step not in by_step:
            raise InputError(f"there is no step {step}; the last is {max(by_step)}")
        found = by_step[step or max(by_step)]
        sides = [found[0].reference, *(match.ensemble for match in found)]
        names = [style.REFERENCE, *self._evaluations]
        rows = {
            name: Maps.of(plane_of(members, variable.name, self.layout))
            for name, members in zip(names, sides, strict=True)
        }
        return maps_figure(rows, variable, self.layout)

    def spectra(self, field: str | None = None) -> Figure:
        """Plot the energy spectra and structure functions, over all cases."""
        return curves.spectra_figure(self.scores, self._stored(field))

    def calibration(self, field: str | None = None) -> Figure:
        """Plot the rank histogram, spread against error and interval coverage, over all cases."""
        return curves.calibration_figure(self.scores, self._stored(field))

    def leads(self, field: str | None = None) -> Figure:
        """Plot a rollout's scores against the lead time."""
        if not self.has_leads:
            raise InputError("scores by lead time need ensembles drawn with --rollout")
        return curves.leads_figure(self.scores, self._stored(field))

    def quantities(self, field: str | None = None, case: int | None = None) -> Figure:
        """Plot the distributions of the field's quantities, and of those given as functions."""
        places = self.quantity_places(self._stored(field).name)
        return curves.quantities_figure(self.scores, places, self._index(case))

    def event(self, place: int = 0) -> Figure:
        """Plot the reliability diagram and the fractions skill score of one of the `events`."""
        if not 0 <= place < len(self.first.scores.get("events", ())):
            raise InputError(f"there is no event {place}; name each one, as in --event 'pr>1'")
        return curves.event_figure(self.scores, place)

    def averages(self, field: str | None = None, case: int | None = None) -> Figure:
        """Plot the time mean, variance and covariances of a long rollout, in the run of `case`."""
        runs, variable, _ = self._long_time(field, case)
        member = self.cases[self._index(case)]
        maps = {name: self._evaluations[name].long_time.maps(member) for name in runs}
        return long_time.averages_figure(maps, variable, self.layout)

    def statistics(self, field: str | None = None, case: int | None = None) -> Figure:
        """Plot a long rollout's distribution, spectra and autocorrelation, in the run of `case`."""
        return long_time.statistics_figure(*self._long_time(field, case))

    def probes(self, field: str | None = None, case: int | None = None) -> Figure:
        """Plot a long rollout's series at the probes, in the run of `case`."""
        return long_time.probes_figure(*self._long_time(field, case))

    def long_time_runs(self, case: int, field: str) -> dict[str, dict[str, Any]]:
        """Return the row of `by_run` that holds `case`, for each ensemble that has one."""
        return {
            name: run
            for name, scores in self.scores.items()
            for run in scores.get("long_time", {}).get("by_run", ())
            if case in run["cases"] and field in run["fields"]
        }

    def event_places(self, field: str) -> list[int]:
        found = self.first.scores.get("events", ())
        return [place for place, event in enumerate(found) if event["field"] == field]

    def quantity_places(self, field: str) -> list[int]:
        found = self.first.scores["quantities"]
        return [place for place, quantity in enumerate(found) if quantity["field"] in (field, None)]

    def animation(self, field: str, case: int) -> bytes:
        """Return an animated WebP of the first member: the reference's, then each ensemble's."""
        shared = self.first.matching.shared_steps
        # Frames from all over a long rollout would not look like motion.
        shared = shared[:MOST_FRAMES] if len(shared) > MOST_LEADS else shared
        steps = list(self._matches(case, shared[shared < max(self.times(case))]).values())
        picks = np.unique(np.linspace(0, len(steps) - 1, MOST_FRAMES).round().astype(int))
        sides = [[steps[i][0].reference, *(match.ensemble for match in steps[i])] for i in picks]
        frames = [[plane_of(x, field, self.layout).read(slice(1))[0] for x in row] for row in sides]
        return animation(frames, self.layout)

    def named(self, cases: list[int]) -> Iterator[tuple[str, Figure]]:
        """Yield all figures for these `cases` at their last time, each with a name for its file."""
        for index, field in enumerate(self.fields):
            stem = style.file_stem(field, index)
            stored = field in self.layout.names
            for kind in ("spectra", "calibration", *["leads"] * self.has_leads) if stored else ():
                yield f"{stem}-{kind}", getattr(self, kind)(field)
            for place in self.event_places(field):
                yield f"{stem}-event{place}", self.event(place)
            for case in cases:
                over_time = LONG_TIME_KINDS if self.long_time_runs(case, field) else ()
                for kind in ("maps", *["quantities"] * stored, *over_time):
                    yield f"{stem}-{kind}-case{case}", getattr(self, kind)(field, case)

    def _stored(self, field: str | None) -> Variable:
        stored = {variable.name: variable for variable in self.layout.fields}
        return look_up(stored, field or self.layout.names[0], "field")

    def _index(self, case: int | None) -> int:
        if case is not None and case not in self.cases:
            raise InputError(f"case {case} was not scored; the last is {self.cases[-1]}")
        return 0 if case is None else self.cases.index(case)

    def _long_time(
        self, field: str | None, case: int | None
    ) -> tuple[long_time.Runs, Variable, str]:
        variable = self._stored(field)
        runs = self.long_time_runs(self.cases[self._index(case)], variable.name)
        if not runs:
            raise InputError(
                f"{variable.name} has no long-time statistics; they need {LEAST_FRAMES} steps "
                "after the spin-up, so draw a longer --rollout"
            )
        return runs, variable, self.first.scores["lead_units"]

    def _scored(self, case: int) -> dict[int, list[Match]]:
        if case not in self._by_case:
            self._by_case[case] = self._matches(case)
        return self._by_case[case]

    def _matches(self, case: int, steps: np.ndarray | None = None) -> dict[int, list[Match]]:
        """Return each ensemble's match at the scored or the given `steps`, by the first's step."""
        matchings = [x.finite for x in self._evaluations.values()]
        if steps is not None:
            frames = self.first.matching.frames[case, steps]
            whole = (x.matching for x in self._evaluations.values())
            matchings = [x.only(np.flatnonzero(np.isin(x.frames[case], frames))) for x in whole]
        by_time = [{x.time: x for x in matching.of_case(case)} for matching in matchings]
        shared = [time for time in by_time[0] if all(time in found for found in by_time)]
        return {by_time[0][time].step + 1: [found[time] for found in by_time] for time in shared}
