"""Decoded frames for random access: in memory if they fit, and otherwise in a scratch file.

Reading the user's files at random would be slow wherever they are compressed in large chunks.
Frames are numbered through all Series in turn, by case, member and time. So are the runs.
"""

import hashlib
import math
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from io import BufferedRandom
from pathlib import Path

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.files import require_disk, writing
from eddycast.io.series import Series, is_present

BOX_SLACK, FINE_SIGNAL = 4, 1e-6


def frame_edges(everything: Sequence[Series]) -> np.ndarray:
    """Return the number of each Series' first frame, and then the count of all frames."""
    return np.cumsum([0, *(math.prod(series.counts) for series in everything)])


def by_series(everything: Sequence[Series], values: np.ndarray) -> list[np.ndarray]:
    """Split one value a frame into `(case, member, time)` for each Series."""
    parts = np.split(values, frame_edges(everything)[1:-1])
    return [part.reshape(series.counts) for series, part in zip(everything, parts, strict=True)]


def run_numbers(everything: Sequence[Series], frames: np.ndarray) -> np.ndarray:
    """Return the run that each of these frames is in. Each member counts as a run."""
    cases, members, times = np.transpose([series.counts for series in everything])
    return np.searchsorted(np.cumsum(times.repeat(cases * members)), frames, side="right")


def frames_of_forcing(everything: Sequence[Series], forcing: Sequence[Series]) -> np.ndarray:
    """Return each frame's own among those of the `forcing`, which runs may have in common."""
    return _numbers_over(forcing, [series.counts for series in everything])


def _numbers_over(parts: Sequence[Series], shapes: Sequence[tuple[int, ...]]) -> np.ndarray:
    """Number the frames of the `parts`, and repeat each one's until they fill its shape."""
    pairs = zip(by_series(parts, np.arange(frame_edges(parts)[-1])), shapes, strict=True)
    return np.concatenate([np.broadcast_to(own, shape).ravel() for own, shape in pairs])


def static_frames(everything: Sequence[Series], static: Sequence[Series]) -> np.ndarray:
    """Return each run's frame among the `static` fields, or 0 if there are none."""
    if not static:
        return np.zeros(sum(math.prod(series.counts[:2]) for series in everything), int)
    for series, own in zip(everything, static, strict=True):
        if np.greater(own.counts, series.counts).any():
            raise InputError(f"{series.name}: a static field has more runs than the rest; pick one")
    return _numbers_over(static, [(*series.counts[:2], 1) for series in everything])


class Frames:
    """All frames, each `(channel, *space)`. With a `scratch` folder, they go to a file there."""

    def __init__(self, everything: Sequence[Series], scratch: Path | None) -> None:
        count = int(frame_edges(everything)[-1])
        self.shape = everything[0].frame_shape
        self.dtype = np.result_type(*(series.dtype for series in everything))
        self.frame_bytes = math.prod(self.shape) * self.dtype.itemsize
        self._array = np.empty((0 if scratch else count, *self.shape), self.dtype)
        self._file = _scratch_file(scratch, count * self.frame_bytes) if scratch else None
        self._filled, self._lock = 0, threading.Lock()
        if self._file:
            weakref.finalize(self, self._file.close)

    def append(self, block: np.ndarray) -> None:
        if self._file:
            self._file.write(np.ascontiguousarray(block, self.dtype).data)
        else:
            self._array[self._filled : self._filled + len(block)] = block
        self._filled += len(block)

    def __getitem__(self, frames: np.ndarray) -> np.ndarray:
        if not self._file:
            return self._array[frames]
        values = np.empty((frames.size, *self.shape), self.dtype)
        for frame, target in zip(frames.ravel().tolist(), values, strict=True):
            with self._lock:  # batches are prefetched on another thread
                self._file.seek(frame * self.frame_bytes)
                self._file.readinto(target.data)
        return values.reshape(*frames.shape, *self.shape)


class FileFrames:
    """The same, read from the user's files when asked for. It suits frames that are needed once."""

    def __init__(self, everything: Sequence[Series]) -> None:
        self._everything, self.edges = everything, frame_edges(everything)
        self.dtype = np.result_type(*(series.dtype for series in everything))

    def __getitem__(self, frames: np.ndarray) -> np.ndarray:
        wanted, places = np.unique(frames, return_inverse=True)
        parts = np.searchsorted(self.edges, wanted, side="right") - 1
        found: list[np.ndarray] = []
        for part in np.unique(parts):
            series, own = self._everything[part], wanted[parts == part] - self.edges[part]
            indices = np.unravel_index(own, series.counts)
            # The box around them is read at once, which is far quicker than each alone.
            sides, inner = zip(*(np.unique(x, return_inverse=True) for x in indices), strict=True)
            if math.prod(map(len, sides)) <= BOX_SLACK * len(own):
                found.append(series.read(*sides)[inner])
            else:
                found += [series.read(*index)[0, 0] for index in zip(*indices, strict=True)]
        return np.concatenate(found, dtype=self.dtype)[places.reshape(frames.shape)]


def _scratch_file(folder: Path, size: int) -> BufferedRandom:
    require_disk(size, folder / "a scratch copy of the data", "pass --set scratch=FOLDER")
    with writing(f"a scratch file in {folder}"):
        return tempfile.TemporaryFile(dir=folder)


@dataclass(frozen=True)
class Survey:
    """A survey is what one pass over the data finds. The first four have one value a frame."""

    present: np.ndarray
    digests: np.ndarray
    holes: np.ndarray
    """Equal for frames with the same empty cells, and 0 for frames with none."""
    uniform: np.ndarray
    """Whether each field has one value in all its cells."""
    extremes: np.ndarray
    """`(2, channel)`: the least and greatest values."""
    measured: dict[str, np.ndarray]
    """`(frame, ...)`, for each of the measures."""


Measures = Mapping[str, Callable[[np.ndarray], np.ndarray]]
"""Each gives a few numbers for every frame of `(frame, channel, *space)`."""


def survey(everything: Sequence[Series], store: Frames | None, measures: Measures) -> Survey:
    present, digests, holes, uniform, lows, highs = [], [], [], [], [], []
    measured: dict[str, list[np.ndarray]] = {name: [] for name in measures}
    for block in (block for series in everything for block in series.blocks()):
        if store:
            store.append(block)
        flat = block.reshape(*block.shape[:2], -1)
        empty = np.isnan(flat)
        present.append(is_present(block))
        digests.append(frame_digests(block))
        codes = np.zeros(len(block), np.int64)
        for frame in np.flatnonzero(empty.any(axis=(1, 2))):
            codes[frame] = 1 + zlib.crc32(empty[frame].data)
        holes.append(codes)
        low, high = np.fmin.reduce(flat, axis=2), np.fmax.reduce(flat, axis=2)
        uniform.append((low == high).all(axis=1))
        lows.append(np.fmin.reduce(low))
        highs.append(np.fmax.reduce(high))
        for name, measure in measures.items():
            measured[name].append(measure(block))
    return Survey(
        np.concatenate(present),
        np.concatenate(digests),
        np.concatenate(holes),
        np.concatenate(uniform),
        np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)], np.float64),
        {name: np.concatenate(parts) for name, parts in measured.items()},
    )


def frame_digests(frames: np.ndarray) -> np.ndarray:
    """Return a number for each frame, by which it is recognised later."""
    with np.errstate(over="ignore"):  # training refuses such values, with a better message
        plain = list(np.ascontiguousarray(frames, "<f4"))
    if frames.dtype == np.float64:
        # A copy in float32 counts as the same frame, unless that rounding would erase its signal.
        flat = frames.reshape(*frames.shape[:2], -1)
        low, high = np.fmin.reduce(flat, axis=2), np.fmax.reduce(flat, axis=2)
        is_fine = (low < high) & (high - low < FINE_SIGNAL * np.abs(high))
        for index in np.flatnonzero(is_fine.any(axis=1)):
            plain[index] = np.ascontiguousarray(frames[index], "<f8")
    return np.frombuffer(b"".join(hashlib.sha256(x.data).digest()[:8] for x in plain), "<i8")
