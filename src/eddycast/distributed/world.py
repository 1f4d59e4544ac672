"""The workers of one job exchange tensors and objects through collective operations.

Every worker makes the same calls in the same order. A world of one needs no process group.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from eddycast.core.errors import ComputationError, InputError, WorkerLost

T = TypeVar("T")
Item = TypeVar("Item")
FORWARDED_ERRORS = (InputError, ComputationError, OSError)
"""A worker passes these errors on to the others."""


@dataclass(frozen=True)
class World:
    """A world holds one worker's place in a job, and its means of exchange with the others."""

    device: torch.device
    rank: int = 0
    size: int = 1
    host_group: distributed.ProcessGroup | None = None
    """This Gloo group carries objects. Unlike NCCL, it notices at once when a worker is gone."""

    @property
    def is_leader(self) -> bool:
        """Only the leader, rank 0, touches the outputs and shows progress."""
        return self.rank == 0

    def parallel(self, module: nn.Module, find_unused_parameters: bool) -> nn.Module:
        """Return a module whose backward pass averages the gradients over the workers."""
        if self.size == 1:
            return module
        self.barrier()
        # torch 2.13 deprecates broadcast_buffers, and earlier versions lack its successor.
        with detect_lost_worker(), warnings.catch_warnings(action="ignore", category=FutureWarning):
            wrapped = DistributedDataParallel(
                module, broadcast_buffers=False, find_unused_parameters=find_unused_parameters
            )
        wrapped.register_comm_hook(self, _average_bucket)
        return wrapped

    @contextmanager
    def averaging(self, module: nn.Module, sync: bool) -> Iterator[None]:
        """Enclose one forward and backward pass of the module that `parallel` returned.

        Without `sync`, gradients only accumulate, and the next pass with it averages them all.
        """
        with detect_lost_worker(), ExitStack() as stack:
            if isinstance(module, DistributedDataParallel) and not sync:
                stack.enter_context(module.no_sync())
            yield

    def all_reduce_sum(self, values: Tensor) -> Tensor:
        """Sum `values` over the workers, in place on the device, and return them."""
        if self.size > 1:
            self.barrier()
            with detect_lost_worker():
                distributed.all_reduce(values)
        return values

    def all_reduce_max(self, value: float) -> float:
        """Return the largest `value` of any worker, without waiting for the device."""
        if self.size == 1:
            return value
        values = torch.tensor(value, dtype=torch.float64)
        with detect_lost_worker():
            distributed.all_reduce(values, distributed.ReduceOp.MAX, self.host_group)
        return float(values)

    def barrier(self) -> None:
        """Wait until every worker's host has come this far."""
        self.all_reduce_max(0)

    def broadcast(self, action: Callable[[], T]) -> T:
        """The leader acts, and every worker gets the result or the error."""
        if self.size == 1:
            return action()
        # Unlike pickle, cloudpickle takes a network that the user's own script defines.
        outcome = [cloudpickle.dumps(_attempt(action)) if self.is_leader else b""]
        with detect_lost_worker():
            distributed.broadcast_object_list(outcome, 0, self.host_group)
        return _unwrap(cloudpickle.loads(outcome[0]))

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
            results += [_unwrap(x) for x in self._all_gather(own)[: len(turn)]]
        return results

    def gather(self, items: Iterator[T]) -> Iterator[list[T]]:
        """Yield the next of each worker's `items`, by rank, until none has more.

        Only the leader's lists hold anything.
        """
        while self.all_reduce_max((item := next(items, None)) is not None):
            found = [item] * self.size if self.is_leader else None
            if self.size > 1:
                with detect_lost_worker():
                    distributed.gather_object(item, found, 0, self.host_group)
            yield [x for x in found or () if x is not None]

    def require_same(self, *job: object) -> None:
        """Refuse to go on unless every worker describes its `job` alike."""
        if self.size > 1 and len(set(self._all_gather(repr(job)))) > 1:
            raise InputError(
                "the workers were given different options or data; give all the same, "
                "or pass --devices 1 to run each alone"
            )

    def _all_gather(self, value: Any) -> list[Any]:
        found = [None] * self.size
        with detect_lost_worker():
            distributed.all_gather_object(found, value, self.host_group)
        return found


@contextmanager
def detect_lost_worker() -> Iterator[None]:
    """Raise WorkerLost when an exchange fails, and let every other error through."""
    try:
        yield
    except RuntimeError as error:
        # Gloo's errors have no class of their own, but they name its source files.
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
            raise
        raise WorkerLost("a worker died, or did not answer within the timeout") from error


def _average_bucket(world: World, bucket: distributed.GradBucket) -> torch.futures.Future[Tensor]:
    world.barrier()  # NCCL would wait for a worker that died earlier in this pass
    work = distributed.all_reduce(bucket.buffer().div_(world.size), async_op=True)
    return work.get_future().then(lambda done: done.value()[0])


def _attempt(action: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return action(*arguments)
    except FORWARDED_ERRORS as error:
        return error


def _unwrap(outcome: Any) -> Any:
    if isinstance(outcome, FORWARDED_ERRORS):
        raise outcome
    return outcome
