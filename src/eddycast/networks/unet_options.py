"""The default network's settings, and how those that are left open follow the data."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from torch import nn

from eddycast.core.errors import InputError
from eddycast.core.options import CommaSeparated
from eddycast.networks.base import Architecture, Problem, Sizes, Width
from eddycast.networks.tiles import Tiling
from eddycast.networks.unet import Plan, UNet

Blocks = Annotated[tuple[Annotated[int, Field(ge=0, le=16)], ...], CommaSeparated]
FOLLOW_THE_DATA = "widths", "encoder", "decoder", "dense", "positions", "cell_weights", "shot_noise"

# Levels are added until the coarsest has no more cells than this, so attention has a bounded cost.
ATTENDED_CELLS = 128
# Many fields widen the levels as far as this.
WIDEST_FOR_FIELDS = 128
# Beyond this many values in a state, weights for each cell would outnumber the network's own.
MOST_CELL_WEIGHTS = 2**16
# Training holds about this many bytes for each cell of a frame, and as many again for 8 fields.
BYTES_A_CELL = 2048


class UNetOptions(Architecture):
    """Settings that are left out follow the data, and a trained model holds what they became."""

    name: str = "unet"
    widths: Annotated[tuple[Width, ...], CommaSeparated] = Field((), max_length=16)
    """These are the channels at each level, of which the first is on half the grid."""
    encoder: Blocks = Field((), max_length=16)
    decoder: Blocks = Field((), max_length=16)
    """These two count the blocks at each level, on the way down and on the way up."""
    blocks: int | None = Field(None, ge=1, le=16)
    """It gives every level this many blocks each way, where those two are left out."""
    dense: bool | None = None
    """The encoder has full convolutions in place of gated ones, and only it has attention."""
    heads: int = Field(4, ge=1)
    embedding: Width = 32
    dropout: float = Field(0.0, ge=0, lt=1)
    positions: bool | None = None
    """The coarsest level has a learned embedding of each cell's position."""
    cell_weights: bool | None = None
    """Each cell of the output has a learned offset and factor of its own."""
    shot_noise: bool | None = None
    """The members of `one-step` get sparse, sharp events, such as vortices, at a learned rate."""

    learning_rate = 0.008

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if len({len(x) for x in (self.widths, self.encoder, self.decoder) if x}) > 1:
            raise InputError("network.widths, encoder and decoder need one entry for each level")
        if self.widths and self.widths[-1] % self.heads:
            raise InputError(f"network.heads must divide the last width, {self.widths[-1]}")
        return self

    def fitted(self, problem: Problem) -> Self:
        if all(getattr(self, name) not in (None, ()) for name in FOLLOW_THE_DATA):
            return self
        cells = problem.room / (BYTES_A_CELL * (1 + problem.fields / 8))
        tile = self.tile or _tile_within(problem.shape, cells)
        shape = Tiling.tile_shape(problem.shape, tile)
        depth = len(self.widths or self.encoder or self.decoder) or _depth(shape)
        widths, encoder, decoder = _levels(depth, problem)
        is_fixed = problem.has_places and shape == tuple(problem.shape)
        is_small = problem.fields * math.prod(shape) <= MOST_CELL_WEIGHTS
        chosen: dict[str, Any] = {
            "widths": widths,
            "encoder": [self.blocks] * depth if self.blocks else encoder,
            "decoder": [self.blocks] * depth if self.blocks else decoder,
            "dense": not problem.is_local,
            "positions": is_fixed,
            "cell_weights": is_fixed and is_small and not problem.is_local,
            "shot_noise": not (problem.is_denoised or problem.is_gradual),
            "tile": tile,
        }
        given = {name: value for name, value in self if value not in (None, ())}
        return self.parse(chosen | given)

    def refined(self, doublings: int) -> Self:
        """Each doubling adds a level like the finest one."""
        lists = {name: getattr(self, name) for name in ("widths", "encoder", "decoder")}
        return self.model_copy(update={k: x[:1] * doublings + x for k, x in lists.items()})

    def build(self, sizes: Sizes) -> nn.Module:
        own = self.fitted(Problem(sizes.shape, sizes.noise or sizes.channels))
        plan = Plan(**own.model_dump(include=set(Plan._fields)))
        return UNet(plan._replace(shot_noise=plan.shot_noise and bool(sizes.noise)), sizes)


def _depth(shape: Sequence[int]) -> int:
    depth = 2
    while math.prod(-(-n // 2**depth) for n in shape) > ATTENDED_CELLS:
        depth += 1
    return depth


def _levels(depth: int, problem: Problem) -> tuple[list[int], list[int], list[int]]:
    """Return each level's width, and the blocks of its encoder and decoder.

    A short step is a precise product of neighbouring values, which takes width. A long one takes
    depth, and its dense blocks cost more for each channel.
    """
    decoder = [1] * depth
    if problem.is_local:
        widths, blocks = [min(32 * 2**level, 96) for level in range(depth)], [2] * depth
    else:
        widths = [32 if level < min(2, depth - 1) else 48 for level in range(depth)]
        blocks = [1] + [2] * (depth - 1)
        # This block would be a third of the time of a member that shares its start.
        decoder[0] = int(problem.is_denoised or depth == 1)
    # The finest level holds a mean and a departure for every field, in each cell of its block.
    least = min(16 * math.ceil(problem.fields * 2 ** len(problem.shape) / 8), WIDEST_FOR_FIELDS)
    return [max(width, least) for width in widths], blocks, decoder


def _tile_within(shape: Sequence[int], cells: float) -> list[int]:
    """Halve the longest axis until no more than so many cells are left. A whole frame is empty."""
    tile = list(shape)
    while math.prod(tile) > cells and max(tile) >= 32:
        longest = tile.index(max(tile))
        tile[longest] = -(-tile[longest] // 2)
    return [] if tile == list(shape) else tile
