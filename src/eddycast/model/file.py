"""Tensors and a JSON header in one safetensors file. Nothing is ever unpickled."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, contiguous_format

from eddycast.core.errors import InputError, about
from eddycast.core.files import PathLike, check_input, replacing
from eddycast.core.limits import require_memory
from eddycast.model.migrations import MIGRATIONS, Header, Tensors

FORMAT_VERSION = 8
FIRST_WITH_CHECKSUM = 3
OLDEST_CHECKPOINT = 8


def write_tensors(
    path: PathLike, kind: str, header: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    whole = {"kind": kind, "format_version": FORMAT_VERSION, **header}
    # Copies, since safetensors refuses tied weights.
    plain = {
        name: x.detach().cpu().clone(memory_format=contiguous_format) for name, x in tensors.items()
    }
    text = json.dumps(whole | {"checksum": checksum(whole, plain)})
    with replacing(path) as draft:
        draft.write_bytes(save(plain, {"eddycast": text}))


def read_tensors(path: PathLike, kind: str) -> tuple[Header, Tensors]:
    """Return the header and tensors, brought up to the current format version."""
    path = check_input(path)
    with as_damage(path, kind):
        require_memory(path.stat().st_size, "reading it", "check that it is the right file")
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["eddycast"])
            version = header["format_version"]
            if header["kind"] != kind:
                raise KeyError(kind)
            if version > FORMAT_VERSION:
                raise InputError(f"its format version is {version}; upgrade eddycast")
            # Copies, so that the model outlives any change to the mapped file.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        checked = version >= FIRST_WITH_CHECKSUM or "checksum" in header
        if checked and header.pop("checksum") != checksum(header, tensors):
            raise InputError("cannot be read: it is damaged, as its checksum shows")
        if kind != "model" and version < OLDEST_CHECKPOINT:
            raise InputError("an earlier release wrote it; start over with --force")
        for older in range(version, FORMAT_VERSION):
            MIGRATIONS[older](header, tensors)
    return header, tensors


def checksum(header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name in sorted(tensors):
        values = tensors[name].numpy()
        digest.update(json.dumps([name, values.dtype.name, values.shape]).encode())
        digest.update(values.tobytes())
    return digest.hexdigest()


@contextmanager
def as_damage(path: PathLike, kind: str) -> Iterator[None]:
    """Report any contents that the block cannot use as damage."""
    with about(str(path)):
        try:
            yield
        except InputError:
            raise
        except PermissionError as error:
            raise InputError(f"cannot be read: {error.strerror}") from None
        except Exception as error:
            raise InputError(
                f"cannot be read: it is damaged or is not an eddycast {kind}"
            ) from error
