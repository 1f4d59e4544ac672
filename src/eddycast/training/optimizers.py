"""Muon for the hidden weight matrices and AdamW for everything else."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from eddycast.core.errors import InputError
from eddycast.training.options import TrainOptions

# Narrower matrices touch the fields themselves, or are too small for a spectrum to mean much.
MUON_MIN_SIDE = 24


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of `(batch, rows, columns)` toward 1, by Newton-Schulz steps.

    The quintic's coefficients are Keller Jordan's: five steps leave them in about [0.7, 1.2].
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT, dtype).mT
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Muon(torch.optim.Optimizer):
    """It orthogonalises Nesterov momentum. Unlike torch's, it takes convolutions and float32."""

    def __init__(
        self, weights: Iterable[Tensor], lr: float, dtype: torch.dtype, momentum: float = 0.9
    ) -> None:
        super().__init__(weights, {"lr": lr, "momentum": momentum})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                directions = torch.stack([self._direction(w, group["momentum"]) for w in weights])
                updates = orthogonalize(directions.flatten(2), self.dtype)
                rate = group["lr"] * max(1.0, updates.shape[1] / updates.shape[2]) ** 0.5
                for weight, update in zip(weights, updates.reshape(directions.shape), strict=True):
                    weight.sub_(update.movedim(-1, 1), alpha=rate)

    def _direction(self, weight: Tensor, momentum: float) -> Tensor:
        assert weight.grad is not None
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        state["momentum"].lerp_(weight.grad, 1 - momentum)
        # Input channels go last, which is free in the channels-last format.
        return weight.grad.lerp(state["momentum"], momentum).movedim(1, -1)


def make_optimizers(
    network: nn.Module, options: TrainOptions, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Return the optimisers that share out the network's trainable weights."""
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            is_matrix = name.endswith("weight") and weight.ndim >= 2 and not weight.is_complex()
            wide = is_matrix and min(weight.flatten(1).shape) >= MUON_MIN_SIDE
            (hidden if wide and options.optimizer == "muon" else rest).append(weight)
    if not hidden and not rest:
        raise InputError("the network has no weights to train; set requires_grad on some")
    fused = not any(weight.is_complex() for weight in rest)
    if options.optimizer == "adam":
        return [torch.optim.Adam(rest, options.learning_rate, fused=fused)]
    # Unlike a list of weights, a group may be empty.
    adamw = torch.optim.AdamW(
        [{"params": rest}], options.learning_rate, (0.9, 0.99), weight_decay=0.01, fused=fused
    )
    return [adamw, Muon(hidden, options.muon_rate, dtype)] if hidden else [adamw]
