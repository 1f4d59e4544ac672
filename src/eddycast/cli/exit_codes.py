"""How a command ends when it cannot finish: one line, and an exit status."""

import os
import sys
from functools import partial
from typing import Any

from typer.core import TyperGroup

from eddycast.core.errors import ComputationError, InputError, Stopped, WorkerLost, is_out_of_memory
from eddycast.core.files import discard_open_drafts
from eddycast.core.signals import on_stop

SHOW_CURSOR = "\x1b[?25h\n"
LESS_MEMORY = {"train": "raise --accumulate, or use a smaller grid or network"}


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            with on_stop(partial(_end_at_once, ctx)):
                return super().invoke(ctx)
        except Stopped as stop:
            return fail(f"{stop}{_carry_on(ctx)}", 128 + stop.signal_number)
        except (InputError, OSError) as error:
            return fail(str(error), 2)
        except WorkerLost as error:
            return fail(f"{error}{_carry_on(ctx)}", 1)
        except ComputationError as error:
            return fail(str(error), 1)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            fix = LESS_MEMORY.get(ctx.invoked_subcommand, "ask for less, or allow it more")
            return fail(f"the job ran out of memory; {fix}", 1)


def _end_at_once(ctx: Any, number: int) -> None:
    """Every job survives a kill, while an exception could be swallowed by a library's callback."""
    discard_open_drafts()
    after_bar = SHOW_CURSOR if os.isatty(2) else ""
    os.write(2, f"{after_bar}eddycast: stopped{_carry_on(ctx)}\n".encode())
    os._exit(128 + number)


def _carry_on(ctx: Any) -> str:
    return "; run it again to carry on" if ctx.invoked_subcommand in ("simulate", "compare") else ""


def fail(message: str, status: int) -> int:
    tell(message)
    return status


def tell(message: str) -> None:
    # In one write, so that the lines of several workers stay apart.
    sys.stderr.write(f"eddycast: {' '.join(message.split())}\n")
