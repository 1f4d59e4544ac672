"""A small adversarial network, which teaches a generator what a flow looks like from close by."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from eddycast.metrics.fair_crps import fair_crps
from eddycast.networks.padding import CONVOLUTIONS, POOLS, channels_last
from eddycast.ops.compensated import Compensated, stacked

WIDTH, LAYERS, LEAK = 32, 3, 0.2
RATE, BETAS = 4e-3, (0.0, 0.99)
# An axis shorter than this is padded before a layer halves it.
SHORT = 8
# Members whose gradients are nearer to the truth's than this share need the critic less.
NEAR = 0.5
# A critic of patches hardly sees how rare the sharpest peaks are, so the flatness and the peak of
# the Laplacian are scored too, with this weight.
TAILS = 2.0
# It would also draw the members' large scales together. The CRPS of block means holds them apart.
BLOCK, BLOCK_WEIGHT = 8, 42.0
# Under this share of the usual mean square, a frame's gradients count as none.
QUIET = 1e-2


class Critic(nn.Module):
    """It tells patches of members from patches of true states, by their gradients."""

    centre: Tensor
    scale: Tensor

    def __init__(self, states: Compensated, dtype: torch.dtype) -> None:
        """The true `states`, in physical units, set the scale of what it sees."""
        super().__init__()
        values = torch.from_numpy(states.numpy()).double()
        rank, cells = values.ndim - 2, (0, *range(2, values.ndim))
        scale = _differences(values, rank).square().nanmean(cells, keepdim=True).sqrt()
        self.register_buffer("centre", stacked(values.nanmean(cells, keepdim=True).nan_to_num()))
        self.register_buffer("scale", scale.where(scale > 0, torch.inf).float())
        widths = [scale.shape[1], *[WIDTH] * (LAYERS - 1)]
        self.layers = nn.ModuleList(CONVOLUTIONS[rank](n, WIDTH, 3, stride=2) for n in widths)
        self.out, self.dtype = nn.Linear(WIDTH, 1), dtype

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), RATE, BETAS, fused=True)

    def forward(self, truth: Compensated, unit: Tensor, errors: Tensor, weight: float) -> Tensor:
        """Return a term of value 0, whose gradient trains both the critic and the members.

        The members are `truth + unit * errors`, and `errors` is `(member, batch, field, *space)`.
        """
        rank = unit.ndim - 1
        sizes = [min(BLOCK, n) for n in errors.shape[3:]]
        blocks = POOLS[rank](errors.flatten(0, 1), sizes, ceil_mode=True).unflatten(
            0, errors.shape[:2]
        )
        spread = fair_crps(blocks, torch.zeros_like(blocks[:1])).flatten(1).mean(1)
        # Where a cell's unit is large, the critic's gradient would drown that of the other terms.
        usual = unit.minimum(_rms(unit, tuple(range(1, unit.ndim))))
        errors = errors * usual + errors.detach() * (unit - usual)
        real = _differences((truth - Compensated(*self.centre)).value, rank) / self.scale
        valid, real = ~real.isnan(), real.nan_to_num()
        misses = _differences(errors, rank) * (valid / self.scale)
        miss, size = (x.square().flatten(1).mean(1) for x in (misses[0].detach(), real))
        need = (miss / (NEAR**2 * size + 1e-12)).clamp(max=1)
        members = real + misses

        given = members.detach().requires_grad_()
        false, true = self._logits(given.flatten(0, 1)), self._logits(real)
        fooling = functional.softplus(-false).mean(1).unflatten(0, (len(errors), -1)) * need
        telling = functional.softplus(false).mean() + functional.softplus(-true).mean()
        # One pass through the critic serves two losses, so each gradient is taken by itself.
        (pull,) = torch.autograd.grad(fooling.mean(), given, retain_graph=True)
        own = list(self.parameters())
        gradients = zip(own, torch.autograd.grad(telling, own), strict=True)
        tails = fair_crps(_tails(members), _tails(real[None])).mean(1)
        scores = need * (TAILS * tails + BLOCK_WEIGHT * spread)
        term = weight * ((pull * members).sum() + scores.mean())
        term = term + sum((x * gradient).sum() for x, gradient in gradients)
        return term - term.detach()

    def _logits(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, self.dtype, enabled=self.dtype != torch.float32):
            for layer in self.layers:
                edges = [int(n < SHORT) for n in reversed(x.shape[2:]) for _ in range(2)]
                x = functional.pad(x, edges) if any(edges) else x
                x = functional.leaky_relu(layer(channels_last(x)), LEAK)
            return self.out(x.movedim(1, -1)).float().flatten(1)


def _differences(fields: Tensor, rank: int) -> Tensor:
    """Return the difference to the next cell along each of the last axes, as further channels."""
    return torch.cat([_along(fields, rank, axis) for axis in range(-rank, 0)], -rank - 1)


def _along(fields: Tensor, rank: int, axis: int, first: int = 0) -> Tensor:
    """Return the differences along one axis. The other axes lose a cell, and begin at `first`."""
    for other in range(-rank, 0):
        fields = fields if other == axis else fields.narrow(other, first, fields.shape[other] - 1)
    return fields.diff(dim=axis)


def _tails(gradients: Tensor) -> Tensor:
    """Return the log flatness and log peak of each field's Laplacian, from its `_differences`."""
    rank = gradients.ndim - 3
    seconds = [_along(x, rank, i - rank, 1) for i, x in enumerate(gradients.chunk(rank, 2))]
    squares = sum(seconds[1:], seconds[0]).flatten(3).square()
    flatness = (squares.square().mean(3) + QUIET**2).log() - 2 * (squares.mean(3) + QUIET).log()
    return torch.cat([flatness, (squares.amax(3) + QUIET).log()], 2)


def _rms(values: Tensor, dims: tuple[int, ...]) -> Tensor:
    """Return it without squaring values so large or small that float32 would lose them."""
    most = values.amax(dims, keepdim=True)
    return most * (values / most).nan_to_num().square().mean(dims, keepdim=True).sqrt()
