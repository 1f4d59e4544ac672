"""List the files that a path, a glob or a folder stands for."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike, is_zarr
from eddycast.io.formats import images, is_data, split_group
from eddycast.io.formats.foam import is_foam_case
from eddycast.io.formats.meshes import INDEX_SUFFIXES, MESH_SUFFIXES
from eddycast.io.formats.snapshots import VTK_SUFFIXES

MAX_FILES = 1_000_000
# WRF's inputs and restarts lie among its outputs.
WRF_INPUTS = ("wrfinput", "wrfbdy", "wrfrst", "wrflowinp", "wrffdda", "met_em", "geo_em")


def natural_key(name: object) -> list[tuple[str, int]]:
    """Return a key that sorts run_2 before run_10."""
    parts = re.findall(r"(\D*)(\d{0,30})", str(name))
    return [(text, int(number or -1)) for text, number in parts]


def expand(source: PathLike) -> list[Path]:
    path = Path(source).expanduser()
    matches = [path] if os.path.exists(path) else [*map(Path, glob.glob(str(path), recursive=True))]
    if not matches and split_group(path)[1]:
        return [path]
    found: dict[Path, None] = {}
    for match in sorted(matches, key=natural_key):
        for file in list(_within(match)) or _images_within(match):
            found[file] = None
            if len(found) > MAX_FILES:
                raise InputError(f"{path} has over {MAX_FILES:,} files; name fewer")
    if not found:
        cause = "holds no data file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}; check the path")
    return list(found)


def _within(path: Path, with_meshes: bool = True) -> Iterator[Path]:
    if not path.is_dir() or is_zarr(path) or is_foam_case(path):
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"{path} is not a file; name a file")
        if with_meshes or is_zarr(path):
            yield path
        return
    entries = sorted((x for x in path.iterdir() if x.name[0] != "."), key=natural_key)
    if joint := _joint_file(path, entries):
        yield joint
        return
    files = [x for x in entries if x.is_file() and is_data(x)]
    if any(file.name.startswith("wrfout") for file in files):
        files = [file for file in files if not file.name.startswith(WRF_INPUTS)]
    meshes = [file for file in files if file.suffix.lower() in MESH_SUFFIXES]
    # An index stands for the mesh files beside and below it.
    ranked = ([x for x in meshes if x.suffix.lower() in suffixes] for suffixes in INDEX_SUFFIXES)
    indexes = next(filter(None, ranked), [])
    covered = set(meshes).difference(indexes or meshes) if with_meshes else set(meshes)
    yield from (file for file in files if file not in covered)
    with_meshes &= not (indexes or any(file.suffix.lower() in VTK_SUFFIXES for file in meshes))
    for folder in entries:
        if folder.is_dir() and folder.suffix != ".partial" and not _leads_back(folder):
            yield from _within(folder, with_meshes)


def _joint_file(folder: Path, entries: list[Path]) -> Path | None:
    """Dedalus writes a part for each rank into a folder, and beside it a file that joins them."""
    joint, part = folder.parent / f"{folder.name}.h5", re.escape(folder.name) + r"_p\d+\.h5"
    is_split = any(re.fullmatch(part, entry.name) for entry in entries)
    return joint if is_split and joint.is_file() else None


def _images_within(folder: Path) -> list[Path]:
    """Only a folder with no other data stands for its images. Test batches stay out of it."""
    files = sorted(folder.rglob("[!.]*"), key=natural_key)
    batches = [file for file in files if images.is_batch(file)]
    pictures = [x for x in files if images.is_picture(x) and x.name != images.CONTACT_SHEET]
    return [x for x in batches if not images.is_test_batch(x)] or batches or pictures


def _leads_back(folder: Path) -> bool:
    return any(parent.resolve().is_relative_to(folder.resolve()) for parent in folder.parents)
