"""Write an unconditional model's samples as a dataset, a .npy file or a folder of pictures."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike, check_output, replacing
from eddycast.core.locks import claiming, sole_writer
from eddycast.core.schema import Schema
from eddycast.core.suffixes import NUMPY, ZARR, has_suffix
from eddycast.io.formats.images import CONTACT_SHEET
from eddycast.io.writer import FORMATS, open_writer, template_of, with_fields

OUR_FILES = re.compile(rf"\d{{6,}}\.png|{CONTACT_SHEET}")
SHEET_SIDE = 10


def as_samples(schema: Schema, values: np.ndarray, attrs: dict[str, Any]) -> xr.Dataset:
    """Label `values` of shape `(sample, channel, *space)` as a dataset."""
    template, layout = _template(schema, attrs), schema.outputs
    if schema.kind == "points":
        return template.assign(points=(("sample", "channel"), values))
    return with_fields(template, layout, ["sample"], values)


@contextmanager
def claiming_samples(schema: Schema, path: PathLike, force: bool) -> Iterator[Path]:
    """Check the output, and keep other jobs from it."""
    path = Path(path).expanduser()
    if not _is_folder(path):
        if schema.kind == "points" and not has_suffix(path, NUMPY):
            raise InputError("points are written to a .npy file; name one")
        with claiming(path, force, (), *FORMATS, NUMPY):
            yield path
        return
    if schema.kind != "images":
        raise InputError(f"this model draws {schema.kind}, not images; name a .npy or .nc file")
    with sole_writer(path):
        found = os.listdir(path) if path.is_dir() else []
        if path.is_file() or not all(map(OUR_FILES.fullmatch, found)):
            raise InputError(f"{path} holds other files; choose a new folder")
        if found and not force:
            raise InputError(f"{path} already holds images; pass --force to replace them")
        check_output(path / CONTACT_SHEET, force)
        yield path


def write_samples(
    schema: Schema, path: Path, count: int, batches: Iterator[np.ndarray], attrs: dict[str, Any]
) -> None:
    """Write the `batches` as they are drawn, and then `attrs`, which may be filled meanwhile."""
    layout, first = schema.outputs, 0
    if _is_folder(path):
        with replacing(path) as folder:
            folder.mkdir()
            _write_pictures(folder, batches)
    elif has_suffix(path, NUMPY):
        with replacing(path) as draft:
            _write_array(draft, count, batches)
    else:
        template = _template(schema, {})
        with open_writer(path, template, layout, {"sample": count}, "f4") as (fields, stored):
            for batch in batches:
                for channel, field in enumerate(fields):
                    field[first : first + len(batch)] = batch[:, channel]
                first += len(batch)
            stored.update(attrs)


def contact_sheet(images: np.ndarray, columns: int) -> Image.Image:
    """Lay images `(sample, channel, y, x)` out in rows, with white lines between."""
    spare = -len(images) % columns
    padded = np.pad(images, ((0, spare), (0, 0), (1, 1), (1, 1)), constant_values=255)
    rows = padded.reshape(-1, columns, *padded.shape[1:]).transpose(2, 0, 3, 1, 4)
    return _picture(rows.reshape(len(rows), -1, columns * padded.shape[-1]))


def _template(schema: Schema, attrs: dict[str, Any]) -> xr.Dataset:
    bare = template_of(schema.outputs).drop_attrs(deep=False)
    return bare.assign_attrs(attrs, sample_kind=schema.kind)


def _is_folder(path: Path) -> bool:
    return not path.suffix or (path.is_dir() and not has_suffix(path, ZARR))


def _picture(values: np.ndarray) -> Image.Image:
    pixels = values.round().astype(np.uint8)
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def _write_pictures(folder: Path, batches: Iterator[np.ndarray]) -> None:
    shown: list[np.ndarray] = []
    for index, image in enumerate(image for batch in batches for image in batch):
        _picture(image).save(folder / f"{index:06}.png")
        shown += [image] if index < SHEET_SIDE**2 else []
    contact_sheet(np.stack(shown), math.ceil(len(shown) ** 0.5)).save(folder / CONTACT_SHEET)


def _write_array(path: Path, count: int, batches: Iterator[np.ndarray]) -> None:
    """Write `(sample, *space, channel)`, without the last axis if a grid has one channel."""
    with path.open("wb") as file:
        for index, batch in enumerate(batches):
            lone = batch.shape[1] == 1 and batch.ndim > 2
            values = (batch[:, 0] if lone else np.moveaxis(batch, 1, -1)).astype("<f4")
            if not index:
                shape = (count, *values.shape[1:])
                header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(values.tobytes())
