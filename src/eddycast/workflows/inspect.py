"""A data file as it will be read, or a model, described in plain data."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.files import check_input
from eddycast.core.layout import Layout
from eddycast.data.options import DataOptions
from eddycast.data.pairs import make_pairs
from eddycast.data.reader import Source, read
from eddycast.data.series import Series


def inspect(source: Source, **options: Any) -> dict[str, Any]:
    """Describe a data set, as `train` would read it with `options`, or a model file."""
    settings = DataOptions.parse(options)
    if not isinstance(source, xr.Dataset) and _is_model(check_input(source)):
        return _describe_model(check_input(source))
    series = read(source, settings)
    try:
        pairs, obstacle = len(make_pairs([series], settings.lead)), None
    except InputError as error:
        pairs, obstacle = 0, str(error)
    times = series.times
    return {
        "kind": "data",
        "fields": {name: _describe_field(series, i) for i, name in enumerate(series.layout.names)},
        **_describe_grid(series.layout),
        "parameters": {
            name: np.unique([values.min(), values.max()]).tolist()
            for name, values in series.parameters.items()
            if values.size and np.isfinite(values).all()
        },
        "runs": series.present[..., 0].size,
        "frames": series.present.shape[-1],
        "first_time": times.label(times.values.min()),
        "last_time": times.label(times.values.max()),
        "pairs": pairs,
        "cannot_train": obstacle,
    }


def _is_model(path: Path) -> bool:
    """By its name, or by the JSON header that follows a safetensors file's first eight bytes."""
    with path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(10)[8:] == b'{"'


def _describe_field(series: Series, channel: int) -> dict[str, Any]:
    field = series.values[:, :, :, channel]
    values = field[~np.isnan(field)]
    leading = zip(field.shape, (series.has_cases, series.has_members, True), strict=False)
    return {
        "shape": [size for size, stored in leading if stored] + list(series.layout.shape),
        "units": series.layout.fields[channel].units,
        "valid": values.size,
        "mean": float(values.mean(dtype=np.float64)) if values.size else None,
        "std": float(values.std(dtype=np.float64)) if values.size else None,
    }


def _describe_grid(layout: Layout) -> dict[str, Any]:
    return {
        "grid": {axis.name: axis.size for axis in layout.axes},
        "periodic": [axis.name for axis in layout.axes if axis.periodic],
        "symmetries": [str(symmetry) for symmetry in layout.symmetries],
        "conserved": list(layout.conserved),
        "divergence_free": list(layout.divergence_free),
    }


def _describe_model(path: Path) -> dict[str, Any]:
    from eddycast.model.surrogate import Surrogate  # torch takes seconds to import

    surrogate = Surrogate.load(path)
    model = surrogate.model
    carried = model.scaling.carry.flatten().tolist()
    return {
        "kind": "model",
        "fields": {
            field.name: {"units": field.units, "learns": "change" if carry else "state"}
            for field, carry in zip(model.layout.fields, carried, strict=True)
        },
        **_describe_grid(model.layout),
        "lead": surrogate.lead.model_dump(),
        **model.options.model_dump(mode="json"),
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "training": surrogate.training,
    }
