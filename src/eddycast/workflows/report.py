"""One HTML page that compares ensembles with their reference, and its figures one by one."""

import gc
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike
from eddycast.core.keywords import with_keywords
from eddycast.distributed.launch import launch
from eddycast.distributed.world import World
from eddycast.evaluation.evaluation import Evaluation
from eddycast.evaluation.options import EvaluateOptions, ScoringOptions
from eddycast.io.reader import Source, paths_in
from eddycast.reporting.figures import Figures
from eddycast.reporting.page import render, shown_cases
from eddycast.reporting.saving import claiming_page, labels_of, save_page, save_pdfs
from eddycast.reporting.style import REFERENCE
from eddycast.workflows.options import ReportOptions


@with_keywords(ScoringOptions)
def figures(
    reference: Source, *ensembles: Source, climatology: Source | None = None, **options: Any
) -> Figures:
    """Return the figures of a report, each as a method that gives a matplotlib figure.

    Args:
        reference: The reference holds the solver's ensembles, or true outcomes.
        *ensembles: These ensembles are shown side by side.
    """
    settings = EvaluateOptions(**dict(ScoringOptions.parse(options)))
    if not ensembles:
        raise InputError("no ensemble was given")

    def job(world: World) -> Figures:
        first = Evaluation.open(ensembles[0], reference, climatology, settings, world)
        alike = settings.model_copy(update={"fields": first.layout.names})
        others = [Evaluation.open(x, reference, None, alike, world) for x in ensembles[1:]]
        return Figures(_side_by_side(first, *others))

    return launch(settings, job, joins_launch=False)


def _side_by_side(*found: Evaluation) -> dict[str, Evaluation]:
    first = found[0]
    for other in found[1:]:
        times = [[(match.case, match.time) for match in x.matches] for x in (first, other)]
        difference = other.layout.difference(first.layout)
        if difference or times[0] != times[1]:
            cause = difference or "it covers other cases or times"
            raise InputError(f"{other.ensemble.name} is unlike {first.ensemble.name}: {cause}")
    for each in found:
        _ = each.scores  # now, while the world is there
    return dict(zip(labels_of((x.ensemble.name for x in found), [REFERENCE]), found, strict=True))


@with_keywords(ReportOptions)
def report(
    reference: Source,
    *ensembles: Source,
    output: PathLike,
    climatology: Source | None = None,
    pdf: PathLike | None = None,
    force: bool = False,
    **options: Any,
) -> Mapping[str, dict[str, Any]]:
    """Write a page that says whether to trust each ensemble, and return their scores by label.

    Args:
        reference: The reference holds the solver's ensembles, or true outcomes.
        *ensembles: These ensembles are shown side by side.
        output: This HTML file gets the page.
    """
    wanted = ReportOptions.parse(options).cases_shown
    options.pop("cases_shown", None)
    inputs = [*paths_in([reference, *ensembles]), *paths_in(climatology)]
    with claiming_page(output, pdf, force, inputs):
        found = figures(reference, *ensembles, climatology=climatology, **options)
        cases = shown_cases(found, wanted)
        save_page(render(Path(found.first.matching.reference_name).name, found, cases), output)
        if pdf is not None:
            save_pdfs(found.named(cases), pdf)
    scores = found.scores
    # matplotlib leaves tracebacks in reference cycles, whose frames would keep the inputs open.
    del found
    gc.collect()
    return scores
