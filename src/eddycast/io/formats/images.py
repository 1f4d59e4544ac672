"""Open images: picture files, IDX files and CIFAR-10's binary batches."""

import gzip
import itertools
import math
import re
import struct
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from eddycast.core.errors import InputError, reading
from eddycast.core.limits import require_memory
from eddycast.io.metadata import with_metadata

# Pillow knows more, and hands some of them to other programs.
FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
CONTACT_SHEET = "contact-sheet.png"
IDX_NAME = re.compile(r"idx3[-_.]ubyte(\.gz)?$|\.idx3?(\.gz)?$")
CIFAR_SHAPE = (3, 32, 32)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def is_batch(path: Path) -> bool:
    return bool(IDX_NAME.search(path.name)) or path.suffix == ".bin"


def is_test_batch(path: Path) -> bool:
    return path.name.startswith(("t10k", "test"))


def as_dataset(images: np.ndarray) -> xr.Dataset:
    """Label `images` of shape `(sample, channel, y, x)`, with values from 0 to 255."""
    names = ("gray",) if images.shape[1] == 1 else ("red", "green", "blue")
    fields = {name: (("sample", "y", "x"), images[:, i]) for i, name in enumerate(names)}
    return with_metadata(xr.Dataset(fields, attrs={"sample_kind": "images"}), format="images")


def open_batch(path: Path) -> xr.Dataset:
    if path.suffix == ".bin":
        records = np.memmap(path, np.uint8, "r").reshape(-1, 1 + math.prod(CIFAR_SHAPE))
        return as_dataset(records[:, 1:].reshape(-1, *CIFAR_SHAPE))
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        magic, count, height, width = struct.unpack(">4I", file.read(16))
        if magic != 0x803:
            raise InputError("it is not an IDX file of 8-bit images")
        require_memory(count * height * width, "reading it", "use fewer images")
        values = np.frombuffer(file.read(count * height * width), np.uint8)
    return as_dataset(values.reshape(count, 1, height, width))


def open_pictures(paths: Sequence[Path], size: Sequence[int] | None) -> xr.Dataset:
    """With a `size` as (width, height), each is scaled and cropped about its centre to that.

    Pictures of more than 8 bits hold measurements, and become a field with their own values.
    """
    if size is not None and len(size) != 2:
        raise InputError("--grid needs a width and a height for images")
    pictures: list[np.ndarray] = []
    for path in paths:
        with reading(str(path)):
            for picture in _pages(path, size):
                pictures.append(picture)
                (height, width), first = picture.shape[1:], pictures[0].shape[1:]
                if (height, width) != first:
                    raise InputError(
                        f"it is {width} × {height}, and {paths[0].name} is "
                        f"{first[1]} × {first[0]}; pass --grid WIDTH,HEIGHT to resize them"
                    )
                if len(pictures) == 1:
                    needed = max(3, picture.itemsize) * height * width * len(paths)
                    require_memory(needed, "this set of images", "lower --grid")
    if all(picture.itemsize > 1 for picture in pictures):
        field = ("sample", "y", "x"), np.concatenate(pictures)
        return with_metadata(xr.Dataset({"gray": field}), format="images")
    if any(picture.itemsize > 2 for picture in pictures):
        raise InputError(f"{paths[0].parent} has both 8-bit and 32-bit images; name one kind")
    pictures = [x if x.itemsize == 1 else (x / 257).round().astype(np.uint8) for x in pictures]
    shape = max(picture.shape for picture in pictures)  # in colour if any is
    return as_dataset(np.stack([np.broadcast_to(picture, shape) for picture in pictures]))


def _pages(path: Path, size: Sequence[int] | None) -> list[np.ndarray]:
    """A TIFF file may hold a stack."""
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            stored = Image.open(path, formats=FORMATS)
        except UnidentifiedImageError:
            if path.suffix.lower() not in (".tif", ".tiff"):
                raise
            raise InputError(
                "Pillow cannot read it, as with 64-bit or several float channels; save it as .npy"
            ) from None
        with stored:
            count = getattr(stored, "n_frames", 1) if stored.format == "TIFF" else 1
            require_memory(4 * count * stored.width * stored.height, "reading it", "scale it down")
            pages = itertools.islice(ImageSequence.Iterator(stored), count)
            return [_pixels(ImageOps.exif_transpose(page), size) for page in pages]


def _pixels(image: Image.Image, size: Sequence[int] | None) -> np.ndarray:
    if image.mode[0] in "IF":
        values = np.asarray(image)
        if size is not None:  # a filter that overshoots would leave the type's range
            floats = Image.fromarray(values.astype(np.float32))
            fitted = np.asarray(ImageOps.fit(floats, (size[0], size[1]), Image.Resampling.BILINEAR))
            values = fitted if image.mode == "F" else fitted.round().astype(values.dtype)
        return values[None]
    image = image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
    if size is not None:
        image = ImageOps.fit(image, (size[0], size[1]), Image.Resampling.LANCZOS)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
