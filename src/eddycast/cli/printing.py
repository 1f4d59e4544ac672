"""Results as text for standard output."""

import json
from collections.abc import Mapping, Sequence
from typing import Any


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_scores(scores: dict[str, Any]) -> None:
    from eddycast.evaluation.table import score_rows

    names = list(scores["fields"])
    table: list[list[str]] = []
    for field in [*names, None] if len(names) > 1 else names:
        rows = score_rows({"ensemble": scores}, scores.get("climatology"), field)
        table.append([field or "mean of fields", *rows[0].cells])
        table += [[f"  {row.label}", *row.cells.values()] for row in rows]
    _print_table(table)
    print(
        f"cases: {scores['cases']}, members: {scores['members']}, "
        f"reference members: {scores['reference_members']}"
    )
    if scores["cases_without_reference"]:
        print(
            f"cases left out, with no reference at their time: {scores['cases_without_reference']}"
        )


def print_description(description: Mapping[str, Any]) -> None:
    fields = description["fields"]
    header = ["field", *next(iter(fields.values()))]
    _print_table([header, *([name, *map(_text, field.values())] for name, field in fields.items())])
    print()
    for key, value in description.items():
        if key not in ("fields", "kind") and value is not None:
            print(f"{key.replace('_', ' ') + ':':<17}{_text(value)}")


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        brief = {k: v for k, v in value.items() if k not in ("options", "validation_losses")}
        return (
            ", ".join(f"{k} {_text(v)}" for k, v in brief.items() if v not in (None, "")) or "none"
        )
    if isinstance(value, list):
        return " ".join(map(_text, value)) or "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
