"""The UViT of the ReFlow paper's Appendix J: a UNet with attention at its coarsest level."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from eddycast.core.errors import InputError
from eddycast.core.options import CommaSeparated
from eddycast.networks.base import Architecture, Sizes, Width
from eddycast.networks.layers import (
    AttentionBlock,
    ConvolutionBlock,
    Downsample,
    TimeEmbedding,
    Upsample,
    group_norm,
    zeroed,
)
from eddycast.networks.padding import CONVOLUTIONS, Convolution, channels_last
from eddycast.ops.condition import Condition


class UViTOptions(Architecture):
    name: str = "uvit"
    widths: Annotated[tuple[Width, ...], CommaSeparated] = Field(
        (32, 64, 96), min_length=1, max_length=8
    )
    blocks: int = Field(1, ge=1, le=16)
    heads: int = Field(4, ge=1)
    embedding: Width = 64
    stem: Width | None = None
    """The layers at full resolution have this width. Without them, the grid is halved first."""
    upsampling: Literal[1, 3] = 1
    """This is the kernel size before each pixel shuffle."""
    gencfd: bool = False
    """Use GenCFD's projected skips, sums over √2, axial positions and full-width upsampling."""
    dropout: float = Field(0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.widths[-1] % self.heads:
            raise InputError(f"network.heads must divide the last width, {self.widths[-1]}")
        return self

    def build(self, sizes: Sizes) -> nn.Module:
        return UViT(self, sizes)


class Stage(nn.Module):
    """A stage is a convolution block, followed by attention at the coarsest level."""

    def __init__(
        self, options: UViTOptions, level: int, periodic: Sequence[bool], positions: Sequence[int]
    ) -> None:
        super().__init__()
        width, coarsest = options.widths[level], level == len(options.widths) - 1
        self.block = ConvolutionBlock(
            width, options.embedding, periodic, options.gencfd, options.dropout
        )
        self.attend: nn.Module = nn.Identity()
        if coarsest:
            self.attend = AttentionBlock(width, options.heads, positions, options.gencfd)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return self.attend(self.block(x, embedding))


class Level(nn.Module):
    """A level halves the grid, encodes, visits the coarser levels, decodes and doubles it."""

    def __init__(
        self,
        options: UViTOptions,
        level: int,
        inputs: int,
        outputs: int,
        shape: Sequence[int],
        periodic: Sequence[bool],
    ) -> None:
        super().__init__()
        width, halved = options.widths[level], [(n + 1) // 2 for n in shape]
        is_output = level == 0 and options.stem is None
        blocks = range(options.blocks)
        self.down = Downsample(inputs, width, periodic)
        self.encoder = nn.ModuleList(Stage(options, level, periodic, halved) for _ in blocks)
        self.coarser = None
        if level + 1 < len(options.widths):
            self.coarser = Level(options, level + 1, width, width, halved, periodic)
        self.decoder = nn.ModuleList(Stage(options, level, periodic, ()) for _ in blocks)
        self.norm = nn.Sequential(group_norm(width), nn.SiLU()) if is_output else nn.Identity()
        wide = options.gencfd and not is_output
        kernel = 3 if is_output else options.upsampling
        self.up = Upsample(width, width if wide else outputs, periodic, kernel)
        self.narrow = (
            Convolution(width, outputs, periodic) if wide and width != outputs else nn.Identity()
        )
        self.sum_scale = math.sqrt(0.5) if options.gencfd else None
        if is_output:
            zeroed(self.up)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        h, skips = self.down(x), []
        for stage in self.encoder:
            h = stage(h, embedding)
            skips.append(h)
        if self.coarser is not None:
            h = self.coarser(h, embedding)
        for stage in self.decoder:
            h = h + skips.pop()
            h = stage(h * self.sum_scale if self.sum_scale else h, embedding)
        return self.narrow(self.up(self.norm(h), x.shape[2:]))


class UViT(nn.Module):
    def __init__(self, options: UViTOptions, sizes: Sizes) -> None:
        super().__init__()
        channels, condition_channels, shape, periodic, scalars, _ = sizes
        inputs, width = channels + condition_channels, options.stem
        self.embed = TimeEmbedding(options.embedding, scalars)
        joined = (options.widths[0] if options.gencfd else width) if width else channels
        self.levels = Level(options, 0, width or inputs, joined, shape, periodic)
        self.stem = Convolution(inputs, width, periodic) if width else None
        if width:
            project = CONVOLUTIONS[len(shape)]
            self.skip = project(width, joined, 1) if options.gencfd else nn.Identity()
            self.head = nn.Sequential(
                Convolution(joined, width, periodic),
                group_norm(width),
                nn.SiLU(),
                zeroed(Convolution(width, channels, periodic)),
            )

    def forward(self, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        embedding = self.embed(tau, condition.scalars)
        h = channels_last(x if condition.fields is None else torch.cat([x, condition.fields], 1))
        if self.stem is None:
            return self.levels(h, embedding)
        h = self.stem(h)
        return self.head(self.skip(h) + self.levels(h, embedding))
