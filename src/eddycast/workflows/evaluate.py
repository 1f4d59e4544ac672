"""Scores of an ensemble against a reference."""

from typing import Any

from eddycast.core.errors import InputError
from eddycast.core.keywords import with_keywords
from eddycast.distributed.launch import launch
from eddycast.distributed.world import World
from eddycast.evaluation.evaluation import Evaluation
from eddycast.evaluation.options import MOST_SAMPLES, EvaluateOptions
from eddycast.evaluation.samples import SampleReference, some_frames
from eddycast.evaluation.scores import summarize
from eddycast.io.options import DataOptions
from eddycast.io.reader import Source, read_all
from eddycast.io.series import Series
from eddycast.ops.device import pick_device


@with_keywords(EvaluateOptions)
def evaluate(
    ensemble: Source, reference: Source, *, climatology: Source | None = None, **options: Any
) -> dict[str, Any]:
    """Score an ensemble against a reference, and return the scores with their noise floors.

    Args:
        ensemble: Any model may have made this ensemble.
        reference: The reference holds the solver's ensembles, or true outcomes.
    """
    settings = EvaluateOptions.parse(options)
    loose = DataOptions(unconditional=True, fields=settings.fields, symmetries=())
    drawn = read_all(ensemble, loose, remembered=settings.reading())
    are_samples = drawn[0].kind != "fields" or "sample_kind" in drawn[0].dataset.attrs
    if settings.unconditional or are_samples:
        return _score_samples(drawn, reference, settings)

    def job(world: World) -> dict[str, Any]:
        return Evaluation.open(ensemble, reference, climatology, settings, world).scores

    return launch(settings, job, joins_launch=False)


def _score_samples(
    drawn: list[Series], reference: Source, settings: EvaluateOptions
) -> dict[str, Any]:
    first, device = drawn[0], pick_device(settings.device)
    like = first.layout if first.kind == "fields" else None
    runs = read_all(reference, DataOptions(unconditional=True), like, settings.reading())
    if runs[0].kind != first.kind:
        raise InputError(f"{first.name} holds {first.kind}, and {runs[0].name} {runs[0].kind}")
    samples = some_frames(drawn, MOST_SAMPLES, settings.seed)
    frames = some_frames(runs, settings.reference_size + len(samples), settings.seed)
    real = SampleReference(frames, first.kind, first.layout, settings, device)
    scores = summarize(real.scores(samples), real.floors(len(samples))) | real.counts(len(samples))
    costs = {key: first.number(key) for key in ("network_calls", "sampling_seconds")}
    return scores | {"cases_without_reference": 0} | costs
