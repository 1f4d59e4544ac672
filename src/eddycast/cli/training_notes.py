"""What `train` says when it has finished."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from eddycast.cli.printing import table_lines

FEW_STARTS = 8


def training_notes(record: Mapping[str, Any], output: Path) -> Iterator[str]:
    if record["kept_step"] != record["steps"]:
        yield f"kept the weights of step {record['kept_step']}, the best on validation data"
    for name, scores in record.get("held_out", {}).items():
        spread = _number(scores["spread_skill"], ".2f")
        yield f"held-out {name}: crps {_number(scores['crps'], '.3g')}, spread / error {spread}"
    if record.get("calibration") == "prior":
        yield "there was no held-out data or no time to calibrate on, so the spread is a usual one"
    if "by_lead" in record:
        yield from _by_lead(record)
    if "helps_most" in record:
        yield f"more {record['helps_most']} would help most"
    words = [f"--steps {record['steps']}"]
    if "prior" in record:
        words.append(f"--set prior.steps={record['prior']['steps']}")
    for prefix, run in (("", record), ("prior.", record.get("prior"))):
        if run and run["planned_steps"] != run["steps"]:
            words.append(f"--set {prefix}planned_steps={run['planned_steps']}")
    yield f"wrote {output}; {' '.join(words)} repeats this run"


def _by_lead(record: Mapping[str, Any]) -> Iterator[str]:
    table = [["steps ahead", "starts", "spread / error", "crps / baseline's", "best baseline"]]
    for row in record["by_lead"]:
        ratios = _number(row["spread_skill"], ".2f"), _number(row["crps_ratio"], ".2g")
        table.append([f"  {row['step']}", str(row["starts"]), *ratios, row["baseline"] or "n/a"])
    yield from table_lines(table)
    horizon, last = record["horizon"], record["by_lead"][-1]["step"]
    if not horizon:
        yield "on held-out data it does not beat the best simple forecast, even one step ahead"
        return
    end = ", which is as far as it was tried" if horizon == last else ""
    ahead = f"up to {horizon} steps" if horizon > 1 else "one step"
    yield f"it beats persistence, climatology and past increments {ahead} ahead{end}"
    if record["by_lead"][0]["starts"] < FEW_STARTS:
        yield "these starts are few; evaluate on other runs gives surer figures"


def _number(value: float | None, style: str) -> str:
    return "n/a" if value is None else format(value, style)
