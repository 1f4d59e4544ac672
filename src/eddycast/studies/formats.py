"""A study's table as Markdown, CSV and JSON. Labels are users' text, and stay text."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from eddycast.studies.rows import COSTS

Table = Mapping[str, Any]

LABELS = ("reference", "model", "sampler")
LEGEND = (
    "Scores are means over fields, cases and seeds. ± gives the standard deviation over seeds, "
    "and brackets that over cases."
)


def as_markdown(table: Table) -> str:
    rows = table["rows"]
    scores = list(rows[0]["mean"])
    lines = [[*LABELS, "seeds", *(f"`{key}`" for key in (*scores, *COSTS))]]
    lines.append(["---"] * len(lines[0]))
    for row in rows:
        labels = [_escaped(row[key] or "") for key in LABELS]
        cells = [_cell(row["mean"][key]) for key in scores]
        costs = ["" if row[key] is None else _number(row[key], False) for key in COSTS]
        lines.append([*labels, str(len(row["seeds"]) or ""), *cells, *costs])
    counts = [
        f"- {_escaped(label)}: {sizes['cases']} cases × {sizes['members']} members, "
        f"against {sizes['reference_members']} in the reference"
        + (f", on features from {_escaped(sizes['features'])}" if "features" in sizes else "")
        for label, sizes in table["references"].items()
    ]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", LEGEND, "", *counts, ""])


def as_csv(table: Table) -> str:
    flat = []
    for row in table["rows"]:
        cells: dict[str, Any] = {key: _inert(row[key] or "") for key in LABELS}
        cells["seeds"] = len(row["seeds"]) or None
        for score, parts in row["mean"].items():
            cells |= {score if key == "value" else f"{score}_{key}": x for key, x in parts.items()}
        flat.append(cells | {key: row[key] for key in COSTS})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(flat[0]))
    writer.writeheader()
    writer.writerows(flat)
    return text.getvalue()


def as_json(table: Table) -> str:
    return json.dumps(table, indent=2, allow_nan=False) + "\n"


FORMATS: dict[str, Callable[[Table], str]] = {".md": as_markdown, ".csv": as_csv, ".json": as_json}


def _cell(score: Mapping[str, float | None]) -> str:
    value, seeds, cases = score["value"], score["seed_std"], score["case_std"]
    if value is None:
        return "n/a"
    over_seeds = "" if seeds is None else f" ±{seeds:.2g}"
    return _number(value) + over_seeds + ("" if cases is None else f" ({cases:.2g})")


def _number(value: float, zeros: bool = True) -> str:
    return f"{value:.0f}" if 100 <= value < 1e9 else format(value, "#.3g" if zeros else ".3g")


def _escaped(text: str) -> str:
    """An underscore inside a word is no markup."""
    return re.sub(r"([\\`*|<>\[\]&~$]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
