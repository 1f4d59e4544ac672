"""The options of simulating. `--help` imports this, so it must not need torch."""

from typing import Literal, Self

from pydantic import Field, model_validator

from eddycast.core.errors import InputError
from eddycast.core.hardware import Hardware
from eddycast.core.options import Seed

MAX_RUNS = 10**7


class SimulateOptions(Hardware):
    samples: int | None = Field(None, ge=1, le=MAX_RUNS)
    """Solve this many independent runs, as training data."""
    cases: int | None = Field(None, ge=1)
    """Solve this many reference ensembles, each around its own initial state."""
    members: int | None = Field(None, ge=1)
    """Each reference ensemble has this many members."""
    radius: float | None = Field(None, ge=0)
    """The members of an ensemble start this far apart. Each flow has its own default."""
    shift: bool = False
    """Draw from the flow's shifted family of states, to test a model out of distribution."""
    snapshots: int = Field(2, ge=2, le=100_000)
    """Store this many evenly spaced times, from the start to the end."""
    size: int | None = Field(None, ge=8, le=4096)
    """Store this many cells along each axis. By default there are 64, or 32 in 3D."""
    solver_size: int | None = Field(None, ge=8, le=4096)
    """Solve on this many cells along each axis. By default it is --size, or for a gas its first
    multiple from 256."""
    path: Literal["auto", "torch"] = "auto"
    """With `auto`, a CPU runs the compiled solver. With `torch`, every device runs torch's."""
    seed: Seed = 0

    @model_validator(mode="after")
    def _one_kind_of_file(self) -> Self:
        pairs = self.samples and (self.cases, self.members, self.radius) == (None, None, None)
        ensembles = self.cases and self.members and not self.samples
        if not (pairs or ensembles):
            raise InputError(
                "give either --samples for training data, "
                "or --cases and --members (and perhaps --radius) for reference ensembles"
            )
        if (self.cases or 1) * (self.members or 1) > MAX_RUNS:
            raise InputError(f"one file may hold {MAX_RUNS:,} runs; ask for fewer")
        return self
