"""What a study file may say."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from eddycast.core.errors import InputError
from eddycast.core.hardware import Hardware
from eddycast.core.options import CommaSeparated, Options, Precision, Seed, listed, merged
from eddycast.evaluation.options import SampleScoring


def _named_tables(value: Any) -> Any:
    """A bare name is short for a table that holds only that name."""
    return [{"name": x} if isinstance(x, str) else x for x in value]


def _file_tables(value: Any) -> Any:
    return [x if isinstance(x, Mapping) else {"file": x} for x in listed(value)]


Tables = Annotated[list[dict[str, Any]], Field(min_length=1)]
# The last validator runs first.
NamedTables = Annotated[Tables, BeforeValidator(_named_tables), CommaSeparated]
FileTables = Annotated[Tables, BeforeValidator(_file_tables)]
Seeds = Annotated[list[Seed], Field(min_length=1), CommaSeparated]


class StudyBudget(Options):
    steps: int | None = Field(None, ge=1)
    minutes: float | None = Field(None, gt=0)
    time_of: str | None = Field(None, min_length=1)
    """Every model gets the time that this method takes for `steps`."""

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.steps and self.minutes:
            raise InputError("give either budget.steps or budget.minutes, not both")
        if self.time_of and not self.steps:
            raise InputError("budget.time_of needs budget.steps")
        return self


class Study(Hardware):
    data: FileTables
    """The training data is given as files, or as the options of `simulate`."""
    references: FileTables
    methods: NamedTables
    samplers: NamedTables | None = None
    """Each is tried on the methods that it fits. By default a method uses its own."""
    seeds: Seeds = Field(default_factory=lambda: [0])
    budget: StudyBudget = Field(default_factory=StudyBudget)
    train: dict[str, Any] = Field(default_factory=dict)
    """These options of `train` apply to every method."""
    precision: Precision = "float32"
    """Ensembles are drawn in this precision."""


class MethodEntry(Options):
    """These keys of an entry of `methods` are not options of `train`."""

    name: str | None = None
    label: str | None = None
    seeds: Seeds | None = None
    samplers: NamedTables | None = None


class ReferenceEntry(SampleScoring):
    """These keys of an entry of `references` say how it is used."""

    label: str | None = None
    members: int | None = Field(None, ge=1)
    start: str | None = Field(None, coerce_numbers_to_str=True)
    pool: bool = False
    """Score all cases as one ensemble, as for a plain held-out set."""


def changed(
    contents: Mapping[str, Any], folder: Path, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Apply `changes` to a study's `contents`. Only the paths in `contents` start from `folder`."""

    def anchored(entry: Mapping[str, Any]) -> Mapping[str, Any]:
        file = entry.get("file")
        is_path = isinstance(file, str | os.PathLike)
        return {**entry, "file": folder / Path(entry["file"]).expanduser()} if is_path else entry

    files = {
        key: [anchored(entry) for entry in _file_tables(contents[key])]
        for key in contents.keys() & {"data", "references"}
    }
    # Settings are changed one by one, and lists as a whole.
    tables = {key: changes[key] for key in changes.keys() & {"train", "budget"}}
    lists = {key: x for key, x in changes.items() if key not in tables and x is not None}
    return merged(contents, tables) | files | lists


def take(kind: type[Options], entry: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the keys of `entry` that are `kind`'s, parsed, and the rest."""
    own = {key: value for key, value in entry.items() if key in kind.model_fields}
    return kind.parse(own), {key: value for key, value in entry.items() if key not in own}
