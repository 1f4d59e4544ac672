"""The trained model as users hold it: datasets in, ensembles out."""

from pathlib import Path
from typing import Any, Self

import torch
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike
from eddycast.core.keywords import with_keywords
from eddycast.core.locks import sole_writer
from eddycast.core.suffixes import MODEL, check_suffix
from eddycast.distributed.launch import launch
from eddycast.inference.ensembles import Progress, Sampling
from eddycast.inference.keywords import SampleKeywords
from eddycast.inference.options import SampleOptions
from eddycast.io.reader import Source
from eddycast.model.file import write_tensors
from eddycast.model.model import Model
from eddycast.model.statistics import TrainingStatistics
from eddycast.model.stored import StoredModel
from eddycast.networks.custom import Builder


class Surrogate:
    """Draws ensembles. Get one from `eddycast.train` or `eddycast.load`."""

    def __init__(
        self,
        model: Model,
        statistics: TrainingStatistics,
        training: dict[str, Any],
        seconds: float | None = None,
    ) -> None:
        self.model = model
        self.statistics = statistics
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
        """Save the model to a `path` that this job has claimed already."""
        header = {
            "options": self.model.options.model_dump(),
            "schema": self.model.schema.model_dump(),
            "dispersion": self.model.dispersion._asdict(),
            "coordinates": self.statistics.coordinate_labels(),
            "training": self.training,
        }
        write_tensors(path, "model", header, self.model.state_dict() | self.statistics.tensors())

    @classmethod
    def load(cls, path: PathLike, network: Builder | None = None) -> Self:
        stored = StoredModel.read(path)
        return cls(stored.build(network), stored.statistics, stored.training)

    def __repr__(self) -> str:
        model, schema = self.model, self.model.schema
        weights = sum(weight.numel() for weight in model.parameters())
        others = [x.name for x in (*schema.static, *schema.forcing)]
        given = ", ".join([*schema.inputs.names, *others, *schema.scalars])
        ahead = f", {schema.lead.steps} stored step{'s' * (schema.lead.steps > 1)} ahead"
        return (
            f"<eddycast {model.options.method.name} model: {given or 'noise'} -> "
            f"{', '.join(schema.outputs.names)} on {schema.outputs.grid or 'points'}"
            f"{ahead if schema.lead.steps else ''}; {model.options.network.name} network of "
            f"{weights:,} parameters, trained for {self.training['steps']:,} steps>"
        )

    @with_keywords(SampleKeywords)
    def sample(
        self,
        inputs: Source | None = None,
        *,
        forcing_from: Source | None = None,
        output: PathLike | None = None,
        force: bool = False,
        on_progress: Progress | None = None,
        **options: Any,
    ) -> xr.Dataset:
        """Draw an ensemble, and return it as a dataset of `(case, member, time, *space)`.

        An unconditional model gives `(sample, *space)`.

        Args:
            inputs: This data holds the states to start from. An unconditional model takes none.
            output: Members go to this file as they are drawn, and the result is it, opened lazily.
            on_progress: This function is called with the fraction that is done.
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
        job = Sampling(
            model, self.statistics, unfinished, inputs, forcing_from, settings, output, force
        )
        return launch(settings, job, on_progress=on_progress)
