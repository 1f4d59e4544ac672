"""How far a run has come, and its whole state at one step."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from eddycast.training.budget import Budget

# A few rollouts give a noisy score, so earlier weights are kept only if better by this factor.
TOLERANCE = 1.03
# A model with modes has overfitted at this many times its best step, and no sooner than the second.
PATIENCE, LEAST_STEPS = 4, 1000


@dataclass
class Status:
    budget: Budget
    carry: str = "auto"
    pushforward: int = 0
    step: int = 0
    elapsed: float = 0.0
    loss: float | None = None
    first_loss: float | None = None
    next_validation: int = 50
    validation_losses: list[tuple[int, float]] = field(default_factory=list)
    rollout_scores: list[tuple[int, float]] = field(default_factory=list)
    """The held-out rollouts had these scores, at these steps."""
    is_stabilized: bool = False
    """It says whether held-out rollouts have chosen the `carry` and the `pushforward`."""
    tolerance: float = 1.0
    """Earlier weights are kept only if their validation loss is lower by this factor.

    In a model that `has_modes`, it is the later ones that must be so much better.
    """
    has_modes: bool = False
    rate_share: float = 1.0
    """The run takes this share of the learning rates."""

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        status = replace(cls(**values), budget=Budget(**values["budget"]))
        for entries in (status.validation_losses, status.rollout_scores):
            entries[:] = [(step, value) for step, value in entries]
        return status

    @property
    def is_finished(self) -> bool:
        return self.budget.steps is not None and self.step >= self.budget.steps

    @property
    def best(self) -> int | None:
        """It is the step whose held-out rollouts were best so far, or else its validation loss."""
        if self.rollout_scores and self.has_modes:
            best = self.rollout_scores[0]
            for entry in self.rollout_scores:
                best = entry if self.tolerance * entry[1] < best[1] else best
            return best[0]
        if self.rollout_scores:
            limit = TOLERANCE * min(score for _, score in self.rollout_scores)
            return max(step for step, score in self.rollout_scores if score <= limit)
        least = min((loss for _, loss in self.validation_losses), default=0.0)
        limit = least + (self.tolerance - 1) * abs(least)
        return max((step for step, loss in self.validation_losses if loss <= limit), default=None)

    @property
    def has_overfitted(self) -> bool:
        return self.has_modes and self.step >= max(LEAST_STEPS, PATIENCE * (self.best or self.step))

    def rate_factor(self, step: int) -> float:
        return self.budget.rate_factor(step) * self.rate_share

    @property
    def length(self) -> dict[str, Any]:
        kept = self.best or self.step
        return {"steps": self.step, "planned_steps": self.budget.planned_steps, "kept_step": kept}


@dataclass(frozen=True)
class State:
    """It holds a copy of all that the rest of a run depends on."""

    status: Status
    tensors: dict[str, Tensor]
    """These are the networks' weights and, as `WEIGHT/KEY`, the optimizers' state for each."""

    @classmethod
    def of(
        cls, status: Status, networks: nn.ModuleDict, optimizers: list[torch.optim.Optimizer]
    ) -> Self:
        tensors = networks.state_dict()
        for name, weight in _trained(networks).items():
            for optimizer in optimizers:
                tensors |= {f"{name}/{k}": v for k, v in optimizer.state.get(weight, {}).items()}
        return cls(copy.deepcopy(status), {name: x.clone() for name, x in tensors.items()})

    def put_into(self, networks: nn.ModuleDict, optimizers: list[torch.optim.Optimizer]) -> None:
        networks.load_state_dict({k: v for k, v in self.tensors.items() if "/" not in k})
        weights = _trained(networks)
        owners = {w: o for o in optimizers for g in o.param_groups for w in g["params"]}
        for optimizer in optimizers:
            optimizer.state.clear()
        for label, saved in self.tensors.items():
            name, _, key = label.partition("/")
            if key:
                weight = weights[name]
                # Fused optimisers need their state in the memory format of the weight.
                state = torch.empty_like(weight).copy_(saved) if saved.ndim else saved.clone()
                # Unless it is fused, an optimiser reads its count of steps on the host.
                on_host = key == "step" and not owners[weight].defaults["fused"]
                owners[weight].state[weight][key] = state.to("cpu" if on_host else weight.device)


def _trained(networks: nn.ModuleDict) -> dict[str, nn.Parameter]:
    critic = networks["critic"].named_parameters("critic") if "critic" in networks else ()
    return dict(networks["current"].named_parameters()) | dict(critic)
