"""The batches of time windows that training, validation, calibration and sampling all take."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from eddycast.data.windows import Windows
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class WindowDataset:
    windows: Windows

    def batch(self, picks: np.ndarray, draws: np.ndarray | None = None) -> Batch:
        """Read these windows, on the host. `draws` choose their symmetries; see `augmented`."""
        history, static, scalars, targets = self.windows.take(picks, draws)
        known = None if targets is None else Compensated.of(targets)
        return Batch(
            Compensated.of(history), Compensated.of(static), Compensated.of(scalars), known
        )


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
