"""The batches of time windows that training, validation, calibration and sampling all take."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from eddycast.data.windows import Arrays, Windows
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class WindowDataset:
    windows: Windows

    def batch(
        self, picks: np.ndarray, draws: np.ndarray | None = None, forced: int | None = None
    ) -> Batch:
        """Read these windows on the host, as `Windows.take` does."""
        return as_batch(self.windows.take(picks, draws, forced))


def as_batch(arrays: Arrays) -> Batch:
    parts: dict[str, Any] = {
        k: Compensated.of(x) for k, x in arrays._asdict().items() if x is not None
    }
    return Batch(**parts)


def prefetched(
    make: Callable[[Key], Value], keys: Iterable[Key], ahead: int = 1, threads: int = 1
) -> Generator[Value, None, None]:
    """Yield `make(key)` for each key in turn, while other threads make the next ones."""
    pool, begun = ThreadPoolExecutor(threads), deque[Future[Value]]()
    try:
        for key in keys:
            begun.append(pool.submit(make, key))
            if len(begun) > ahead:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
