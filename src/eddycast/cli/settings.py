"""One set of options from a TOML file, --set and the named flags, in rising order of priority."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eddycast.core.errors import InputError
from eddycast.core.files import check_input
from eddycast.core.options import merged

MAX_CONFIG_BYTES = 2**20
# Arguments of the workflows themselves, which are not among their options.
FLAGS_ONLY = {
    "problem",
    "data",
    "model",
    "inputs",
    "source",
    "output",
    "force",
    "resume",
    "on_progress",
    "self",
}


def gather(config: Path | None, assignments: Sequence[str] | None, **flags: Any) -> dict[str, Any]:
    options = {} if config is None else _read_toml(check_input(config))
    for assignment in assignments or ():
        options = merged(options, _parse_assignment(assignment))
    for name in FLAGS_ONLY.intersection(options):
        raise InputError(f"{name!r} cannot be set by --set or --config; see --help")
    return merged(options, flags)


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is over the limit of 1 MiB for a config file")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _parse_assignment(assignment: str) -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`. Text that is no TOML value needs no quotes."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"bad --set {assignment!r}; write key=value")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return value
