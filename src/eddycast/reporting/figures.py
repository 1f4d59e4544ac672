"""Every figure of a report, as a matplotlib figure."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eddycast.core.errors import InputError, look_up
from eddycast.core.layout import Variable
from eddycast.evaluation.evaluation import Evaluation
from eddycast.evaluation.matching import Match
from eddycast.evaluation.summaries import Maps, plane_of, shown_fields
from eddycast.reporting import curves, style
from eddycast.reporting.maps import animation, maps_figure

MOST_FRAMES = 60


class Figures:
    """Get one from `eddycast.figures`. `field` and `case` are by default the first."""

    def __init__(self, evaluations: Mapping[str, Evaluation]) -> None:
        self._evaluations = evaluations
        self.first = next(iter(evaluations.values()))
        self.layout = self.first.layout
        self.fields = {field.name: field for field in shown_fields(self.layout)}
        self.cases = [match.case for match in self.first.matches]

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """The scores are those that `evaluate` gives, by ensemble."""
        return {name: evaluation.scores for name, evaluation in self._evaluations.items()}

    @property
    def has_leads(self) -> bool:
        return all("by_lead" in scores for scores in self.scores.values())

    def times(self, case: int) -> dict[int, str]:
        """Return the steps, from 1, that all ensembles and the reference have in `case`."""
        return {step: found[0].time for step, found in self._matches(case).items()}

    def maps(
        self, field: str | None = None, case: int | None = None, step: int | None = None
    ) -> Figure:
        """Plot the mean, members, standard deviation and error. `field` may be `vorticity`."""
        variable = look_up(self.fields, field or self.layout.names[0], "field")
        by_step = self._matches(self.cases[self._index(case)])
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

    def quantity_places(self, field: str) -> list[int]:
        found = self.first.scores["quantities"]
        return [place for place, quantity in enumerate(found) if quantity["field"] in (field, None)]

    def animation(self, field: str, case: int) -> bytes:
        """Return an animated WebP of the first member: the reference's, then each ensemble's."""
        steps = list(self._matches(case).values())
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
            for case in cases:
                for kind in ("maps", *["quantities"] * stored):
                    yield f"{stem}-{kind}-case{case}", getattr(self, kind)(field, case)

    def _stored(self, field: str | None) -> Variable:
        stored = {variable.name: variable for variable in self.layout.fields}
        return look_up(stored, field or self.layout.names[0], "field")

    def _index(self, case: int | None) -> int:
        if case is not None and case not in self.cases:
            raise InputError(f"case {case} was not scored; the last is {self.cases[-1]}")
        return 0 if case is None else self.cases.index(case)

    def _matches(self, case: int) -> dict[int, list[Match]]:
        """Return each ensemble's match at each shared time, by the first ensemble's step."""
        by_time = [{x.time: x for x in e.finite.of_case(case)} for e in self._evaluations.values()]
        shared = [time for time in by_time[0] if all(time in found for found in by_time)]
        return {by_time[0][time].step + 1: [found[time] for found in by_time] for time in shared}
