"""A job may use a share of the memory, and is refused if it needs more."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import psutil

from eddycast.core.errors import InputError

# Reading or writing an array briefly holds a second copy of it.
MEMORY_SHARE = 1 / 3
CGROUPS = Path("/sys/fs/cgroup")
_workers = ContextVar("workers", default=1)


def memory_limit() -> float:
    """Return the bytes that one array of this worker may take."""
    return MEMORY_SHARE * min([min(_shared_caps()) / _workers.get(), *_own_caps()])


@contextmanager
def memory_shared_by(workers: int) -> Iterator[None]:
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def require_memory(n_bytes: float, what: str, fix: str) -> None:
    limit = memory_limit()
    if n_bytes > limit:
        raise InputError(
            f"{what} needs {size_text(n_bytes)}, and the limit is a third of this "
            f"job's memory ({size_text(limit)}); {fix}"
        )


def size_text(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:,.1f} MiB"


def _own_caps() -> Iterator[int]:
    """Yield the bytes that ulimit leaves to this process."""
    if not psutil.LINUX:
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        cap = process.rlimit(kind)[0]
        if cap != psutil.RLIM_INFINITY:
            yield max(0, cap - taken)


def _shared_caps() -> Iterator[int]:
    """Yield the machine's memory in bytes, and on Linux what a container or Slurm allows."""
    yield psutil.virtual_memory().total
    if not psutil.LINUX:
        return
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for cap_file in (folder / "memory.max", "memory" / folder / "memory.limit_in_bytes"):
                if os.access(CGROUPS / cap_file, os.R_OK):
                    text = (CGROUPS / cap_file).read_text().strip()
                    yield from [int(text)] if text.isdigit() else []
