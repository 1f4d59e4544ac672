"""The command line: parse, call a workflow, print."""

import sys
from collections.abc import Sequence

import typer

from eddycast.cli.commands import app
from eddycast.core.errors import ComputationError, InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for bad input, 1 for a failed run."""
    try:
        return app(arguments, prog_name="eddycast", standalone_mode=False) or 0
    except InputError as error:
        return _fail(str(error), 2)
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    except OSError as error:
        return _fail(str(error), 2)
    except ComputationError as error:
        return _fail(str(error), 1)


def _fail(message: str, status: int) -> int:
    print("eddycast:", *message.split(), file=sys.stderr)
    return status
