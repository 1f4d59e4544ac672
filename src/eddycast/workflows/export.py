"""A trained model as an ONNX file, which runs without Python."""

from copy import deepcopy
from typing import Any

import torch

from eddycast.core.files import PathLike
from eddycast.core.keywords import with_keywords
from eddycast.core.locks import claiming
from eddycast.model.export import export_step
from eddycast.model.surrogate import Surrogate
from eddycast.workflows.options import ExportOptions


@with_keywords(ExportOptions)
def export(
    model: PathLike | Surrogate, *, output: PathLike, force: bool = False, **options: Any
) -> None:
    """Write one step of a model as an ONNX file, from physical units and noise to physical units.

    Args:
        model: This is a model or its file. Open one that has your own network with `load` first.
        output: The ONNX model is written to this file.
    """
    settings = ExportOptions.parse(options)
    with claiming(output, force, [model], (".onnx",)) as path:
        own = deepcopy(model.model) if isinstance(model, Surrogate) else Surrogate.load(model).model
        own.run_on(torch.device("cpu"), torch.float32)
        export_step(own, path, settings.sampler, settings.steps)
