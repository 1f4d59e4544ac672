"""Results as text for standard output."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

ONLY_IN_JSON = ("options", "validation_losses", "held_out", "by_lead", "jitter")
# Of more lead times than this, only a few are printed.
MOST_LEADS = 20


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_scores(scores: dict[str, Any]) -> None:
    from eddycast.evaluation.table import score_rows
    from eddycast.evaluation.verdict import GRADES

    names = list(scores["fields"])
    if "verdict" in scores:
        verdict = scores["verdict"]
        print(f"Verdict: {GRADES[verdict['grade']].lower()}", *verdict["sentences"], "", sep="\n")
    for field in [*names, None] if len(names) > 1 else names:
        rows = score_rows({"ensemble": scores}, field)
        keys = [key for key in rows[0].cells if any(row.cells[key] != "n/a" for row in rows)]
        header = [field or "mean of fields", *(row.label for row in rows)]
        _print_table([header, *([f"  {key}", *(row.cells[key] for row in rows)] for key in keys)])
        print()
    if "structure" in scores:
        _print_structure(scores["structure"])
    for name in names if "by_lead" in scores else ():
        _print_by_lead(scores, name)
    for event in scores.get("events", ()):
        _print_event(event)
    if scores.get("long_time", {}).get("stationary"):
        _print_long_time(scores["long_time"])
    count = scores.get("independent_cases", scores["cases"])
    independent = f" ({count} independent)" if count < scores["cases"] else ""
    print(
        f"cases: {scores['cases']}{independent}, members: {scores['members']}, "
        f"reference members: {scores['reference_members']}"
    )
    if scores.get("area_weights"):
        print("cells are weighted by their areas")
    if "features" in scores:
        print(f"features: {scores['features']}; these are not Inception's FID and recall")
    if left_out := scores["cases_without_reference"]:
        print(f"cases left out, with no reference at their time: {left_out}")


def _print_structure(structure: Mapping[str, Any]) -> None:
    from eddycast.evaluation.table import classifier_text, structure_cells

    off = [structure_cells(row) for row in structure["statistics"] if row["is_off"]]
    if off:
        header = ["wrong in single members", "reference", "ensemble", "noise floor"]
        _print_table([header, *([f"  {name}", *cells] for name, *cells in off)])
    if structure["classifier"]:
        print(classifier_text(structure["classifier"]))
    if off or structure["classifier"]:
        print()


def _print_by_lead(scores: dict[str, Any], field: str) -> None:
    from eddycast.evaluation.table import baselines_by_lead, figure_text

    own = ("crps", "rmse", "spread_skill")
    unit = f" ({scores['lead_units']})" if scores["lead_units"] else ""
    table = [[f"{field}, by step", f"lead{unit}", *own, "best baseline", "its crps"]]
    for row in _some_leads(scores["by_lead"]):
        numbers = [figure_text(row["fields"][field][key]) for key in own]
        known = baselines_by_lead([row], field)
        best = min(known, key=known.__getitem__, default=None)
        baseline = [best, figure_text(known[best][0])] if best else ["n/a"] * 2
        lead = "n/a" if row["lead_time"] is None else _text(row["lead_time"])
        table.append([f"  {row['step']}", lead, *numbers, *baseline])
    _print_table(table)
    print()


def _some_leads(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if len(rows) <= MOST_LEADS:
        return rows
    marks = [digit * 10**power for power in range(len(str(rows[-1]["step"]))) for digit in (1, 3)]
    places = {bisect_left(rows, mark, key=lambda row: row["step"]) for mark in marks}
    return [row for i, row in enumerate(rows[:-1]) if i in places] + rows[-1:]


def _print_event(event: Mapping[str, Any]) -> None:
    from eddycast.evaluation.table import event_cells, figure_text

    windows = [f"fss {width}" for width in event["fss"]["window"][::2]]
    table = [[f"{event['name']}, by step", *event_cells(event), *windows]]
    for row in _some_leads(event["by_lead"]):
        skills = map(figure_text, row["fss"]["score"][::2])
        table.append([f"  {row['step']}", *event_cells(row).values(), *skills])
    _print_table(table)
    print()


def _print_long_time(scores: Mapping[str, Any]) -> None:
    from eddycast.evaluation.table import figure_text

    def cell(own: Mapping[str, Any], key: str) -> str:
        if own[key] is None:
            return "n/a"
        return f"{figure_text(own[key])} ({figure_text(own['noise_floor'][key])})"

    fields, runs = scores["fields"], scores["by_run"]
    first, last = scores["steps"]
    over = f", mean of {len(runs)} runs" if len(runs) > 1 else ""
    print(f"Long-time statistics over steps {first} to {last}{over}, with noise floors in brackets")
    keys = next(iter(fields.values()))["noise_floor"]
    table = [[f"  {key}", *(cell(x, key) for x in fields.values())] for key in keys]
    for side in ("ensemble", "reference") if len(runs) == 1 else ():
        peaks = (x["peak_frequency"][side] for x in runs[0]["fields"].values())
        table.append([f"  peak frequency, {side}", *(f"{x:.4g}" if x else "n/a" for x in peaks)])
    _print_table([["", *fields], *(row for row in table if set(row[1:]) != {"n/a"})])
    for pair in scores["covariances"].values():
        print(f"  covariance_error of {' and '.join(pair['of'])}: {cell(pair, 'covariance_error')}")
    print()


def print_terms(terms: Mapping[str, Mapping[str, Any]]) -> None:
    keys = [key for key in next(iter(terms.values())) if key != "advice"]
    rows = ([name, *(_text(row[key]) for key in keys)] for name, row in terms.items())
    _print_table([["", *keys], *rows])
    for name, row in terms.items():
        print(f"{name}: {row['advice']}")


def print_description(description: Mapping[str, Any]) -> None:
    fields = description["fields"]
    header = ["field", *next(iter(fields.values()))]
    _print_table([header, *([name, *map(_text, field.values())] for name, field in fields.items())])
    print()
    for key, value in description.items():
        if key == "unused":
            for place, (name, reason) in enumerate(value.items()):
                print(f"{'' if place else 'not used:':<17}{name}: {reason}")
        elif key not in ("fields", "kind") and value is not None:
            print(f"{key.replace('_', ' ') + ':':<17}{_text(value)}")


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        shown = {k: v for k, v in value.items() if k not in ONLY_IN_JSON and v not in (None, "")}
        return ", ".join(f"{k} {_text(v)}" for k, v in shown.items()) or "none"
    if isinstance(value, list):
        return " ".join(map(_text, value)) or "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    print(*table_lines(rows), sep="\n")


def table_lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
