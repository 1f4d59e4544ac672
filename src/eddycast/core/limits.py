"""The refusal of jobs that cannot fit in memory."""

import psutil

from eddycast.core.errors import InputError

# Reading or writing an array briefly holds a second copy of it.
MEMORY_SHARE = 1 / 3


def memory_limit() -> float:
    return MEMORY_SHARE * psutil.virtual_memory().total


def require_memory(n_bytes: float, what: str, fix: str) -> None:
    limit = memory_limit()
    if n_bytes > limit:
        raise InputError(
            f"{what} needs {n_bytes / 2**30:,.1f} GiB, and the limit is a third of this "
            f"machine's memory ({limit / 2**30:,.1f} GiB); {fix}"
        )
