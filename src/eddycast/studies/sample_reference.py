"""A reference for unconditional models: real samples."""

from typing import Any

import numpy as np
import torch
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.data.frames import frame_digests
from eddycast.data.windows import TrainingWindows
from eddycast.evaluation.options import SampleScoring
from eddycast.evaluation.samples import SampleReference, some_frames
from eddycast.evaluation.scores import CaseScores
from eddycast.io.options import DataOptions
from eddycast.io.reader import read, read_all
from eddycast.model.surrogate import Surrogate
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.studies.sources import ReferenceSource

DEFAULT_SAMPLES = 2000
# Public image sets repeat a few of their training images.
MOST_SHARED = 0.01


class RealSamples:
    def __init__(
        self, source: ReferenceSource, pairs: TrainingWindows, device: torch.device
    ) -> None:
        schema, use = pairs.schema, source.use
        self._pairs, self._count = pairs, use.members or DEFAULT_SAMPLES
        settings = SampleScoring.parse(use.model_dump(include=set(SampleScoring.model_fields)))
        loose = DataOptions(unconditional=True)
        runs = read_all(source.file.path, loose, schema.outputs, schema.reading)
        real = some_frames(runs, settings.reference_size + self._count, 0)
        if np.isin(frame_digests(real), pairs.digests[:, 1]).mean() > MOST_SHARED:
            raise InputError(f"{runs[0].name} repeats the training data; use held-out samples")
        self._real = SampleReference(real, schema.kind, schema.outputs, settings, device)

    def baselines(self, seed: int) -> dict[str, Any]:
        """Climatology here is the training data itself."""
        order = keyed_rng(seed, Stream.CLIMATOLOGY).permutation(len(self._pairs))
        return self._real.counts(self._count) | {
            "noise floor": self._real.floors(self._count),
            "climatology": self._real.scores(self._pairs.take(order[: self._count]).target),
        }

    def draw(self, model: Surrogate, **options: Any) -> xr.Dataset:
        options["members"] = self._count
        return model.sample(**options)

    def scores(self, drawn: xr.Dataset) -> CaseScores:
        return self._real.scores(read(drawn, DataOptions(unconditional=True)).read()[:, 0, 0])
