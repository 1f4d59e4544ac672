"""A study's models and samplers, spelled out and checked before any work."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eddycast.core.errors import InputError, about, look_up
from eddycast.core.hardware import HARDWARE
from eddycast.core.options import listed, merged, name_in
from eddycast.inference.options import SampleOptions
from eddycast.integrators import SAMPLERS
from eddycast.io.options import DataOptions
from eddycast.methods import METHODS, Method
from eddycast.model.options import method_name
from eddycast.networks import NETWORKS
from eddycast.studies.study import MethodEntry, Study, take
from eddycast.training.options import TrainOptions

MAX_ENSEMBLES = 10_000
SWEPT = ("steps", "minutes", "pairs")
UNETS = "unet", "uvit"
"""Settings of a network that is not named are for these."""
# Where the options that a study keeps for itself are set.
STUDY_WIDE = {"seed": "seeds"} | {name: name for name in HARDWARE}
NOT_IN_TRAIN = STUDY_WIDE | {"steps": "[budget]", "minutes": "[budget]", "method": "methods"}
NOT_IN_METHODS = STUDY_WIDE | dict.fromkeys(
    DataOptions.model_fields.keys() - {"symmetries"}, "[train], so that all learn the same thing"
)


@dataclass(frozen=True)
class Contender:
    """A contender is one way to train, repeated for each seed, with the ways to sample it."""

    label: str
    options: TrainOptions
    seeds: Sequence[int]
    samplers: dict[str, SampleOptions]
    time_of: TrainOptions | None
    """It gets the time of this run, in place of its own steps."""


def plan(study: Study) -> list[Contender]:
    _refuse(study.train, NOT_IN_TRAIN, "[train]")
    contenders: list[Contender] = []
    ensembles = 0
    for entry in study.methods:
        for contender in _contenders(study, entry):
            contenders.append(contender)
            ensembles += len(contender.seeds) * len(contender.samplers) * len(study.references)
            _require_few(ensembles)
    require_distinct((contender.label for contender in contenders), "methods")
    for sampler in study.samplers or ():
        name = name_in(sampler)
        if name and not any(name in each.options.method.samplers for each in contenders):
            look_up(SAMPLERS, str(name), "sampler")
            raise InputError(f"the sampler {name} fits none of the methods; leave it out")
    return contenders


def require_distinct(labels: Iterable[object], kind: str) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(f"{count} {kind} are {label!r}; remove one, or give them labels")


def _contenders(study: Study, entry: Mapping[str, Any]) -> Iterator[Contender]:
    own, given = take(MethodEntry, entry)
    _refuse(given, NOT_IN_METHODS, "methods")
    given = merged(given, {"method": own.name})
    name, seeds = method_name(given), own.seeds or study.seeds
    if len(set(seeds)) < len(seeds):
        raise InputError(f"seeds {seeds} holds one twice; remove it")
    for label, changes in _variants(name, own.label, given):
        with about(label):
            has_budget = "steps" in changes or "minutes" in changes
            options = _train_options(study, name, changes, has_budget)
            pace = None if has_budget else study.budget.time_of
            time_of = _train_options(study, pace, {"method": pace}, False) if pace else None
            method, offered = options.method, study.samplers or ()
            fitting = [x for x in offered if x.get("name", method.sampler) in method.samplers]
            samplers = _samplers(method, own.samplers or fitting or [{}], study.precision)
        yield Contender(label, options, seeds, samplers, time_of)


def _train_options(
    study: Study, method: str, changes: Mapping[str, Any], has_budget: bool
) -> TrainOptions:
    shared = study.train | study.model_dump(include=HARDWARE)
    network = look_up(METHODS, method, "method").network or name_in(changes.get("network"))
    settings = shared.get("network") or {}
    named = "custom" if callable(settings) else name_in(settings)
    owners = (
        [named] if named else [x for x in UNETS if set(settings) <= set(NETWORKS[x].model_fields)]
    )
    if network not in (None, *(owners or UNETS)):
        shared.pop("network", None)  # they are the settings of another architecture
    if not has_budget:
        shared |= study.budget.model_dump(include={"steps", "minutes"})
    return TrainOptions.parse(merged(shared, changes))


def _samplers(
    method: Method, entries: Sequence[Mapping[str, Any]], precision: str
) -> dict[str, SampleOptions]:
    found = []
    for entry in entries:
        given = {key: value for key, value in entry.items() if key != "label"}
        name, label = given.get("name", method.sampler), entry.get("label")
        for text, changes in _variants(name or "", label and str(label), given):
            steps = changes.pop("steps", None)
            options = {"sampler": changes or None, "steps": steps, "precision": precision}
            found.append((text, SampleOptions.for_method(method, options)))
            _require_few(len(found))
    require_distinct((text for text, _ in found), "samplers")
    return dict(found)


def _variants(
    name: str, label: str | None, entry: Mapping[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Give `entry` for each combination of its swept values, with a label that tells them apart."""
    swept = {key: list(listed(entry[key])) for key in SWEPT if key in entry}
    for key, values in swept.items():
        if not values:
            raise InputError(f"{key} of {name} is an empty list; give it a value")
    _require_few(math.prod(map(len, swept.values())))
    for combination in itertools.product(*swept.values()):
        point = dict(zip(swept, combination, strict=True))
        changes = {**entry, **point}
        shown = {key: x for key, x in point.items() if len(swept[key]) > 1} if label else changes
        words = [word for word in _assignments(shown) if word != name]
        yield " ".join([label or name, *words]), changes


def _assignments(options: Mapping[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _assignments(value)
        elif key in ("name", "method", "network"):
            yield str(value)
        else:
            yield f"{key}={','.join(map(str, listed(value)))}"


def _refuse(options: Mapping[str, Any], homes: Mapping[str, str], place: str) -> None:
    for key in homes:
        if key in options:
            raise InputError(f"{key} cannot be set in {place}; use {homes[key]}")


def _require_few(ensembles: int) -> None:
    if ensembles > MAX_ENSEMBLES:
        raise InputError(f"a study may draw {MAX_ENSEMBLES:,} ensembles; split it")
