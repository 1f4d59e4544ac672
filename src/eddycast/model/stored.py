"""A model as its file holds it, before any network is built."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from pydantic import TypeAdapter
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike
from eddycast.core.schema import Schema
from eddycast.model.dispersion import Dispersion
from eddycast.model.file import as_damage, read_tensors
from eddycast.model.model import Model
from eddycast.model.options import ModelOptions
from eddycast.model.statistics import TrainingStatistics
from eddycast.networks.custom import Builder
from eddycast.transforms.bounds import Accumulations, Bounds, StillCells
from eddycast.transforms.integrals import Integrals
from eddycast.transforms.scaling import Scaling


@dataclass(frozen=True)
class StoredModel:
    path: PathLike
    options: ModelOptions
    schema: Schema
    training: dict[str, Any]
    statistics: TrainingStatistics
    tensors: dict[str, Tensor]
    dispersion: Dispersion

    @classmethod
    def read(cls, path: PathLike) -> Self:
        header, tensors = read_tensors(path, "model")
        with as_damage(path, "model"):
            options, schema = ModelOptions.parse(header["options"]), Schema.parse(header["schema"])
            statistics = TrainingStatistics.taken_from(tensors, header["coordinates"])
            dispersion = TypeAdapter(Dispersion).validate_python(header["dispersion"])
            record = dict(header["training"])
            return cls(path, options, schema, record, statistics, tensors, dispersion)

    def build(self, network: Builder | None) -> Model:
        """Build the model. `network` is the user's function, if the model was trained with one."""
        if (self.options.network.name == "custom") != (network is not None):
            raise InputError(
                f"{self.path} has a built-in network; leave out network"
                if network
                else f"{self.path} has a network of your own, which a file cannot hold; "
                "pass network=build from Python, as in ec.load(path, network=build)"
            )
        if network is None:
            # On the meta device a header that claims a huge network allocates nothing.
            with as_damage(self.path, "model"), torch.device("meta"):
                model = self._blank(self.options)
                model.load_state_dict(self.tensors, assign=True)
            return model
        # A user's network may hold tensors that no file does, so it is built for real.
        model = self._blank(ModelOptions.parse({"method": self.options.method, "network": network}))
        try:
            model.load_state_dict(self.tensors)
        except RuntimeError as error:
            cause = str(error).splitlines()[-1].strip()
            raise InputError(
                f"{self.path} was trained with another network: {cause:.160}"
            ) from None
        return model

    def _blank(self, options: ModelOptions) -> Model:
        shape = len(self.schema.outputs.fields), *self.schema.outputs.shape
        mask = torch.empty(shape, dtype=torch.bool) if "mask.cells" in self.tensors else None
        areas = torch.empty(shape[1:]) if "areas" in self.tensors else None
        model = Model(options, self.schema, Scaling.blank(self.schema, self.tensors), mask, areas)
        model.bounds = Bounds.blank(self.schema, self.tensors, "bounds.")
        model.rising = Accumulations.blank(self.schema, self.tensors, "rising.")
        model.still = StillCells.blank(self.schema, self.tensors, "still.")
        model.dispersion = self.dispersion
        if "integrals.pulls" in self.tensors:
            model.integrals = Integrals.blank(self.schema, self.tensors, "integrals.")
        return model
