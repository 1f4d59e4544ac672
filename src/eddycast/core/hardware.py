"""Where a job runs: the user's choice, and the launcher that started this process."""

import os
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from eddycast.core.errors import InputError
from eddycast.core.options import Options

MAX_DEVICES = 256


class Hardware(Options):
    device: str = "auto"
    """`cpu`, `cuda` or `cuda:N`. By default the best one present."""
    devices: int | None = Field(None, ge=1, le=MAX_DEVICES)
    """The workers to start on this host. By default one, or those of torchrun or srun."""
    timeout: float = Field(1800, ge=1, le=10**6)
    """The seconds that a worker waits for the others."""


HARDWARE = set(Hardware.model_fields)


@dataclass(frozen=True)
class Launch:
    by: Literal["torchrun", "srun"]
    rank: int
    size: int
    on_this_host: int


def detect_launcher() -> Launch | None:
    """None unless torchrun or srun started this process as one of several."""

    def number(name: str, default: int = 1) -> int:
        return int(os.environ.get(name, default))

    if "LOCAL_RANK" in os.environ and "RANK" in os.environ:
        found = Launch("torchrun", number("RANK"), number("WORLD_SIZE"), number("LOCAL_WORLD_SIZE"))
    else:
        # A batch script has SLURM_NTASKS too, but only srun's tasks have the variables of a step.
        size, hosts = number("SLURM_STEP_NUM_TASKS"), number("SLURM_STEP_NUM_NODES")
        found = Launch("srun", number("SLURM_PROCID", 0), size, -(-size // hosts))
    return found if found.size > 1 else None


def own_devices(devices: int | None, command: str) -> int:
    """The number of workers for a command that starts them itself, stage by stage."""
    if devices != 1 and (found := detect_launcher()):
        raise InputError(f"{command} cannot be split by {found.by}; run it once, with --devices N")
    return devices or 1
