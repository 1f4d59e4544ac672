"""The command line: parse, call a workflow, print."""

import warnings
from collections.abc import Sequence

import typer

from eddycast.cli.commands import app
from eddycast.cli.exit_codes import fail, tell
from eddycast.core.errors import InputWarning, naming_flags


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for bad input, 1 for a failed run."""
    try:
        with naming_flags(), warnings.catch_warnings():
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            return app(arguments, prog_name="eddycast", standalone_mode=False) or 0
    except typer.TyperException as error:
        return fail(error.format_message(), 2)
