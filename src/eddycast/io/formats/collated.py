"""Rewrite OpenFOAM's collated files, which VTK cannot read, as one file for each processor."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path

FOLDER = re.compile(r"processors(?P<count>\d+)(?:_(?P<first>\d+)-\d+)?")
HEADER = re.compile(rb"FoamFile\s*\{[^}]*\}")
# A block is its length in bytes, then those bytes in brackets. An empty one may have no brackets.
BLOCK = re.compile(rb"\s*(?://[^\n]*\n\s*)*(?:[A-Za-z][^\s]*\s+)*(\d+)\s*(\(?)")


def contents(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def uncollate(folder: Path, first: int, case: Path) -> None:
    """Write the files of a `processorsN` folder into `case`, from processor number `first` on."""
    for path in folder.rglob("*"):
        if path.is_file():
            name = str(path.relative_to(folder)).removesuffix(".gz")
            for rank, block in enumerate(_blocks(contents(path)), first):
                target = case / f"processor{rank}" / name
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(block)


def _blocks(data: bytes) -> Iterator[bytes]:
    outer = HEADER.search(data)
    if not outer or b"decomposedBlockData" not in outer[0]:
        return
    position, header = outer.end(), b""
    while found := BLOCK.match(data, position):
        end = found.end() + int(found[1])
        if found[2] and data[end : end + 1] != b")":
            raise ValueError("a block is cut short")
        block, position = data[found.end() : end], end + len(found[2])
        # Only the first block says what all of them hold.
        own = HEADER.search(block, 0, 4096)
        header = own[0] if own else header
        yield block if own or not block else header + b"\n" + block
