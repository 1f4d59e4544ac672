"""Progress on standard error: a bar in a terminal or notebook, an occasional line in a log."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LOG_INTERVAL = 30.0


class ProgressBar:
    def __init__(self, title: str, shown: bool = True, already: float = 0.0) -> None:
        """`already` is the fraction that an earlier attempt finished."""
        self._already = already
        console = Console(stderr=True)
        live = console.is_terminal or console.is_jupyter
        self._title = title
        self._logged = shown and not live
        self._bar = Progress(
            TextColumn(title),
            BarColumn(bar_width=24),
            TextColumn("{task.description}", markup=False),
            console=console,
            disable=not (shown and live),
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=1.0)
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, fraction: float, detail: str = "", seconds_left: float | None = None) -> None:
        now = time.monotonic()
        elapsed = now - self._started
        if seconds_left is None and fraction > self._already:
            seconds_left = elapsed * (1 - fraction) / (fraction - self._already)
        left = "" if seconds_left is None else f"{_clock(seconds_left)} left"
        clock = left if fraction < 1 else f"took {_clock(elapsed)}"
        text = "  ".join(filter(None, [f"{fraction:.0%}", detail, clock]))
        self._bar.update(self._task, completed=fraction, description=text)
        if self._logged and (fraction >= 1 or now - self._last_line >= LOG_INTERVAL):
            self._last_line = now
            print(self._title, text, file=sys.stderr, flush=True)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
