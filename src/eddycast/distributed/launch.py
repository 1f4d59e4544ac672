"""One job runs on all its workers: those of torchrun or srun, or those that this process starts."""

import logging
import os
import pickle
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

import cloudpickle
import torch

from eddycast.core.errors import InputError, InputWarning, WorkerLost
from eddycast.core.files import writing
from eddycast.core.hardware import Hardware, detect_launcher
from eddycast.core.limits import memory_shared_by, require_memory
from eddycast.distributed.process_group import join, join_launched, leave
from eddycast.distributed.world import World
from eddycast.ops.device import pick_device

T = TypeVar("T")

IDLE_WORKER_BYTES = 2**27
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def launch(
    hardware: Hardware, job: Callable[..., T], joins_launch: bool = True, **for_leader: Any
) -> T:
    """Run `job(world)` on every worker, and return this one's result.

    The leader's call also gets `for_leader`. Without `joins_launch`, torchrun and srun are ignored.
    """
    if joins_launch and hardware.devices != 1 and (launched := detect_launcher()):
        world = join_launched(hardware, launched)
        with memory_shared_by(launched.local_size), ExitStack() as stack:
            if not world.is_leader:  # the leader gives the warnings
                stack.enter_context(warnings.catch_warnings(action="ignore", category=InputWarning))
            result = job(world, **(for_leader if world.is_leader else {}))
        world.barrier()  # the next line of the user's script may read the output
        return result
    if (size := hardware.devices or 1) == 1:
        return job(World(pick_device(hardware.device)), **for_leader)
    _require_devices(hardware, size)
    with memory_shared_by(size), _local_world(hardware, size, job) as world:
        return job(world, **for_leader)


@contextmanager
def _local_world(hardware: Hardware, size: int, job: Callable[..., Any]) -> Iterator[World]:
    """Lead workers that meet in a private folder, and listen on the loopback interface only."""
    interfaces = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), LOOPBACK)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eddycast-")))
        try:
            with writing(folder / "job"), (folder / "job").open("wb") as file:
                cloudpickle.dump((hardware, job), file)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"other workers cannot get this call: {error}; pass paths") from None
        store = torch.distributed.FileStore(str(folder / "store"))
        stack.enter_context(patch.dict(os.environ, interfaces))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(max(1, torch.get_num_threads() // size))
        workers = _start_workers(folder, size - 1)
        stack.callback(workers.close, signal.SIGKILL)
        stack.callback(leave)
        try:
            while store.add("ready", 0) < size - 1:
                if workers.wait(timeout=0.02, period=0.02):
                    raise WorkerLost("a worker died as it started")
            (folder / "job").unlink()  # it may hold the user's data
            yield join(hardware, 0, size, 0, store)
        except WorkerLost as loss:
            raise (pickle.loads(store.get("error")) if store.check(["error"]) else loss) from None


def _start_workers(folder: Path, count: int) -> Any:
    # torch's launcher logs every kill, and on macOS its own import.
    logging.getLogger("torch.distributed.elastic.multiprocessing").setLevel(logging.CRITICAL)
    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, start_processes

    # Given a function in place of a program, torch would run the user's script again in each.
    program = ("-P", "-m", "eddycast.distributed.worker", folder)
    arguments = {index: (*program, index + 1, os.getpid()) for index in range(count)}
    path, threads = os.pathsep.join(sys.path), str(torch.get_num_threads())
    variables = {index: {"PYTHONPATH": path, "OMP_NUM_THREADS": threads} for index in arguments}
    with ThreadPoolExecutor() as pool:  # on the main thread it would take over Ctrl-C for good
        options = (arguments, variables, DefaultLogsSpecs(os.devnull))
        return pool.submit(start_processes, "worker", sys.executable, *options).result()


def _require_devices(hardware: Hardware, size: int) -> None:
    device = pick_device(hardware.device)
    if torch.distributed.is_initialized():
        raise InputError("this process is a worker of another job; leave out --devices")
    if device.type not in ("cpu", "cuda") or device.index is not None:
        raise InputError("--devices needs --device cpu or cuda; CUDA_VISIBLE_DEVICES picks GPUs")
    if device.type == "cuda" and size > torch.cuda.device_count():
        raise InputError(f"this host has {torch.cuda.device_count()} GPUs; lower --devices")
    require_memory(size * IDLE_WORKER_BYTES, f"starting {size} workers", "lower --devices")
