"""Let only one job at a time write an output."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from eddycast.core.errors import InputError
from eddycast.core.files import (
    PathLike,
    check_output,
    check_writable,
    cleaning_up,
    hidden_name,
    writing,
)
from eddycast.core.suffixes import ZARR, check_suffix, has_suffix

_lent: ContextVar[frozenset[Path]] = ContextVar("lent", default=frozenset())


@contextmanager
def claiming(
    path: PathLike, force: bool, inputs: Iterable[object], *formats: tuple[str, ...]
) -> Iterator[Path]:
    """Check an output that can have one of the `formats`, and keep other jobs from it."""
    path = Path(path).expanduser()
    store = ZARR in formats and has_suffix(path, ZARR)
    check_output(path, True, inputs, store)
    with sole_writer(path):
        check_output(path, force, (), store)
        check_suffix(path, *formats)
        yield path


@contextmanager
def sole_writer(path: PathLike, shown: PathLike | None = None) -> Iterator[None]:
    """Refuse `path` while another job writes it. The system frees the lock of a killed job."""
    target, shown = Path(path).expanduser().resolve(), shown or path
    if target in _lent.get():
        yield
        return
    check_writable(target, shown)
    file = target.with_name(f"{hidden_name(target)}.lock")
    # A soft lock, left by a killed job on another host, would keep its successor out for good.
    lock = FileLock(file, blocking=False, mode=0o666, fallback_to_soft=False)
    with ExitStack() as stack:
        for folder in reversed(target.parents):
            if not os.path.exists(folder):  # it goes again if the job puts nothing there
                stack.enter_context(cleaning_up(folder.rmdir))
        with writing(shown):
            target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"another job is writing {shown}; wait for it, or choose another output"
            ) from None
        except OSError:
            pass  # some Lustre and NFS mounts have no locks
        stack.callback(lock.release)
        with cleaning_up(file.unlink):  # while it is held, or it might be the next job's
            yield


def sole_writer_in(folder: PathLike) -> AbstractContextManager[None]:
    """Lock an output folder that is filled in place. Its parent may be read-only."""
    check_suffix(Path(folder).expanduser())
    return sole_writer(Path(folder, "contents"), folder)


@contextmanager
def lending(paths: Iterable[Path]) -> Iterator[None]:
    """Let the steps of a job write the outputs that it has claimed."""
    token = _lent.set(_lent.get() | {path.resolve() for path in paths})
    try:
        yield
    finally:
        _lent.reset(token)
