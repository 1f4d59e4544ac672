"""Scores arranged as rows of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eddycast.evaluation.baselines import BASELINES


@dataclass(frozen=True)
class Row:
    label: str
    cells: dict[str, str]
    is_ensemble: bool
    intervals: dict[str, str]


def score_rows(ensembles: Mapping[str, dict[str, Any]], field: str | None) -> list[Row]:
    """Return rows for the ensembles, a noise floor for each member count, and the baselines.

    `field` is None for the mean over all fields.
    """

    def part(scores: dict[str, Any]) -> dict[str, Any]:
        return scores["mean"] if field is None else scores["fields"][field]

    rows = [
        _row(label, part(scores), part(scores["intervals"]) if "intervals" in scores else {})
        for label, scores in ensembles.items()
    ]
    floors = {scores["members"]: part(scores)["noise_floor"] for scores in ensembles.values()}
    for members, floor in floors.items():
        label = f"noise floor, {members} members" if len(floors) > 1 else "noise floor"
        rows.append(_row(label, floor))
    first = next(iter(ensembles.values()))
    blank = dict.fromkeys(rows[0].cells)
    rows += [_row(x.replace("_", " "), blank | part(first[x])) for x in BASELINES if x in first]
    return [row for row in rows if row.is_ensemble or set(row.cells.values()) != {"n/a"}]


def baselines_by_lead(rows: Sequence[Mapping[str, Any]], field: str) -> dict[str, list[float]]:
    """Return the CRPS at each of these lead times, for each baseline that all of them have."""
    return {
        name.replace("_", " "): [row[name]["fields"][field]["crps"] for row in rows]
        for name in BASELINES
        if all(name in row for row in rows)
    }


def long_time_rows(ensembles: Mapping[str, Mapping[str, Any]], field: str) -> list[Row]:
    """Return rows for each ensemble and its floor, from `long_time` or one of its runs."""
    rows = []
    for label, scores in ensembles.items():
        own = scores["fields"][field]
        errors, floors = {key: own[key] for key in own["noise_floor"]}, dict(own["noise_floor"])
        for pair in (x for x in scores["covariances"].values() if field in x["of"]):
            key = f"covariance_error with {pair['of'][pair['of'][0] == field]}"
            errors[key], floors[key] = (x["covariance_error"] for x in (pair, pair["noise_floor"]))
        rows += [_row(label, errors, {}), _row("noise floor", floors)]
    return rows


def structure_cells(row: Mapping[str, Any]) -> list[str]:
    """Return a statistic's name, both sides' means with their deviations, and the noise floor."""

    def side(own: Mapping[str, float | None]) -> str:
        deviation = "" if own["deviation"] is None else f" ± {own['deviation']:.2g}"
        return figure_text(own["mean"]) + deviation

    name = f"{row['statistic'].replace('_', ' ')} of {row['of']}"
    return [name, side(row["reference"]), side(row["ensemble"]), figure_text(row["noise_floor"])]


def event_cells(row: Mapping[str, Any]) -> dict[str, str]:
    """Return an event's scores at one lead time, by their headings."""
    best = row["best_baseline"]
    own = {key: figure_text(row[key]) for key in ("base_rate", "forecast_rate", "brier")}
    own |= {} if row["noise_floor"] is None else {"noise floor": figure_text(row["noise_floor"])}
    return own | {
        "best baseline": best.replace("_", " ") if best else "n/a",
        "its brier": figure_text(row["baselines"].get(best)),
        "brier_skill": figure_text(row["brier_skill"]),
    }


def classifier_text(found: Mapping[str, float]) -> str:
    area, chance = found["auc"], f"0.50 ± {found['standard_error']:.2f}"
    return f"A classifier tells members from outcomes with an AUC of {area:.2f} (chance: {chance})."


def figure_text(value: float | None) -> str:
    return "n/a" if value is None else f"{value:#.3g}".rstrip(".")


def _row(label: str, scores: Mapping[str, Any], intervals: Mapping[str, Any] | None = None) -> Row:
    """Only an ensemble has `intervals`."""
    cells = {key: figure_text(x) for key, x in scores.items() if not isinstance(x, dict)}
    spans = {key: " to ".join(map(figure_text, x)) for key, x in (intervals or {}).items() if x}
    return Row(label, cells, intervals is not None, spans)
