"""The errors that users are meant to read."""

import difflib
import re
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

RENAMED_FLAGS = {
    "from": "start_from",
    "quantity": "quantities",
    "probe": "probes",
    "event": "events",
}
"""These flags have another name as keywords."""
_SWITCHES = ("force", "resume", "unconditional")
_FLAG = re.compile(
    r"""
    (?<!\w)'[^']*'                          # What is quoted is the user's own text.
    | (?<![^\s(])--(?P<flag>[a-z][a-z-]*)   # A flag stands alone, unlike a part of a path.
      (?:\ (?P<value>'[^']*' | all | order | run | time | variable | momentum | cpu
                     | [A-Z]+ | -?\d+ | [-\w]*(?:[,:=][-\w]+)+))?
      (?=[,;:.)]?(?:\s|$))
    """,
    re.VERBOSE,
)
_names_flags = ContextVar("names_flags", default=False)


def in_keywords(text: str) -> str:
    """Rewrite the flags in `text` for Python: `--dims time,y,x` becomes `dims="time,y,x"`."""

    def keyword(found: re.Match[str]) -> str:
        flag, value = found.group("flag", "value")
        if flag is None:
            return found[0]
        name = RENAMED_FLAGS.get(flag, flag.replace("-", "_"))
        if flag in _SWITCHES:
            return found[0].replace(f"--{flag}", f"{name}=True")
        if value is None:
            return f"`{name}`"
        if flag == "set":
            name, _, value = value.partition("=")
        return f"{name}={value}" if re.fullmatch(r"-?\d+|N|'.*", value) else f'{name}="{value}"'

    return _FLAG.sub(keyword, text)


@contextmanager
def naming_flags() -> Iterator[None]:
    """Within this block, messages name the flags of the command line."""
    token = _names_flags.set(True)
    try:
        yield
    finally:
        _names_flags.reset(token)


class _Message(BaseException):
    """A message is written with flags, and is shown with keywords outside `naming_flags`.

    It is the last of `args`. Any before it name the files that it is about, and stay as they are.
    """

    def __str__(self) -> str:
        *names, text = map(str, self.args or [""])
        return ": ".join([*names, text if _names_flags.get() else in_keywords(text)])


class InputError(_Message, ValueError):
    """A file or option cannot be used. The message is one line: the cause, then the fix."""


class InputWarning(_Message, UserWarning):
    """The input can be used, but the result may mislead."""


def warn(message: str) -> None:
    """Give an `InputWarning` that points at the user's own line, however deep it arises."""
    package = str(Path(__file__).parents[1])
    frames = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    depth = next((i for i, name in enumerate(frames) if not name.startswith(package)), 0)
    warnings.warn(InputWarning(message), stacklevel=depth + 1)


class ComputationError(_Message, RuntimeError):
    """A run failed, as when a solver or a sampler gives values that are not finite."""


class Diverged(ComputationError):
    """A training run's loss blew up."""


class WorkerLost(ComputationError):
    """Another worker of the job died, or stopped answering."""


class Stopped(_Message, KeyboardInterrupt):
    """A signal ended a run. The message says what was kept."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextmanager
def about(name: str) -> Iterator[None]:
    """Put a file's name before the errors that concern it."""
    try:
        yield
    except InputError as error:
        names = [] if str(error).startswith(name) else [name]
        raise InputError(*names, *error.args) from None


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever a library raises for the damaged file `name` into an `InputError`."""
    with about(name):
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            cause = error.strerror if isinstance(error, PermissionError) else None
            cause = "it needs more memory than this job has" if is_out_of_memory(error) else cause
            raise InputError(
                f"cannot be read: {cause or 'it is damaged or is not in a known format'}"
            ) from error


def is_out_of_memory(error: BaseException) -> bool:
    """Say whether memory ran out, which torch reports in other words for each device."""
    said = str(error) if isinstance(error, RuntimeError) else ""
    return isinstance(error, MemoryError) or any(
        words in said for words in ("out of memory", "allocate memory", "bad_alloc")
    )


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = list(known)
    near = difflib.get_close_matches(name, choices, n=1)
    fix = f"did you mean {near[0]!r}?" if near else f"choose from: {', '.join(choices)}"
    return InputError(f"unknown {kind} {name!r}; {fix}")


def look_up(table: Mapping[str, T], name: str, kind: str) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]
