"""The default network: a UNet of gated or dense blocks, with attention at its coarsest level."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from eddycast.networks.base import Sizes
from eddycast.networks.blocks import Attention, DenseBlock, GatedBlock, interpolating
from eddycast.networks.layers import TimeEmbedding, zeroed
from eddycast.networks.padding import continued
from eddycast.networks.shot_noise import ShotNoise
from eddycast.networks.shuffle import depth_to_space, space_to_depth
from eddycast.ops.condition import Condition

NOISE_SCALE = 0.3
# The path past all blocks is linear, and a rollout could grow along it without end.
LAST_BOUND = 16.0
# A periodic axis that does not halve evenly has a seam, which is moved this far out of the frame.
HALO = 8
# A cell's own offset learns this much more slowly. A network that is handed the mean field at once
# takes far longer to find how the outcome depends on the start.
OFFSET_SCALE = 0.25


class Plan(NamedTuple):
    """These are the settings of `UNetOptions`, once none is left open."""

    widths: tuple[int, ...]
    encoder: tuple[int, ...]
    decoder: tuple[int, ...]
    dense: bool
    heads: int
    embedding: int
    dropout: float
    positions: bool
    cell_weights: bool
    shot_noise: bool


class Level(nn.Module):
    """A level halves the grid and encodes. On the way back it takes noise, decodes and doubles."""

    def __init__(self, plan: Plan, level: int, inputs: int, sizes: Sizes, embedding: int) -> None:
        super().__init__()
        width, cells = plan.widths[level], 2 ** len(sizes.shape)

        def stage(counts: tuple[int, ...], dense: bool, attends: bool) -> nn.ModuleList:
            block = DenseBlock if dense else GatedBlock
            blocks = nn.ModuleList(
                block(width, embedding, sizes.periodic, plan.dropout) for _ in range(counts[level])
            )
            if blocks and attends and level == len(counts) - 1:
                blocks.insert(len(blocks) // 2, Attention(width, plan.heads))
            return blocks

        self.down = nn.Linear(cells * inputs, width)
        self.encoder = stage(plan.encoder, plan.dense, attends=True)
        self.noise = nn.Linear(cells * sizes.noise, width, bias=False) if sizes.noise else None
        self.decoder = stage(plan.decoder, dense=False, attends=not plan.dense)
        outputs = sizes.channels + plan.shot_noise * ShotNoise.CHANNELS
        self.up = nn.Linear(width, cells * (inputs if level else outputs))


class UNet(nn.Module):
    """Where `x` is only noise, it enters the decoder, and members of one start share the rest."""

    def __init__(self, plan: Plan, sizes: Sizes) -> None:
        super().__init__()
        self.periodic, self.noise = sizes.periodic, sizes.noise
        is_embedded = bool(sizes.scalars or not sizes.noise)
        self.embed = TimeEmbedding(plan.embedding, sizes.scalars) if is_embedded else None
        inputs = sizes.condition_channels + (0 if sizes.noise else sizes.channels)
        levels = [
            Level(plan, level, width, sizes, plan.embedding * is_embedded)
            for level, width in enumerate([inputs, *plan.widths[:-1]])
        ]
        self.levels = nn.ModuleList(levels)
        # Without it, members are made of blocks two cells wide.
        self.smooth = interpolating(zeroed(levels[0].up).out_features, sizes.periodic)
        stride, axes = 2 ** len(levels), zip(sizes.shape, sizes.periodic, strict=True)
        self.shape = tuple(
            stride * math.ceil((n + 2 * HALO) / stride) if wraps and n % stride else n
            for n, wraps in axes
        )
        coarsest = [math.ceil(n / stride) for n in self.shape]
        self.shots = ShotNoise(sizes.noise, sizes.periodic) if plan.shot_noise else None
        self.position = self.cells = None
        if plan.positions:
            self.position = nn.Parameter(torch.zeros(*coarsest, plan.widths[-1]))
        if plan.cell_weights:
            self.cells = nn.Parameter(torch.zeros(2, sizes.channels, *sizes.shape))

    def forward(self, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        embedding = None if self.embed is None else self.embed(tau, condition.scalars)
        shape, x = x.shape[2:], continued(x, self.shape)
        fields = None if condition.fields is None else continued(condition.fields, self.shape)
        if fields is None or not self.noise:
            skips = self._encode(x if fields is None else torch.cat([x, fields], 1), embedding)
        elif condition.copies is None or condition.gains is not None:
            skips = self._encode(fields, embedding)
        else:
            distinct, places = condition.copies
            own = None if embedding is None else embedding[distinct]
            skips = [skip.index_select(0, places) for skip in self._encode(fields[distinct], own)]
        result = self._decode(x, skips, embedding).movedim(x.ndim - 1, 1)
        result = continued(result, shape).contiguous()
        if self.shots is not None:
            result, given = result.split([x.shape[1], ShotNoise.CHANNELS], 1)
            mean, departure, *others = result.split(self.noise, 1)
            departure = departure + self.shots(given, continued(x[:, :1], shape))
            result = torch.cat([y.to(departure.dtype) for y in (mean, departure, *others)], 1)
        if self.cells is None:
            return result
        return torch.addcmul(OFFSET_SCALE * self.cells[0], result, 1 + self.cells[1])

    def _encode(self, h: Tensor, embedding: Tensor | None) -> list[Tensor]:
        skips: list[Tensor] = []
        for level in self.stack:
            h = level.down(space_to_depth(h, self.periodic, fields=not skips))
            if self.position is not None and level is self.levels[-1]:
                h = h + self.position.to(h.dtype)
            for block in level.encoder:
                h = block(h, embedding)
            skips.append(h)
        return skips

    def _decode(self, x: Tensor, skips: list[Tensor], embedding: Tensor | None) -> Tensor:
        noises, h = self._noises(x), skips.pop()
        for level in reversed(self.stack):
            if level.noise is not None:
                h = h.add(level.noise(noises.pop()), alpha=NOISE_SCALE)
            for block in level.decoder:
                h = block(h, embedding)
            h = level.up(h if skips else functional.hardtanh(h, -LAST_BOUND, LAST_BOUND))
            if skips:
                h = depth_to_space(h, skips[-1].shape[1:-1]) + skips.pop()
        return depth_to_space(self.smooth(h), x.shape[2:])

    def _noises(self, x: Tensor) -> list[Tensor]:
        """Return unit noise for each level: the cells of `x`, and then their sums over blocks."""
        if not self.noise:
            return []
        cells = 2 ** len(self.periodic)
        summing = torch.eye(self.noise, device=x.device).repeat(cells, 1)
        found = [space_to_depth(x[:, : self.noise], self.periodic, fields=True)]
        while len(found) < len(self.levels):
            found.append(space_to_depth(found[-1] @ summing / cells**0.5, self.periodic))
        return found

    @property
    def stack(self) -> list[Level]:
        """These are the levels, from the finest on."""
        return [level for level in self.levels if isinstance(level, Level)]
