"""A command's flags, made from the options of its Python call."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from eddycast.cli.settings import gather
from eddycast.core.errors import RENAMED_FLAGS
from eddycast.core.files import check_output
from eddycast.core.keywords import Keyword, keywords
from eddycast.core.options import Options

Command = Callable[..., None]
Config = Annotated[Path | None, Option(help="Read options from this TOML file.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set any option, as in the TOML file."),
]
# Parameters of the Python calls that must not come from a file of options.
RESERVED = {"force", "resume", "on_progress", "self"}


def with_flags(kind: type[Options], *shared: str) -> Callable[[Command], Command]:
    """Give a command a flag for each option of `kind` and each of the `shared` keywords.

    The command's first parameter gets a dictionary of those that the user gave.
    """
    # A group of options within an option is reached by --set.
    flags = {
        keyword.name: _flag(keyword)
        for keyword in keywords(kind, shared)
        if not all(isinstance(x, type) and issubclass(x, Options) for x in keyword.types)
    }

    def extend(command: Command) -> Command:
        @functools.wraps(command)
        def run(config: Path | None, assignments: list[str] | None, **own: Any) -> None:
            given = {name: own.pop(name) for name in flags}
            if config and os.path.isfile(output := own.get("output", "")):
                check_output(output, True, [config])
            command(gather(config, assignments, RESERVED | own.keys(), **given), **own)

        _, *own = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in (flags | {"config": Config, "assignments": Assignments}).items()
        ]
        vars(run)["__signature__"] = inspect.Signature([*own, *added])
        return run

    return extend


def _flag(keyword: Keyword) -> Any:
    """Return the annotation from which Typer makes the flag. Left out, a flag is None."""
    renamed = {name: flag for flag, name in RENAMED_FLAGS.items()}
    flag, types = renamed.get(keyword.name, keyword.name.replace("_", "-")), keyword.types
    text = keyword.description.replace("`", "")
    if keyword.default is True:
        flag, text = f"{flag}/--no-{flag}", f"{text} This is on by default."
    kind: Any = next((x for x in (bool, int, float) if types == [x]), str)
    if os.PathLike[str] in types:
        kind = Path
    elif keyword.default == ():
        kind = list[str]
    return Annotated[kind | None, Option(f"--{flag}", help=text)]
