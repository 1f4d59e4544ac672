"""One HTML page that compares ensembles with their reference."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike, check_output, replacing
from eddycast.data.options import DataOptions
from eddycast.data.reader import Source, read
from eddycast.data.series import Series
from eddycast.evaluation.matching import match_cases
from eddycast.reporting.page import Entry, render
from eddycast.workflows.evaluate import EvaluateOptions, score_climatology, score_ensemble


class ReportOptions(EvaluateOptions):
    cases_shown: int = Field(3, ge=1, le=100)


def report(
    reference: Source,
    *ensembles: Source,
    output: PathLike,
    climatology: Source | None = None,
    force: bool = False,
    **options: Any,
) -> Mapping[str, dict[str, Any]]:
    """Write the page to `output`, and return each ensemble's scores by its label there."""
    settings = ReportOptions.parse(options)
    if not ensembles:
        raise InputError("no ensemble was given")
    check_output(output, force, [reference, *ensembles, climatology])
    first = read(ensembles[0], DataOptions(fields=settings.fields))
    drawn = [first, *(read(source, like=first.layout) for source in ensembles[1:])]
    truth = read(reference, like=first.layout)
    matches = [match_cases(series, truth) for series in drawn]
    for series, found in zip(drawn, matches, strict=True):
        if [(m.case, m.time) for m in found] != [(m.case, m.time) for m in matches[0]]:
            raise InputError(f"{series.name} and {first.name} cover different cases or times")
    baseline = score_climatology(climatology, first, matches[0], settings)
    entries = [
        Entry(label, found, score_ensemble(series, found, settings))
        for label, series, found in zip(_labels(drawn), drawn, matches, strict=True)
    ]
    page = render(
        Path(truth.name).name,
        truth.layout,
        entries,
        baseline.get("climatology"),
        settings.cases_shown,
    )
    with replacing(output) as draft:
        draft.write_text(page, encoding="utf-8")
    return {entry.label: entry.scores | baseline for entry in entries}


def _labels(ensembles: Sequence[Series]) -> list[str]:
    """File names, numbered where two are the same. Folders stay out of a page that is shared."""
    names = [Path(series.name).stem for series in ensembles]
    return [f"{name} {i + 1}" if names.count(name) > 1 else name for i, name in enumerate(names)]
