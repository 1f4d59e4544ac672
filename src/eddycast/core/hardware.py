"""A job runs where the user chooses, or where torchrun or srun has started it."""

import os
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from eddycast.core.errors import InputError
from eddycast.core.options import Options

MAX_DEVICES = 256


class Hardware(Options):
    """These options say where a job runs."""

    device: str = "auto"
    """The device is `cpu`, `cuda` or `cuda:N`. By default it is the best one present."""
    devices: int | None = Field(None, ge=1, le=MAX_DEVICES)
    """This many workers start on this host. The default is one, or those of torchrun or srun."""
    timeout: float = Field(1800, ge=1, le=10**6)
    """A worker waits this many seconds for the others."""


HARDWARE = set(Hardware.model_fields)


@dataclass(frozen=True)
class Launch:
    """A launcher gives each worker a rank among all workers, and one among those of its host."""

    by: Literal["torchrun", "srun"]
    rank: int
    size: int
    local_rank: int
    local_size: int


def detect_launcher() -> Launch | None:
    """Return None unless torchrun or srun started this process as one of several."""

    def number(name: str, default: int = 1) -> int:
        return int(os.environ.get(name, default))

    if "LOCAL_RANK" in os.environ and "RANK" in os.environ:
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
        found = Launch("torchrun", *map(number, names))
    else:
        # A batch script has SLURM_NTASKS too, but only srun's tasks have the variables of a step.
        size, hosts = number("SLURM_STEP_NUM_TASKS"), number("SLURM_STEP_NUM_NODES")
        rank, local_rank = number("SLURM_PROCID", 0), number("SLURM_LOCALID", 0)
        found = Launch("srun", rank, size, local_rank, -(-size // hosts))
    return found if found.size > 1 else None


def own_devices(devices: int | None, command: str) -> int:
    """Return the number of workers for a command that starts them itself, stage by stage."""
    if devices != 1 and (found := detect_launcher()):
        raise InputError(f"{command} cannot be split by {found.by}; run it once, with --devices N")
    return devices or 1
