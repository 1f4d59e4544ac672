"""The map between physical units and the unit-sized values that networks work on."""

import numpy as np
import torch
from torch import Tensor, nn

from eddycast.data.pairs import Pairs

# A field is learned as a change when the change spreads less than this share of the field.
SMALL_CHANGE = 0.5
CHUNK_VALUES = 2**22


class Scaling(nn.Module):
    """Per channel: input = (start - mean) / scale, target = (end - carry · start - mean) / scale.

    `carry` is 1 where the change is learned and 0 where the end state is. A constant channel has
    scale 0: the network sees zeros, and the constant comes back exactly.
    """

    input_mean: Tensor
    input_scale: Tensor
    target_mean: Tensor
    target_scale: Tensor
    carry: Tensor

    def __init__(self, channels: int, rank: int) -> None:
        super().__init__()
        for name in ("input_mean", "input_scale", "target_mean", "target_scale", "carry"):
            self.register_buffer(name, torch.zeros(channels, *[1] * rank, dtype=torch.float64))

    def fit(self, pairs: Pairs) -> None:
        mean, std = _moments(pairs)
        # Spread at the level of the data's rounding is no signal.
        rounding = 2 * np.finfo(pairs.frames.dtype).eps * np.abs(mean[:2]).max(axis=0)
        std = np.where(std > rounding, std, 0.0)
        carry = std[2] < SMALL_CHANGE * std[1]
        fitted = {
            "input_mean": mean[0],
            "input_scale": std[0],
            "target_mean": np.where(carry, mean[2], mean[1]),
            "target_scale": np.where(carry, std[2], std[1]),
            "carry": carry,
        }
        for name, values in fitted.items():
            buffer = self.get_buffer(name)
            buffer.copy_(torch.from_numpy(values).view_as(buffer))

    def encode_input(self, start: Tensor) -> Tensor:
        return _standardize(start, self.input_mean, self.input_scale)

    def encode_target(self, start: Tensor, end: Tensor) -> Tensor:
        return _standardize(end - self.carry * start, self.target_mean, self.target_scale)

    def decode(self, start: Tensor, target: Tensor) -> Tensor:
        return target * self.target_scale + self.target_mean + self.carry * start


def _standardize(values: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """In float64 first, so that a small signal on a large offset survives. Empty cells give 0."""
    factor = torch.where(scale > 0, 1 / scale, 0.0)
    return ((values - mean) * factor).nan_to_num(0.0).float()


def _moments(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation, each `(3, channel)`, of the starts, ends and changes."""
    cells = slice(None) if pairs.mask is None else pairs.mask.ravel()

    def values(picks: slice) -> np.ndarray:
        states = pairs.take(picks).astype(np.float64)
        states = states.reshape(*states.shape[:3], -1)[..., cells]
        return np.concatenate([states, np.diff(states, axis=1)], axis=1)

    # Sums about a value from the data lose no digits to a large offset.
    origin = values(slice(1))[0, ..., 0]
    size = max(1, CHUNK_VALUES // pairs.frames[0].size)
    mean, square = np.zeros_like(origin), np.zeros_like(origin)
    for first in range(0, len(pairs), size):
        chunk = values(slice(first, first + size)) - origin[..., None]
        mean += chunk.mean(axis=(0, 3)) * (len(chunk) / len(pairs))
        square += np.square(chunk).mean(axis=(0, 3)) * (len(chunk) / len(pairs))
    return origin + mean, np.sqrt(np.maximum(square - mean**2, 0))
