"""Read the TOML files that users write for options and studies."""

import tomllib
from typing import Any

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike, check_input

MAX_BYTES = 2**20


def read_toml(path: PathLike) -> dict[str, Any]:
    path = check_input(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 MiB for a TOML file")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
