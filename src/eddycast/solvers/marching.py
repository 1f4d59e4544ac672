"""Every solver shares this time loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import CancelledError
from threading import Event

import numpy as np

from eddycast.core.errors import ComputationError

# A step below this share of the run would never finish it.
SMALLEST_STEP = 1e-9


class Stepper(ABC):
    """A stepper holds a batch of states, and advances each by steps of its own size."""

    failure: str
    """This says what an unusable state means for these equations."""

    @abstractmethod
    def step(self, left: np.ndarray) -> np.ndarray:
        """Advance each sample by one or more stable steps, but by no more than `left`.

        Returns how far those steps reach: 0 or NaN for a state that was unusable beforehand.
        """

    @abstractmethod
    def read(self) -> np.ndarray:
        """Return the states as `(batch, channel, *space)`."""


class BlowUp(ComputationError):
    def __init__(self, sample: int, time: float, failure: str) -> None:
        super().__init__(f"sample {sample} of the batch {failure} at time {time:.6g}")
        self.sample, self.time, self.failure = sample, time, failure


def march(stepper: Stepper, times: np.ndarray, cancel: Event | None = None) -> Iterator[np.ndarray]:
    """Yield the states at each column of `times`, `(batch, snapshot)`, landing on them exactly."""
    now = np.zeros(len(times))
    smallest = SMALLEST_STEP * times[:, -1]

    def step(left: np.ndarray, target: np.ndarray) -> np.ndarray:
        if cancel is not None and cancel.is_set():
            raise CancelledError
        stable = stepper.step(left)
        if not (stable > smallest).all():
            sample = int(np.argmin(stable > smallest))
            raise BlowUp(sample, float(target[sample] - left[sample]), stepper.failure)
        return left - np.minimum(stable, left)

    for target in times.T:
        left, now = target - now, target
        while left.any():
            left = step(left, target)
        if (target == times[:, -1]).all():
            step(left, target)  # of length zero: no later step would check the last state
        yield stepper.read()
