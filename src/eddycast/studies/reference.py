"""One reference of a study, ready to score ensembles."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr

from eddycast.core.errors import InputError, InputWarning
from eddycast.core.limits import require_memory
from eddycast.data.ensemble_frame import ensemble_frame
from eddycast.data.frames import frame_digests
from eddycast.data.options import StartOptions
from eddycast.data.starts import Starts, choose_starts
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.evaluation.baselines import Baselines
from eddycast.evaluation.matching import Match, match_cases
from eddycast.evaluation.members import Members
from eddycast.evaluation.scores import CaseScores, Scorer
from eddycast.inference.checks import check_starts
from eddycast.inference.options import DEFAULT_MEMBERS
from eddycast.io.options import DataOptions
from eddycast.io.reader import Source, read, read_all
from eddycast.io.runs import runs_of
from eddycast.io.writer import with_fields
from eddycast.metrics import METRICS, PAPER_METRICS
from eddycast.model.statistics import TrainingStatistics
from eddycast.model.surrogate import Surrogate
from eddycast.studies.sources import ReferenceSource


class Reference:
    """Building one shows that a model of `pairs` can be scored on it, before any is trained.

    Climatology is drawn from these `frames` of the `training` data, as `evaluate` draws it.
    """

    def __init__(
        self,
        source: ReferenceSource,
        pairs: TrainingWindows,
        device: torch.device,
        training: Source,
        frames: str,
    ) -> None:
        self._source = source
        self._scorer = Scorer(pairs.layout, METRICS | PAPER_METRICS, World(device))
        path, use, schema = source.file.path, source.use, pairs.schema
        self._series = read_all(path, DataOptions(), schema.outputs, schema.reading)
        used = DataOptions(frames=frames, symmetries=())
        self._read_training = partial(read_all, training, used, schema.outputs, schema.reading)
        series = self._series[0]
        own = series.counts[1] if series.has_members or use.pool else DEFAULT_MEMBERS
        self._members = use.members or own
        options = StartOptions(start=use.start)
        schema = schema.model_copy(update={"clock": None})  # these starts only give the times
        starts = choose_starts(path, schema, options, pairs.shared_static, pairs.input_mask)
        check_starts(starts, TrainingStatistics(input_mask=pairs.input_mask), schema.has_holes)
        shape = (len(starts), self._members, 1, *series.frame_shape)
        require_memory(math.prod(shape) * series.dtype.itemsize, "its ensemble", "lower members")
        # Floors and climatology need only the times and member count of an ensemble.
        zeros = np.broadcast_to(np.float32(0), shape)
        blank = with_fields(
            ensemble_frame(starts, self._members, pairs.coordinates),
            schema.outputs,
            ("case", "member", "time"),
            zeros,
        )
        try:
            self._matching = match_cases(read(blank), self._series)
            matches = self._matching.last()
        except InputError:
            raise InputError(
                f"{series.name} has no outcome one lead time after its starts; set start or lead"
            ) from None
        _refuse_training_data(matches, starts, pairs)
        self._truth = self._pooled(matches)

    def baselines(self, seed: int) -> dict[str, Any]:
        """Return the counts, and the scores of a perfect model and of climatology."""
        truth, scorer = self._truth, replace(self._scorer, seed=seed)
        baselines = Baselines(self._matching, runs_of(self._read_training()), seed)
        climatology = [baselines.of(match, only=["climatology"])["climatology"] for match in truth]
        return {
            "cases": len(truth),
            "members": len(truth[0].ensemble),
            "reference_members": len(truth[0].reference),
            "noise floor": scorer.floors(truth),
            "climatology": scorer.scores(climatology),
        }

    def draw(self, model: Surrogate, **options: Any) -> xr.Dataset:
        options |= {"members": self._members, "start": self._source.use.start}
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            return model.sample(self._source.file.path, **options)

    def scores(self, drawn: xr.Dataset) -> CaseScores:
        return self._scorer.scores(self._pooled(match_cases(read(drawn), self._series).last()))

    def _pooled(self, matches: list[Match]) -> list[Match]:
        if not self._source.use.pool:
            return matches
        # Cases vary fastest, so that each member still faces the outcome of its own start.
        ensemble, reference = (
            Members.of(np.stack([x.read(slice(None)) for x in side], 1).reshape(-1, *side[0].shape))
            for side in zip(*((match.ensemble, match.reference) for match in matches), strict=True)
        )
        return [replace(matches[0], ensemble=ensemble, reference=reference)]


def _refuse_training_data(matches: list[Match], starts: Starts, pairs: TrainingWindows) -> None:
    """A pair in which nothing changes, such as two dry days, may recur by chance."""
    digests, frames = pairs.digests, pairs.frames
    trained = set(zip(digests[frames[:, 0], 0], digests[frames[:, -1], 1], strict=True))
    tested: list[tuple[int, int]] = []
    for match in matches:
        states = starts.states(match.case, np.arange(len(match.reference)))[:, 0]
        ends = match.reference.read(slice(None))
        tested += zip(frame_digests(states), frame_digests(ends), strict=True)
    shared = sum(start != end and (start, end) in trained for start, end in tested)
    if shared:
        raise InputError(
            f"{starts.series.name}: {shared} of its {len(tested)} outcomes are in the training "
            "data; use another seed, or set start and train.frames apart"
        )
