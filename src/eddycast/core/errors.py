"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """A file or option cannot be used. The message is one line: the cause, then the fix."""


class ComputationError(RuntimeError):
    """A solver, a training run or a sampler produced values that are not finite."""


class Stopped(KeyboardInterrupt):
    """A signal ended a run, after its state was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = list(known)
    near = difflib.get_close_matches(name, choices, n=1)
    fix = f"did you mean {near[0]!r}?" if near else f"choose from: {', '.join(choices)}"
    return InputError(f"unknown {kind} {name!r}; {fix}")


def look_up(table: Mapping[str, T], name: str, kind: str) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]
