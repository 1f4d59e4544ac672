"""A process joins the process groups of its job."""

import atexit
import os
import re
from datetime import timedelta
from unittest.mock import patch

import torch
from torch import distributed

from eddycast.core.errors import InputError
from eddycast.core.hardware import Hardware, Launch
from eddycast.distributed.world import World, detect_lost_worker
from eddycast.ops.device import pick_device


def join(
    hardware: Hardware, rank: int, size: int, local_rank: int, store: distributed.Store | None
) -> World:
    """Connect to the other workers, through the `store` or else MASTER_ADDR and MASTER_PORT."""
    device, timeout = pick_device(hardware.device), timedelta(seconds=hardware.timeout)
    if device.type == "cuda":
        if device.index is None:  # Slurm may show each task only its own GPU
            device = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    with detect_lost_worker():
        if not distributed.is_initialized():
            backend = distributed.get_default_backend_for_device(device)
            distributed.init_process_group(backend, None, timeout, size, rank, store)
        return World(device, rank, size, distributed.new_group(timeout=timeout, backend="gloo"))


def join_launched(hardware: Hardware, launch: Launch) -> World:
    """Join the workers of torchrun or srun until exit, since their store serves only once."""
    if hardware.devices not in (None, launch.local_size):
        raise InputError(f"{launch.by} has started the workers already; leave out --devices")
    if launch.size % launch.local_size:
        raise InputError(f"have {launch.by} start the same number of workers on every host")
    if not distributed.is_initialized():
        atexit.register(leave)
    with patch.dict(os.environ, _slurm_address() | dict(os.environ)):
        return join(hardware, launch.rank, launch.size, launch.local_rank, None)


def leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _slurm_address() -> dict[str, str]:
    """Return the step's first host (gpu07 of `gpu[07-09],cpu1`), and a port of the step's own."""
    hosts = re.sub(r"\[(\d+).*?\]", r"\1", os.environ.get("SLURM_STEP_NODELIST", "127.0.0.1"))
    job, step = (int(os.environ.get(f"SLURM_{name}_ID", 0)) for name in ("JOB", "STEP"))
    port = 15000 + (101 * job + step) % 15000  # below those that the kernel hands out
    return {"MASTER_ADDR": hosts.split(",")[0], "MASTER_PORT": str(port)}
