"""A running job handles Ctrl-C and SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from eddycast.core.errors import Stopped


@contextmanager
def on_stop(handler: Callable[[int], None]) -> Iterator[None]:
    """Within the block, call `handler` with the number of either signal."""
    # Python lets only the main thread handle signals.
    in_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, lambda caught, _: handler(caught))
        for number in ((signal.SIGINT, signal.SIGTERM) if in_main else ())
    }
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


@contextmanager
def deferred_stop() -> Iterator[list[int]]:
    """Collect the signals, so that the work in hand can be saved. A second Ctrl-C won't wait."""
    received: list[int] = []

    def collect(number: int) -> None:
        if number == signal.SIGINT and number in received:
            raise Stopped("stopped", number)
        received.append(number)

    with on_stop(collect):
        yield received
