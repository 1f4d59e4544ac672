"""Check paths, and write so that half a file is never left."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eddycast.core.errors import InputError
from eddycast.core.limits import size_text

PathLike = str | os.PathLike[str]
ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
_cleanups: list[Callable[[], None]] = []


def check_input(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{path!r:.60} is not a path; save it, and name its file")
    path = Path(path).expanduser()
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist; check the path")
    if not path.is_file():
        raise InputError(f"{path} is not a file; name a file")
    return path


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ZARR_METADATA)


def nearest_folder(path: Path) -> Path:
    """Return the closest of `path`'s parents that exists already."""
    return next(parent for parent in path.resolve().parents if os.path.exists(parent))


def check_output(
    path: PathLike, force: bool, inputs: Iterable[object] = (), store: bool = False
) -> Path:
    """Refuse an output that cannot or should not be written, before any work is spent on it.

    It is a file, or with `store` a Zarr store.
    """
    path = Path(path).expanduser()
    sources = [Path(x).expanduser() for x in inputs if isinstance(x, str | os.PathLike)]
    if os.path.exists(path):
        if store and path.is_dir():
            _check_store(path, sources)
        elif not path.is_file():
            raise InputError(f"the output {path} is not a file; name a file")
        for folder in (x for x in sources if x.is_dir() and x.resolve() in path.resolve().parents):
            raise InputError(f"{path} is a part of the input {folder}; choose another output")
        if any(source.exists() and path.samefile(source) for source in sources):
            raise InputError(f"{path} is also an input; choose another output")
        if not force:
            raise InputError(f"{path} already exists; pass --force to replace it")
    check_writable(path, path)
    return path


def _check_store(path: Path, sources: Iterable[Path]) -> None:
    """A folder is replaced with all that is in it."""
    if any(path.iterdir()) and not is_zarr(path):
        raise InputError(f"the folder {path} is not a Zarr store; choose another output")
    for source in (x for x in sources if path.resolve() in x.resolve().parents):
        raise InputError(f"{path} holds the input {source}; choose another output")


def check_writable(path: Path, shown: PathLike) -> None:
    try:
        tempfile.TemporaryFile(dir=nearest_folder(path)).close()
    except OSError as error:
        raise InputError(f"cannot write {shown}: {error.strerror}; choose another output") from None


def require_disk(n_bytes: float, path: Path, fix: str = "ask for less, or write elsewhere") -> None:
    discard_drafts(path)
    free = shutil.disk_usage(nearest_folder(path)).free
    if n_bytes > free:
        raise InputError(
            f"{path} needs {size_text(n_bytes)} of disk, and {size_text(free)} is free; {fix}"
        )


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Name the file in an error of the disk."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot write {path}: {cause}") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path for a file or folder. It becomes `path` if the block succeeds."""
    target = Path(path).expanduser().resolve()
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        discard_drafts(target)
        with (
            cleaning_up(lambda: discard_drafts(target)),
            tempfile.TemporaryDirectory(dir=target.parent, prefix=_draft_prefix(target)) as folder,
        ):
            draft = Path(folder, target.name)
            yield draft
            if draft.is_file():
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())  # or a crash of the host could leave it empty
            if target.exists() and target.is_dir() == draft.is_dir():
                shutil.copymode(target, draft)
            if draft.is_dir() and target.exists():
                target.rename(f"{draft}.old")
            draft.replace(target)


def discard_drafts(path: Path) -> None:
    """Remove what a killed job left half written for `path`."""
    target = path.resolve()
    for folder in target.parent.glob(f"{_draft_prefix(target)}*"):
        shutil.rmtree(folder, ignore_errors=True)


def discard_open_drafts() -> None:
    """Remove all drafts and locks, for a process that is about to end without unwinding."""
    for cleanup in _cleanups[::-1]:
        with suppress(OSError):
            cleanup()


@contextmanager
def cleaning_up(cleanup: Callable[[], None]) -> Iterator[None]:
    """Call `cleanup` at the end of the block, or of a process that a signal stops."""
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        _cleanups.remove(cleanup)
        with suppress(OSError):
            cleanup()


def hidden_name(target: Path) -> str:
    """Return a short name for what lies beside `target` while it is written."""
    return f".eddycast-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}"


def _draft_prefix(target: Path) -> str:
    return f"{hidden_name(target)}-"
