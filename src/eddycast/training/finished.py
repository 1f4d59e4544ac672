"""A finished run, which `--resume` finds in place of a checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from eddycast.core.errors import InputError, warn
from eddycast.core.options import merged
from eddycast.data.windows import TrainingWindows
from eddycast.model.stored import StoredModel
from eddycast.model.surrogate import Surrogate
from eddycast.training.finalize import recorded_options
from eddycast.training.options import TrainOptions


@dataclass(frozen=True)
class Finished:
    path: Path
    options: dict[str, Any]
    data: str
    """This is the fingerprint of the windows."""

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """Return None unless `path` holds a finished model that says what it was trained on."""
        try:
            stored = StoredModel.read(path)
        except InputError:
            return None
        record = stored.training
        if "unfinished" in record or "data" not in record:
            return None
        options = record["options"] | stored.options.model_dump(mode="json")
        return cls(path, options, record["data"])

    def model(self, options: TrainOptions) -> Surrogate:
        """Load the model and say which run it was, since its options may have been left out."""
        surrogate = Surrogate.load(self.path, getattr(options.network, "builder", None))
        method, steps = self.options["method"]["name"], surrogate.training["steps"]
        warn(f"{self.path} is finished already, after {steps} steps of {method}; it stays as it is")
        return surrogate

    def options_with(self, given: dict[str, Any]) -> TrainOptions:
        """As with a checkpoint, an option that is left out is the run's own."""
        return TrainOptions.parse(merged(self.options, given))

    def difference(self, options: TrainOptions, windows: TrainingWindows) -> str | None:
        """Say what it had that a run with these `options` and `windows` has not."""
        own, asked = (
            recorded_options(x) | x.model_dump(mode="json", include={"method", "network"})
            for x in (self.options_with({}), options)
        )
        changed = (f"{name}={value}" for name, value in own.items() if asked[name] != value)
        return next(changed, None if windows.fingerprint == self.data else "other data")
