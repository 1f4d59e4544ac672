"""The report: one HTML file that opens offline."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from eddycast.evaluation.table import (
    classifier_text,
    event_cells,
    figure_text,
    long_time_rows,
    score_rows,
    structure_cells,
)
from eddycast.evaluation.verdict import GRADES
from eddycast.reporting.figures import LONG_TIME_KINDS, Figures
from eddycast.reporting.style import data_uri, embedded

# These keep a page within about 10 MB.
MOST_MAPS, MOST_TIMES, MOST_ANIMATIONS = 48, 4, 6


def fill(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("eddycast.reporting"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {
        "figure": figure_text,
        "structure_cells": structure_cells,
        "event_cells": event_cells,
        "classifier_text": classifier_text,
    }
    return environment.get_template(template).render(values)


def shown_cases(figures: Figures, wanted: int | None) -> list[int]:
    room = MOST_MAPS // (len(figures.fields) * (3 if figures.has_leads else 1))
    room //= 2 if any("long_time" in x for x in figures.scores.values()) else 1
    return figures.cases[: wanted or min(10, max(1, room))]


def render(reference: str, figures: Figures, cases: list[int]) -> str:
    scores, layout = figures.scores, figures.layout
    room = min(MOST_TIMES, max(1, MOST_MAPS // (len(cases) * len(figures.fields))))
    times = {case: _some(figures.times(case), room) for case in cases}
    moving = cases[: max(1, MOST_ANIMATIONS // len(figures.fields))]
    fields = []
    for name, variable in figures.fields.items():
        field: dict[str, Any] = {
            "variable": variable,
            "stored": name in layout.names,
            "maps": {
                (case, place): (time, embedded(figures.maps(name, case, step)))
                for case in cases
                for place, (step, time) in enumerate(times[case])
            },
            "animations": {
                case: data_uri(figures.animation(name, case))
                for case in moving
                if figures.has_leads and len(layout.axes) > 1
            },
        }
        if field["stored"]:
            field |= {
                "rows": score_rows(scores, name),
                "spectra": embedded(figures.spectra(name)),
                "calibration": embedded(figures.calibration(name)),
                "leads": embedded(figures.leads(name)) if figures.has_leads else None,
                "events": {x: embedded(figures.event(x)) for x in figures.event_places(name)},
                "places": figures.quantity_places(name),
                "quantities": {case: embedded(figures.quantities(name, case)) for case in cases},
                "long_time": _long_time(figures, name, cases),
            }
        fields.append(field)
    return fill(
        "report.html",
        reference=reference,
        grades=GRADES,
        layout=layout,
        ensembles=scores,
        first=figures.first.scores,
        summary=score_rows(scores, None) if len(layout.fields) > 1 else None,
        fields=fields,
        cases={case: figures.cases.index(case) for case in cases},
        times={case: [time for _, time in found] for case, found in times.items()},
    )


def _long_time(figures: Figures, field: str, cases: list[int]) -> dict[int, dict[str, Any]]:
    """Give each case the section of its run, which is drawn only once."""
    sections: dict[int, dict[str, Any]] = {}
    for case in cases:
        if not (runs := figures.long_time_runs(case, field)):
            continue
        first = next(iter(runs.values()))
        if drawn := [x for x in sections.values() if x["first"] is first]:
            sections[case] = drawn[0]
            continue
        sections[case] = {
            "first": first,
            "runs": runs,
            "rows": long_time_rows(runs, field),
            **{kind: embedded(getattr(figures, kind)(field, case)) for kind in LONG_TIME_KINDS},
        }
    return sections


def _some(times: dict[int, str], most: int) -> list[tuple[int, str]]:
    """Pick at most so many times, evenly spaced, from the last one back."""
    steps = list(times)
    places = np.linspace(len(steps) - 1, 0, min(most, len(steps))).round().astype(int)
    return [(steps[place], times[steps[place]]) for place in places]
