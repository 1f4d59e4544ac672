"""Scores arranged as rows of text, for the terminal and the report alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Row:
    label: str
    cells: dict[str, str]
    is_ensemble: bool


def score_rows(
    ensembles: Mapping[str, dict[str, Any]], climatology: dict[str, Any] | None, field: str | None
) -> list[Row]:
    """The ensembles, a noise floor for each member count, and climatology.

    `field` is None for the mean over all fields.
    """

    def part(scores: dict[str, Any]) -> dict[str, Any]:
        return scores["mean"] if field is None else scores["fields"][field]

    rows = [_row(label, part(scores), True) for label, scores in ensembles.items()]
    floors = {scores["members"]: part(scores)["noise_floor"] for scores in ensembles.values()}
    for members, floor in floors.items():
        rows.append(
            _row(f"noise floor, {members} members" if len(floors) > 1 else "noise floor", floor)
        )
    return [*rows, _row("climatology", part(climatology))] if climatology else rows


def _row(label: str, scores: Mapping[str, Any], is_ensemble: bool = False) -> Row:
    cells = {
        key: "n/a" if value is None else f"{value:#.3g}".rstrip(".")
        for key, value in scores.items()
        if key != "noise_floor"
    }
    return Row(label, cells, is_ensemble)
