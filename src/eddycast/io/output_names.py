"""Check that an output can hold the names of its axes, fields and parameters."""

import re
import unicodedata

from eddycast.core.errors import InputError
from eddycast.core.schema import Schema
from eddycast.io.variables import stored_variables

ENSEMBLE_LABELS = (
    *("case", "member", "time", "start_time", "valid_time", "lead_time"),
    *("source_file", "source_case", "start_sketch", "trained_on"),
)
SAMPLE_LABELS = ("sample", "time")
# NetCDF's rules. Zarr also takes a backslash for a slash.
FORBIDDEN = re.compile(r"^$|^(?!\w)[\x00-\x7f]|[/\\\x00-\x1f\x7f]| $")
MOST_BYTES = 255


def check_names(schema: Schema) -> None:
    """Refuse a schema whose ensembles could not be written and read back under the same names."""
    if schema.kind == "points":
        return
    labels = SAMPLE_LABELS if schema.is_unconditional else ENSEMBLE_LABELS
    layout = schema.outputs
    taken = dict.fromkeys(labels, "a label that outputs have")
    for kind, names, other_fix in (
        (
            "axis",
            [x.name for x in (*layout.axes, *layout.own_axes)],
            ", or give it another name in --dims",
        ),
        ("field", list(stored_variables(layout)), ", or leave it out of --fields"),
        ("parameter", schema.parameters, ", or leave it out of --parameters"),
    ):
        for name in names:
            if name in taken:
                cause = f"is named like {taken[name]}"
            elif not _is_storable(name):
                cause = "has a name that a NetCDF or Zarr file cannot hold"
            else:
                taken[name] = f"the {kind} {name!r}"
                continue
            raise InputError(f"the {kind} {name!r:.60} {cause}; rename it{other_fix}")


def _is_storable(name: str) -> bool:
    short = len(name.encode(errors="replace")) <= MOST_BYTES
    return short and unicodedata.is_normalized("NFC", name) and not FORBIDDEN.search(name)
