"""Energy spectra, and the error between two."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from eddycast.metrics.base import Metric, Ratio, a_few_at_a_time
from eddycast.metrics.splits import split_floor
from eddycast.metrics.tapers import Taper
from eddycast.ops.fourier import wavenumbers

Shells = Literal["l1", "circular"]


def energy_spectrum(members: Tensor, shells: Shells = "l1") -> Tensor:
    """Return the members' mean energy in shells r = 0, 1, ..., which sums to the mean of u² / 2.

    `members` is `(member, *space)`. A mode lies in shell Σ|k_i|, or in the nearest to ‖k‖₂.
    """
    return _member_spectra(members, shells).mean(0)


def spectrum_error(ensemble: Tensor, reference: Tensor) -> float | None:
    """Return the mean over complete shells of |ln(E_r / reference E_r)|."""
    return _log_distance(complete_spectra(ensemble), complete_spectra(reference))


def _log_distance(spectra: Tensor, reference_spectra: Tensor) -> float | None:
    energy, reference = spectra.mean(0), reference_spectra.mean(0)
    if not len(reference) or not (reference > 0).all():
        return None
    # An empty shell would score infinity, which JSON cannot hold.
    share = (energy / reference).clamp(min=torch.finfo(energy.dtype).eps ** 2)
    return float(share.log().abs().mean())


def shell_count(shape: Sequence[int]) -> int:
    """Count the l1 shells 1 to N/2 - 1, for N the shortest axis. Higher ones miss some modes."""
    return max(0, min(shape) // 2 - 1)


def complete_spectra(members: Tensor, taper: Taper | None = None) -> Tensor:
    """Return the energies `(member, shell)`. Without a `taper`, fields are whole and periodic."""
    groups = map(taper, a_few_at_a_time(members)) if taper else a_few_at_a_time(members)
    # Taking off an offset changes only shell 0, and leaves a constant field exactly empty.
    spectra = torch.cat([_member_spectra(x - x[0].flatten()[0], "l1") for x in groups])
    return spectra[:, 1 : 1 + shell_count(members.shape[1:])]


def _member_spectra(members: Tensor, shells: Shells) -> Tensor:
    modes = torch.fft.fftn(members, dim=tuple(range(1, members.ndim)), norm="forward")
    energy = modes.abs().square().flatten(1) / 2
    k = torch.stack(wavenumbers(members.shape[1:], members.device)).flatten(1)
    shell = k.abs().sum(0) if shells == "l1" else k.square().sum(0).sqrt().round().long()
    return energy.new_zeros(len(members), int(shell.max()) + 1).index_add_(1, shell, energy)


def _whole(distance: float | None) -> Ratio | None:
    return None if distance is None else Ratio(distance)


SPECTRUM_ERROR = Metric(
    lambda a, b, _: _whole(_log_distance(a.values, b.values)),
    lambda b, m, _: _whole(split_floor(_log_distance, b.values, m)),
    "spectra",
)
