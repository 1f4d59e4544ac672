"""The trained model as users hold it: datasets in, ensembles out."""

from pathlib import Path
from typing import Any, Self

import torch
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike
from eddycast.core.locks import sole_writer
from eddycast.core.schema import Schema
from eddycast.core.suffixes import MODEL, check_suffix
from eddycast.distributed.launch import launch
from eddycast.inference.ensembles import Progress, Sampling
from eddycast.inference.sampling import SampleOptions
from eddycast.io.reader import Source
from eddycast.model.file import as_damage, read_tensors, write_tensors
from eddycast.model.model import Model, ModelOptions
from eddycast.model.statistics import TrainingStatistics
from eddycast.transforms.normalization import Scaling


class Surrogate:
    """Draws ensembles. Get one from `eddycast.train` or `eddycast.load`."""

    def __init__(
        self,
        model: Model,
        experience: TrainingStatistics,
        training: dict[str, Any],
        seconds: float | None = None,
    ) -> None:
        self.model = model
        self.experience = experience
        self.training = training
        """A record of the run that made this model: its options, steps and losses."""
        self.training_seconds = seconds
        """Not saved, so that one seed gives one file."""

    def save(self, path: PathLike) -> None:
        """Write the model to one file. An existing file is replaced."""
        check_suffix(Path(path), MODEL)
        with sole_writer(path):
            self.write(path)

    def write(self, path: PathLike) -> None:
        """As `save`, for a job that has claimed the `path` already."""
        header = {
            "options": self.model.options.model_dump(),
            "task": self.model.schema.model_dump(),
            "training": self.training,
        }
        write_tensors(path, "model", header, self.model.state_dict() | self.experience.tensors())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        header, tensors = read_tensors(path, "model")
        with as_damage(path, "model"):
            options, schema = ModelOptions.parse(header["options"]), Schema.parse(header["task"])
            experience = TrainingStatistics.taken_from(tensors)
            patterns = tensors.get("scaling.linear.patterns")
            # On the meta device a header that claims a huge network allocates nothing.
            with torch.device("meta"):
                shape = len(schema.outputs.fields), *schema.outputs.shape
                mask = torch.empty(shape) if "mask" in tensors else None
                scaling = Scaling(schema, None if patterns is None else len(patterns))
                model = Model(options, schema, scaling, mask)
            model.load_state_dict(tensors, assign=True)
            return cls(model, experience, dict(header["training"]))

    def sample(
        self,
        inputs: Source | None = None,
        *,
        output: PathLike | None = None,
        force: bool = False,
        on_progress: Progress | None = None,
        **options: Any,
    ) -> xr.Dataset:
        """An ensemble `(case, member, time, *space)` that starts from `inputs`.

        `options` are those of the `sample` command, and `on_progress` gets the fraction done. With
        `output`, members go to that file as they are drawn, and the result is it, opened lazily.
        An unconditional model takes no inputs, and gives `(sample, *space)`.
        """
        model = self.model
        settings = SampleOptions.for_method(model.options.method, options)
        if model.schema.is_unconditional != (inputs is None):
            raise InputError(
                "this model needs inputs to start from; name them"
                if inputs is None
                else "this model is unconditional; leave out the inputs"
            )
        if (settings.devices or 1) > 1:  # or every worker would get a copy on this one's GPU
            model.run_on(torch.device("cpu"), torch.float32)
        unfinished = "unfinished" in self.training
        job = Sampling(model, self.experience, unfinished, inputs, settings, output, force)
        return launch(settings, job, on_progress=on_progress)
