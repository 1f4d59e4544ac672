"""Two errors that the ReFlow paper reports. They take whole fields, with NaN where empty."""

import torch
from torch import Tensor

from eddycast.metrics.base import Ensemble, Metric, Ratio, over_cells
from eddycast.metrics.moments import mean_error


def _relative_l2(ensemble: Tensor, reference: Tensor, weights: Tensor) -> Ratio | None:
    valid = reference.isfinite().all(0)
    partners = torch.arange(len(ensemble), device=reference.device) % len(reference)
    truth, weights = reference[partners][:, valid], weights[valid]
    sizes = truth.square() @ weights
    if not (sizes > 0).all():
        return None
    return Ratio(float(((ensemble[:, valid] - truth).square() @ weights / sizes).sqrt().mean()))


def _centred(weights: Tensor, *sides: Ensemble) -> tuple[list[Ensemble], Tensor]:
    """Return the sides and weights at the last side's valid cells, less that side's mean."""
    valid = sides[-1].mean.isfinite()
    offset = over_cells(sides[-1].mean[valid], weights[valid]) / weights[valid].sum()
    return [Ensemble(side.values[:, valid] - offset) for side in sides], weights[valid]


def _centred_error(ensemble: Ensemble, reference: Ensemble, weights: Tensor) -> Ratio | None:
    (ensemble, reference), weights = _centred(weights, ensemble, reference)
    return mean_error.measure(ensemble, reference, weights)


def _centred_floor(reference: Ensemble, members: int, weights: Tensor) -> Ratio | None:
    (reference,), weights = _centred(weights, reference)
    return mean_error.expect(reference, members, weights)


relative_l2 = Metric(
    lambda a, b, w: _relative_l2(a.values, b.values, w),
    lambda b, _, w: _relative_l2(b.values.roll(1, 0), b.values, w) if len(b) > 1 else None,
    "fields",
)
"""The score is the mean over j of ‖member j - reference member j‖₂ / ‖reference member j‖₂.

Members cycle through the reference's, as they do through its starts. This error rewards an
ensemble that has lost its spread. Its floor is one true member as a forecast of another.
"""

centred_mean_error = Metric(_centred_error, _centred_floor, "fields")
"""The score is `mean_error` without the field's offset, as on the paper's normalised fields."""
