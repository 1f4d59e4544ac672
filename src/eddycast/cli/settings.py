"""One set of options from a TOML file, --set and the named flags, in rising order of priority."""

import tomllib
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Any

from eddycast.core.errors import InputError
from eddycast.core.options import merged
from eddycast.core.toml import read_toml

MOST_DOTS = 8


def gather(
    config: Path | None,
    assignments: Sequence[str] | None,
    reserved: Set[str] = frozenset(),
    **flags: Any,
) -> dict[str, Any]:
    """Merge the three. Only a flag may set what is `reserved`."""
    options = {} if config is None else read_toml(config)
    for assignment in assignments or ():
        options = merged(options, _parse_assignment(assignment))
    for name in reserved & options.keys():
        raise InputError(f"{name!r} cannot be set by --set or --config; see --help")
    return merged(options, flags)


def _parse_assignment(assignment: str) -> dict[str, Any]:
    """Turn `a.b=1` into `{"a": {"b": 1}}`. Text that is no TOML value needs no quotes."""
    key, equals, text = assignment.partition("=")
    if not equals or key.count(".") > MOST_DOTS:
        raise InputError(f"bad --set {assignment!r:.60}; write key=value")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        value = text
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return value
