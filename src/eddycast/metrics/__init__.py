"""Scores of one field's ensemble against its reference, on plain tensors `(member, *space)`."""

from eddycast.metrics.base import Metric
from eddycast.metrics.fair_crps import CRPS, crps
from eddycast.metrics.fields import energy_score, variogram_score
from eddycast.metrics.moments import mean_error, rmse, spread, spread_ratio, spread_skill, std_error
from eddycast.metrics.paper import centred_mean_error, relative_l2
from eddycast.metrics.spectra import SPECTRUM_ERROR, energy_spectrum, spectrum_error
from eddycast.metrics.wasserstein import W1, w1

METRICS: dict[str, Metric] = {
    "mean_error": mean_error,
    "std_error": std_error,
    "w1": W1,
    "crps": CRPS,
    "spread_ratio": spread_ratio,
    "spectrum_error": SPECTRUM_ERROR,
}
SKILL_METRICS: dict[str, Metric] = {"rmse": rmse, "spread": spread, "spread_skill": spread_skill}
"""One true outcome supports these. Cases are pooled before the root is taken."""
FIELD_METRICS: dict[str, Metric] = {
    "energy_score": energy_score,
    "variogram_score": variogram_score,
}
PAPER_METRICS: dict[str, Metric] = {
    "centred_mean_error": centred_mean_error,
    "relative_l2": relative_l2,
}
"""These are for studies, where member j is known to start where the reference's member j does."""

__all__ = ["Metric", "crps", "energy_spectrum", "spectrum_error", "w1"]
