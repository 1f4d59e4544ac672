"""A process joins its world through Lightning Fabric."""

import atexit
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from lightning_fabric.strategies import DDPStrategy
from torch import distributed

from eddycast.core.errors import InputError
from eddycast.core.hardware import Hardware, Launch
from eddycast.distributed.world import World, detect_lost_worker
from eddycast.ops.device import pick_device

# Workers on one host connect only once all are running, so they never wait long for it.
LOCAL_TIMEOUT = timedelta(minutes=2)


def join_launched(hardware: Hardware, launch: Launch) -> World:
    """The connection lasts as long as the process, since a launcher's store serves only one."""
    if launch.size % launch.on_this_host:
        raise InputError(f"have {launch.by} start the same number of workers on every host")
    if not distributed.is_initialized():
        atexit.register(leave)
    is_slurm = launch.by == "srun"
    with _environment({"SLURM_NTASKS_PER_NODE": str(launch.on_this_host)} if is_slurm else {}):
        return _join(hardware, launch)


@contextmanager
def joined_locally(hardware: Hardware, rank: int, size: int, folder: Path) -> Iterator[World]:
    """Workers find each other in a private `folder`, and listen on the loopback interface only."""
    ranks = dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)) | {"WORLD_SIZE": str(size)}
    interfaces = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), _loopback())
    with _environment(ranks | interfaces | {"GROUP_RANK": "0"}):
        backend = distributed.get_default_backend_for_device(pick_device(hardware.device))
        store = distributed.FileStore(str(folder / "store"), size)
        with detect_lost_worker():
            distributed.init_process_group(backend, None, LOCAL_TIMEOUT, size, rank, store)
        yield _join(hardware, Launch("torchrun", rank, size, size))


def leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _join(hardware: Hardware, launch: Launch) -> World:
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    threads, timeout = torch.get_num_threads(), timedelta(seconds=hardware.timeout)
    with warnings.catch_warnings(action="ignore"):  # they advise on Fabric's own arguments
        cluster = SLURMEnvironment(False) if launch.by == "srun" else TorchElasticEnvironment()
        device = pick_device(hardware.device)
        if device.type == "cuda" and device.index is None:
            # Slurm may show each task only its own GPU.
            device = torch.device("cuda", cluster.local_rank() % torch.cuda.device_count())
        strategy = DDPStrategy(
            parallel_devices=[device] * launch.on_this_host,
            cluster_environment=cluster,
            timeout=timeout,
        )
        fabric = Fabric(
            accelerator=device.type,
            strategy=strategy,
            devices=launch.on_this_host,
            num_nodes=launch.size // launch.on_this_host,
        )
        with detect_lost_worker():
            fabric.launch()
            hosts = distributed.new_group(timeout=timeout, backend="gloo")
    torch.set_num_threads(threads)  # Fabric would divide cores that are this worker's already
    return World(device, launch.rank, launch.size, hosts)


def _loopback() -> str:
    return "lo0" if os.uname().sysname == "Darwin" else "lo"


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
