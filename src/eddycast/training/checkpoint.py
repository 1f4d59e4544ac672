"""The last good state of an unfinished run, kept apart from the model that is shipped."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from eddycast.core.errors import InputError
from eddycast.core.options import merged
from eddycast.model.file import as_damage, read_tensors, write_tensors
from eddycast.training.loop import Trainer
from eddycast.training.options import PLACEMENT, TrainOptions
from eddycast.training.status import State, Status

PRIOR = "prior:"
RATES = {"learning_rate", "muon_rate"}
NEW_START = "start over with --force"


@dataclass(frozen=True)
class Checkpoint:
    options: dict[str, Any]
    data: str
    """The fingerprint of the windows."""
    state: State
    prior: State | None
    diverged: bool = False

    @classmethod
    def of(cls, trainer: Trainer, diverged: bool = False) -> Self:
        options = trainer.options.model_dump(mode="json", exclude=PLACEMENT)
        prior = trainer.predictor.good if trainer.predictor else None
        return cls(options, trainer.windows.fingerprint, trainer.good, prior, diverged)

    @classmethod
    def load(cls, path: Path) -> Self:
        header, tensors = read_tensors(path, "checkpoint")
        with as_damage(path, "checkpoint"):
            names = [name for name in tensors if name.startswith(PRIOR)]
            nested = {name.removeprefix(PRIOR): tensors.pop(name) for name in names}
            prior = State(Status.from_json(header["prior_status"]), nested) if nested else None
            state, diverged = (
                State(Status.from_json(header["status"]), tensors),
                "diverged" in header,
            )
            return cls(dict(header["options"]), header["data"], state, prior, diverged)

    def save(self, path: Path) -> None:
        header = {"options": self.options, "data": self.data, "status": asdict(self.state.status)}
        tensors = dict(self.state.tensors)
        if self.prior:
            tensors |= {PRIOR + name: values for name, values in self.prior.tensors.items()}
            header["prior_status"] = asdict(self.prior.status)
        marks = {"diverged": True} if self.diverged else {}
        write_tensors(path, "checkpoint", header | marks, tensors)

    def options_with(self, given: dict[str, Any]) -> TrainOptions:
        """The stopped run's. Only where it runs may change, and its rates once it has diverged."""
        stored = {key: value for key, value in self.options.items() if key not in PLACEMENT}
        before, now = TrainOptions.parse(stored), TrainOptions.parse(merged(stored, given))
        free: dict[str, Any] = dict.fromkeys(PLACEMENT, True)
        if self.diverged:
            free |= dict.fromkeys(RATES, True) | {"prior": RATES}
        asked = now.model_dump(exclude=free)
        for name, value in before.model_dump(exclude=free).items():
            if asked[name] != value:
                raise InputError(f"the stopped run had {name}={value}; keep it, or {NEW_START}")
        return now

    def restore(self, trainer: Trainer) -> None:
        if trainer.windows.fingerprint != self.data:
            raise InputError(f"the stopped run had other data; use that data, or {NEW_START}")
        if trainer.predictor and self.prior:
            trainer.predictor.restore(self.prior)
        trainer.restore(self.state)
