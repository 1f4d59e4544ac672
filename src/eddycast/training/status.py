"""How far a run has come, and its whole state at one step."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from eddycast.training.budget import Budget


@dataclass
class Status:
    budget: Budget
    step: int = 0
    elapsed: float = 0.0
    loss: float | None = None
    first_loss: float | None = None
    next_validation: int = 50
    validation_losses: list[tuple[int, float]] = field(default_factory=list)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        losses = [tuple(entry) for entry in values["validation_losses"]]
        return replace(cls(**values), budget=Budget(**values["budget"]), validation_losses=losses)

    @property
    def is_finished(self) -> bool:
        return self.budget.steps is not None and self.step >= self.budget.steps

    @property
    def best(self) -> tuple[int, float] | None:
        """Return the step with the lowest validation loss so far, and that loss."""
        return min(self.validation_losses, key=lambda entry: entry[1], default=None)

    @property
    def length(self) -> dict[str, Any]:
        kept = self.best[0] if self.best else self.step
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
        for name, weight in networks["current"].named_parameters():
            for optimizer in optimizers:
                tensors |= {f"{name}/{k}": v for k, v in optimizer.state.get(weight, {}).items()}
        return cls(copy.deepcopy(status), {name: x.clone() for name, x in tensors.items()})

    def put_into(self, networks: nn.ModuleDict, optimizers: list[torch.optim.Optimizer]) -> None:
        networks.load_state_dict({k: v for k, v in self.tensors.items() if "/" not in k})
        weights = dict(networks["current"].named_parameters())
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
