"""Check what a file claims to hold, before any of it is read."""

import math
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from eddycast.core.errors import InputError
from eddycast.core.limits import size_text

MAX_AXIS = 10**8
# Compression stays under this factor, so such a file was never filled.
MOST_COMPRESSION, ALWAYS_PLAUSIBLE_BYTES = 10**4, 2**32
# Of NetCDF's classic formats: its own limits, and the size of a value by the code of its type.
MAX_NAME, MAX_RANK = 256, 1024
CLASSIC_BYTES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), start=1))
MOST_PADDING = 2**13
"""This many bytes between two GRIB messages are searched."""


def require_sane_shape(name: str, shape: Iterable[int]) -> None:
    if max(shape, default=0) > MAX_AXIS:
        raise InputError(f"{name} has an axis longer than the limit of {MAX_AXIS:,}")


def require_filled(claimed: float, stored: float) -> None:
    if claimed > max(ALWAYS_PLAUSIBLE_BYTES, MOST_COMPRESSION * stored):
        raise _unfinished(claimed, stored)


def require_whole_classic(path: Path) -> None:
    """NetCDF trusts the header of a CDF-1, -2 or -5 file, and reads zeros past the file's end."""
    stored = path.stat().st_size
    with path.open("rb") as file:
        version = file.read(4)[3]

        def number(width: int = 8 if version == 5 else 4) -> int:
            return struct.unpack(">Q" if width == 8 else ">I", file.read(width))[0]

        def count() -> int:
            if (found := number()) > stored:
                raise ValueError("the header lists more than the file can hold")
            return found

        def skip(size: int) -> None:
            file.seek(size + -size % 4, os.SEEK_CUR)

        def entries() -> Iterator[None]:
            """Stop at each entry of a list, after its name."""
            number(4)
            for _ in range(count()):
                if not 0 < (length := number()) <= MAX_NAME:
                    raise ValueError("the header has a name of an impossible length")
                skip(length)
                yield

        def skip_attributes() -> None:
            for _ in entries():
                skip(CLASSIC_BYTES[number(4)] * count())

        records, lengths = number(), [number() for _ in entries()]
        require_sane_shape("it", [records, *lengths])
        skip_attributes()
        fixed: list[tuple[int, int]] = []
        growing: list[tuple[int, int]] = []
        for _ in entries():
            shape = [lengths[number()] for _ in range(min(count(), MAX_RANK))]
            skip_attributes()
            size = CLASSIC_BYTES[number(4)] * math.prod(filter(None, shape))
            number()
            start = number(4 if version == 1 else 8)
            (growing if 0 in shape else fixed).append((start, size))
    stride = sum(size + -size % 4 * (len(growing) > 1) for _, size in growing)
    last = [(start + (records - 1) * stride, size) for start, size in growing if records]
    if (claimed := max(map(sum, fixed + last), default=0)) > stored:
        raise _unfinished(claimed, stored)


def require_whole_grib(path: Path) -> None:
    """ecCodes trusts the lengths of sections, and takes a message with no start for padding."""
    with path.open("rb") as file:

        def number(place: int, width: int) -> int:
            file.seek(place)
            return int.from_bytes(file.read(width))

        end = 0
        while True:
            file.seek(end)
            padding, found, _ = file.read(MOST_PADDING).partition(b"GRIB")
            if b"7777\0" in padding or padding.endswith((b"7777", b"G", b"GR", b"GRI")):
                raise ValueError("a message has lost its start or its end")
            start = end + len(padding)
            is_old = number(start + 7, 1) == 1
            length = number(start + 4, 3) if is_old else number(start + 8, 8)
            if not found or (is_old and length >= 2**23):  # ECMWF has its own code for these
                return
            end = start + length
            place = end - 4 if is_old else start + 16
            while place < end - 4 and (size := number(place, 4)) > 4:
                place += size
            if length < 16 or place != end - 4 or number(place, 4).to_bytes(4) != b"7777":
                raise ValueError("the sections of a message do not fill it")


def _unfinished(claimed: float, stored: float) -> InputError:
    return InputError(
        f"it claims {size_text(claimed)} of values, and holds {size_text(stored)}; "
        "check that it was written to the end"
    )
