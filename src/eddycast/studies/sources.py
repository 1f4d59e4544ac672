"""A study's data and references: the user's files, or flows to simulate."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eddycast.core.errors import InputError, look_up, unknown
from eddycast.core.hardware import HARDWARE
from eddycast.io.paths import expand
from eddycast.ops.device import pick_device
from eddycast.problems import PROBLEMS
from eddycast.problems.simulation import Simulation
from eddycast.studies.plan import require_distinct
from eddycast.studies.store import Store
from eddycast.studies.study import ReferenceEntry, Study, take


@dataclass(frozen=True)
class DataFile:
    path: Path
    recipe: Mapping[str, Any] | None = None
    """These arguments of `simulate` make it, unless it is the user's own."""


@dataclass(frozen=True)
class ReferenceSource:
    label: str
    file: DataFile
    use: ReferenceEntry


def training_files(study: Study, store: Store) -> list[DataFile]:
    return [_data_file(entry, study, store) for entry in study.data]


def reference_sources(study: Study, store: Store) -> list[ReferenceSource]:
    """A simulated reference has the training data's flow and options, unless it sets its own."""
    inherited = {key: value for key, value in study.data[0].items() if key != "samples"}
    sources = []
    for entry in study.references:
        use, rest = take(ReferenceEntry, entry)
        if "file" not in rest and "problem" in inherited:
            rest = inherited | rest
        if "cases" in rest and "file" not in rest:
            rest["members"] = use.members
        file = _data_file(rest, study, store)
        label = use.label or (rest["problem"] if file.recipe else file.path.stem)
        sources.append(ReferenceSource(label, file, use))
    require_distinct((source.label for source in sources), "references")
    return sources


def _data_file(entry: Mapping[str, Any], study: Study, store: Store) -> DataFile:
    if "file" in entry:
        for key in entry.keys() - {"file"}:
            raise unknown("option for a file", key, ReferenceEntry.model_fields)
        if not isinstance(entry["file"], str | os.PathLike):
            raise InputError(f"{entry['file']!r:.60} is not a path; put it in quotes")
        expand(entry["file"])
        return DataFile(Path(entry["file"]).expanduser())
    if "problem" not in entry:
        raise InputError("data and references each need a file, or a problem to simulate")
    problem = str(entry["problem"])
    options = study.model_dump(include=HARDWARE) | {k: entry[k] for k in entry if k != "problem"}
    device = pick_device(str(options["device"]))
    simulation = Simulation(look_up(PROBLEMS, problem, "problem"), options, device)
    path = store.path("data", problem, simulation.fingerprint(), ".nc")
    return DataFile(path, {"problem": problem, **options})
