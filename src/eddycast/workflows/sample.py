"""An ensemble from a model and inputs, with progress."""

import os
from typing import Any

import xarray as xr

from eddycast.core.files import PathLike, check_output
from eddycast.core.keywords import with_keywords
from eddycast.inference.keywords import SampleKeywords
from eddycast.io.reader import Source
from eddycast.model.surrogate import Surrogate
from eddycast.networks.custom import Builder
from eddycast.workflows.progress import ProgressBar


def load(path: PathLike, *, network: Builder | None = None) -> Surrogate:
    """Open a trained model.

    Args:
        path: The model is read from this file.
        network: A model that was trained with `network=build` needs that function again, since a
            file never names code to import.
    """
    return Surrogate.load(path, network)


@with_keywords(SampleKeywords)
def sample(
    model: PathLike,
    inputs: Source | None = None,
    *,
    forcing_from: Source | None = None,
    output: PathLike | None = None,
    network: Builder | None = None,
    force: bool = False,
    progress: bool = True,
    **options: Any,
) -> xr.Dataset:
    """Load a model and return its ensemble, as `Surrogate.sample` does, with a progress bar.

    Args:
        model: The model is read from this file.
        inputs: This data holds the states to start from. An unconditional model takes none.
        output: Members go to this file as they are drawn, and the result is it, opened lazily.
        network: This function builds the model's own network, as for `load`.
    """
    if output and os.path.isfile(output):
        check_output(output, force, [model])
    surrogate = load(model, network=network)
    with ProgressBar("sample", progress) as bar:
        return surrogate.sample(
            inputs,
            forcing_from=forcing_from,
            output=output,
            force=force,
            on_progress=bar.update,
            **options,
        )
