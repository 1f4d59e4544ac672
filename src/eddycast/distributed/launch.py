"""One job on all its workers: those that a launcher started, or those that this process starts.

Fabric's own launcher would run the user's whole script again in each worker, and cannot work in a
notebook. Here a worker gets only the call.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import cloudpickle
import torch

from eddycast.core.errors import InputError, InputWarning, WorkerLost, is_out_of_memory
from eddycast.core.files import writing
from eddycast.core.hardware import Hardware, Launch, detect_launcher
from eddycast.core.limits import memory_shared_by, require_memory
from eddycast.distributed.world import FORWARDED_ERRORS, World
from eddycast.ops.device import pick_device

T = TypeVar("T")

IDLE_WORKER_BYTES = 2**27
READY = b"."


def launch(
    hardware: Hardware, job: Callable[..., T], joins_launch: bool = True, **for_leader: Any
) -> T:
    """The result of `job(world)`, which every worker runs. The leader also gets `for_leader`."""
    launched = detect_launcher() if joins_launch and hardware.devices != 1 else None
    if launched:
        return _as_launched(hardware, launched, job, for_leader)
    if (hardware.devices or 1) == 1:
        return job(World(pick_device(hardware.device)), **for_leader)
    with _leading(hardware, job) as world:
        return job(world, **for_leader)


def _as_launched(
    hardware: Hardware, launched: Launch, job: Callable[..., T], for_leader: dict[str, Any]
) -> T:
    if hardware.devices not in (None, launched.on_this_host):
        raise InputError(f"{launched.by} has started the workers already; leave out --devices")
    from eddycast.distributed.process_group import join_launched  # Fabric takes a second to import

    world = join_launched(hardware, launched)
    with memory_shared_by(launched.on_this_host):
        result = job(world, **for_leader) if world.is_leader else _follow(job, world)
    world.barrier()  # the next line of the user's script may read the output
    return result


@contextmanager
def _leading(hardware: Hardware, job: Callable[..., Any]) -> Iterator[World]:
    size, threads = hardware.devices or 1, torch.get_num_threads()
    _require_room(hardware, size)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eddycast-")))
        _hand_over(folder / "job", hardware, job)
        own_threads = max(1, threads // size)
        helpers = [
            stack.enter_context(_helper(folder, rank, own_threads)) for rank in range(1, size)
        ]
        from eddycast.distributed.process_group import joined_locally, leave

        stack.enter_context(memory_shared_by(size))
        stack.callback(leave)
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(own_threads)
        try:
            if not all(helper.stdout and helper.stdout.read(1) == READY for helper in helpers):
                raise WorkerLost("a worker died as it started")
            (folder / "job").unlink()  # it may hold the user's data
            with joined_locally(hardware, 0, size, folder) as world:
                yield world
        except WorkerLost as loss:
            raise _own_error(helpers) or loss from None


def _hand_over(path: Path, hardware: Hardware, job: Callable[..., Any]) -> None:
    try:
        with writing(path), path.open("wb") as file:
            cloudpickle.dump((hardware, job), file)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"other workers cannot get this call: {error}; pass paths") from None


def _follow(job: Callable[..., T], world: World) -> T:
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # the leader gives them
        return job(world)


def _require_room(hardware: Hardware, size: int) -> None:
    device = pick_device(hardware.device)
    if torch.distributed.is_initialized():
        raise InputError("this process is a worker of another job; leave out --devices")
    if device.type not in ("cpu", "cuda") or device.index is not None:
        raise InputError("--devices needs --device cpu or cuda; CUDA_VISIBLE_DEVICES picks GPUs")
    if device.type == "cuda" and size > torch.cuda.device_count():
        raise InputError(f"this host has {torch.cuda.device_count()} GPUs; lower --devices")
    require_memory(size * IDLE_WORKER_BYTES, f"starting {size} workers", "lower --devices")


@contextmanager
def _helper(folder: Path, rank: int, threads: int) -> Iterator[subprocess.Popen[bytes]]:
    code = f"from {__name__} import assist; assist({str(folder)!r}, {rank})"
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": str(threads)}
    with subprocess.Popen(
        [sys.executable, "-P", "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | settings,
        start_new_session=True,  # Ctrl-C goes to the leader alone, which stops the others
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _own_error(helpers: Sequence[subprocess.Popen[bytes]]) -> Exception | None:
    """The error with which one of the `helpers` ended, if it said any."""
    for helper in helpers:
        helper.kill()
    said = [helper.communicate()[0].removeprefix(READY) for helper in helpers]
    return next((pickle.loads(text) for text in said if text), None)


def assist(path: str, rank: int) -> None:
    """The whole life of a worker that another process started."""
    folder, replies = Path(path), _private_output()
    watcher = threading.Thread(target=_end_with_leader, args=[folder], daemon=True)
    watcher.start()
    from eddycast.distributed.process_group import joined_locally

    with suppress(KeyboardInterrupt, BrokenPipeError):  # the leader knows of these
        try:
            hardware, job = pickle.loads((folder / "job").read_bytes())
            replies.write(READY)
            size = hardware.devices
            with memory_shared_by(size), joined_locally(hardware, rank, size, folder) as world:
                _follow(job, world)
        except WorkerLost:
            watcher.join(1)  # if it was the leader, let the watcher clear up
        except FORWARDED_ERRORS as error:
            replies.write(pickle.dumps(error))
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            replies.write(pickle.dumps(MemoryError(f"worker {rank} ran out of memory")))
    os._exit(0)


def _private_output() -> IO[bytes]:
    """Standard output is kept for replies, and what the job prints goes to standard error."""
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    return replies


def _end_with_leader(folder: Path) -> None:
    os.read(0, 1)  # the pipe closes when the leader ends, however it does
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
