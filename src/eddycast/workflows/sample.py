"""An ensemble from a model and inputs, with progress."""

import os
from typing import Any

import xarray as xr

from eddycast.core.files import PathLike, check_output
from eddycast.io.reader import Source
from eddycast.model.surrogate import Surrogate
from eddycast.workflows.progress import ProgressBar


def load(path: PathLike) -> Surrogate:
    """Open a model file."""
    return Surrogate.load(path)


def sample(
    model: PathLike, inputs: Source | None = None, *, progress: bool = True, **options: Any
) -> xr.Dataset:
    """`load(model).sample(inputs, **options)`, with a progress bar."""
    if os.path.isfile(options.get("output") or ""):
        check_output(options["output"], options.get("force", False), [model])
    surrogate = load(model)
    with ProgressBar("sample", progress) as bar:
        return surrogate.sample(inputs, on_progress=bar.update, **options)
