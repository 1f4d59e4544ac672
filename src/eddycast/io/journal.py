"""Keep finished runs on disk, in a form that survives a kill at any moment.

An HDF5 file that is cut off while it is written may not open at all. So runs are first appended to
a plain file, each with a checksum, and become the output only once they are all there.
"""

import math
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.files import require_disk, writing

CHECKSUM_BYTES = 4


class Journal:
    """The folder `OUTPUT.partial` holds runs of one shape, from the job with this fingerprint."""

    def __init__(self, output: Path, fingerprint: str, shape: tuple[int, ...]) -> None:
        self.folder = output.with_name(f"{output.name}.partial")
        self._output = output
        self._path = self.folder / f"{fingerprint}.runs"
        self._shape = shape
        self._record = 4 * math.prod(shape) + CHECKSUM_BYTES

    def open(self, total: int, force: bool) -> int:
        """Make ready for `total` runs, and return how many an earlier attempt has finished."""
        others = [path for path in self.folder.glob("*.runs") if path != self._path]
        if (others and not force) or self.folder.is_file():
            raise InputError(
                f"{self.folder} holds a stopped run with other settings; "
                "repeat those, or start over with --force"
            )
        done = sum(1 for _ in self.runs())
        fix = "it takes twice its size while it is made, so ask for less, or write elsewhere"
        require_disk((2 * total - done) * self._record, self._output, fix)
        for path in others:
            path.unlink()
        return done

    def put(self, first: int, runs: np.ndarray) -> None:
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._path.touch()
            with self._path.open("r+b") as file:
                file.seek(first * self._record)
                for run in runs:
                    data = run.astype("<f4").tobytes()
                    file.write(data + _checksum(data))

    def runs(self) -> Iterator[np.ndarray]:
        """Yield the stored runs, up to the first that is cut off or damaged."""
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            while len(record := file.read(self._record)) == self._record:
                data = record[:-CHECKSUM_BYTES]
                if _checksum(data) != record[-CHECKSUM_BYTES:]:
                    return
                yield np.frombuffer(data, "<f4").reshape(self._shape)

    def remove(self) -> None:
        self._path.unlink()
        if not any(self.folder.iterdir()):
            self.folder.rmdir()


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(CHECKSUM_BYTES)
