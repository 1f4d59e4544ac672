"""The workers of one job, and all that they say to each other.

Every worker makes the same calls in the same order. A world of one needs no network.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from eddycast.core.errors import ComputationError, InputError, WorkerLost

T = TypeVar("T")
Item = TypeVar("Item")
TOLD_ERRORS = (InputError, ComputationError, OSError)
"""Those that one worker passes on to the others."""


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1
    fabric: Any = None
    """Carries tensors between the devices."""
    hosts: Any = None
    """A Gloo group for all else. Unlike NCCL, it notices at once when a worker is gone."""

    @property
    def is_leader(self) -> bool:
        """Only the leader touches the outputs and shows progress."""
        return self.rank == 0

    def all_reduce_sum(self, values: Tensor) -> Tensor:
        if self.size == 1:
            return values
        self.barrier()
        with talking():
            return self.fabric.all_reduce(values, reduce_op="sum")

    def all_reduce_max(self, value: float) -> float:
        if self.size == 1:
            return value
        values = torch.tensor(value, dtype=torch.float64)
        with talking():
            distributed.all_reduce(values, distributed.ReduceOp.MAX, self.hosts)
        return float(values)

    def barrier(self) -> None:
        self.all_reduce_max(0)

    def broadcast(self, action: Callable[[], T]) -> T:
        """The leader acts, and every worker gets the result or the error."""
        if self.size == 1:
            return action()
        outcome = [_attempt(action) if self.is_leader else None]
        with talking():
            distributed.broadcast_object_list(outcome, 0, self.hosts)
        return _unless_failed(outcome[0])

    @contextmanager
    def entered_by_leader(self, context: Callable[[], AbstractContextManager[T]]) -> Iterator[T]:
        """The leader enters the `context`, and every worker gets its value or the error."""
        with ExitStack() as stack:
            yield self.broadcast(lambda: stack.enter_context(context()))

    def map(self, action: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        """The workers take the `items` in turn, and each gets all the results."""
        if self.size == 1:
            return [action(item) for item in items]
        results = []
        for first in range(0, len(items), self.size):
            turn = items[first : first + self.size]
            own = _attempt(action, turn[self.rank]) if self.rank < len(turn) else None
            results += [_unless_failed(x) for x in self._from_all(own)[: len(turn)]]
        return results

    def gather(self, items: Iterator[T]) -> Iterator[list[T]]:
        """The next of each worker's `items`, by rank, until none has more. Only the leader's
        lists hold anything."""
        while self.all_reduce_max((item := next(items, None)) is not None):
            found = [item] * self.size if self.is_leader else None
            if self.size > 1:
                with talking():
                    distributed.gather_object(item, found, 0, self.hosts)
            yield [x for x in found or () if x is not None]

    def require_same(self, *job: object) -> None:
        if self.size > 1 and len(set(self._from_all(repr(job)))) > 1:
            raise InputError(
                "the workers were given different options or data; give all the same, "
                "or pass --devices 1 to run each alone"
            )

    def _from_all(self, value: Any) -> list[Any]:
        found = [None] * self.size
        with talking():
            distributed.all_gather_object(found, value, self.hosts)
        return found


@contextmanager
def talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise WorkerLost("a worker died, or did not answer within the timeout") from error


def _attempt(action: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return action(*arguments)
    except TOLD_ERRORS as error:
        return error


def _unless_failed(outcome: Any) -> Any:
    if isinstance(outcome, TOLD_ERRORS):
        raise outcome
    return outcome
