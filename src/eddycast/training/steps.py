"""What the data's steps do to the small scales, which decides what a model is built from."""

import numpy as np

from eddycast.data.dataset import WindowDataset
from eddycast.data.windows import TrainingWindows
from eddycast.ops.batch import Batch
from eddycast.training.normalization import changes_little

FEW_WINDOWS = 16
# A single step carries its start only if the change has under the first share of the end's
# gradients, or under the second of its spread.
KEPT_STRUCTURE, SLIGHT_CHANGE = 0.8, 0.2


def is_gradual(windows: TrainingWindows) -> bool:
    """Tell whether the state is handed on in small steps, and so brings its fine structure."""
    return bool(windows.reach.max() > 1) and changes_little(windows)


def keeps_structure(windows: TrainingWindows) -> bool:
    """Tell whether the start's small scales last. If not, a network would have to cancel them."""
    batch, sources = few_of(windows), windows.schema.sources
    starts, ends, votes = batch.states.numpy(), batch.target.numpy().astype(float), []
    for channel, source in enumerate(sources):
        if source is not None:
            end = ends[:, channel]
            change = end - starts[:, source]
            is_slight = _energy(change) <= SLIGHT_CHANGE**2 * _energy(end)
            votes.append(is_slight or _roughness(change) <= KEPT_STRUCTURE**2 * _roughness(end))
    return bool(2 * sum(votes) >= len(votes))


def few_of(windows: TrainingWindows) -> Batch:
    return WindowDataset(windows).batch(windows.spread_out(FEW_WINDOWS))


def _energy(fields: np.ndarray) -> float:
    known = fields[np.isfinite(fields)]
    return float(known.var()) if known.size else 0.0


def _roughness(fields: np.ndarray) -> float:
    return sum(np.nansum(np.diff(fields, axis=axis) ** 2) for axis in range(1, fields.ndim))
