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

PREDICTOR = "prior:"
RATES = {"learning_rate", "muon_rate"}
NEW_START = "start over with --force"


@dataclass(frozen=True)
class Checkpoint:
    options: dict[str, Any]
    data: str
    """This is the fingerprint of the windows."""
    state: State
    predictor: State | None
    diverged: bool = False

    @classmethod
    def of(cls, trainer: Trainer, diverged: bool = False) -> Self:
        options = trainer.options.model_dump(mode="json", exclude=PLACEMENT)
        predictor = trainer.predictor.good if trainer.predictor else None
        return cls(options, trainer.windows.fingerprint, trainer.good, predictor, diverged)

    @classmethod
    def load(cls, path: Path) -> Self:
        header, tensors = read_tensors(path, "checkpoint")
        with as_damage(path, "checkpoint"):
            names = [name for name in tensors if name.startswith(PREDICTOR)]
            nested = {name.removeprefix(PREDICTOR): tensors.pop(name) for name in names}
            predictor = State(Status.from_json(header["prior_status"]), nested) if nested else None
            state, options = State(Status.from_json(header["status"]), tensors), header["options"]
            return cls(dict(options), header["data"], state, predictor, "diverged" in header)

    def save(self, path: Path) -> None:
        header = {"options": self.options, "data": self.data, "status": asdict(self.state.status)}
        tensors = dict(self.state.tensors)
        if self.predictor:
            tensors |= {PREDICTOR + name: x for name, x in self.predictor.tensors.items()}
            header["prior_status"] = asdict(self.predictor.status)
        marks = {"diverged": True} if self.diverged else {}
        write_tensors(path, "checkpoint", header | marks, tensors)

    def options_with(self, given: dict[str, Any]) -> TrainOptions:
        """Return the run's options. Only its placement may change, and its rates if it diverged."""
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
        if trainer.predictor and self.predictor:
            trainer.predictor.restore(self.predictor)
        trainer.restore(self.state)
