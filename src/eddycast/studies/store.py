"""A study's folder. Whatever is in it is named by what made it, so nothing is done twice."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from eddycast.core.errors import InputError
from eddycast.core.files import check_output, replacing


def file_digest(path: Path) -> str:
    """Return a hash of a file, or of all the files in a folder."""
    if path.is_dir():
        parts = [file_digest(file) for file in sorted(path.rglob("*")) if file.is_file()]
        return hashlib.sha256("".join(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, kind: str, name: str, key: Any, suffix: str) -> Path:
        """`key` is plain data that decides the file's contents."""
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        return self.folder / kind / f"{name}-{digest[:16]}{suffix}"

    def remembered(self, name: str, key: Any, compute: Callable[[], Any]) -> Any:
        """Return the result of `compute()`, from disk if an earlier run got that far."""
        path = self.path("results", name, key, ".json")
        if not path.exists():
            result = json.dumps(compute(), allow_nan=False)
            with replacing(path) as draft:
                draft.write_text(result)
        try:
            return json.loads(path.read_bytes())
        except ValueError:
            raise InputError(f"{path} is damaged; delete it and run again") from None

    def check_table(self, name: str, force: bool, inputs: list[object]) -> None:
        """A table that a study wrote may be written anew. Any other file needs `force`."""
        path = self.folder / name
        ours = path.is_file() and self._receipt(path).exists()
        check_output(path, force or ours, inputs)

    def write_table(self, name: str, text: str) -> None:
        with replacing(self.folder / name) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
            receipt = self._receipt(draft)
            receipt.parent.mkdir(exist_ok=True)
            receipt.touch()

    def _receipt(self, table: Path) -> Path:
        return self.path("results", "table", file_digest(table), "")
