"""A flow's parameters, told apart from the options of `simulate`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eddycast.core.errors import InputError, unknown
from eddycast.core.options import split_commas
from eddycast.solvers.options import SimulateOptions

# Past these, the number of time steps makes a run hopeless.
PARAMETER_LIMITS = {"end_time": (1e-9, 1e4), "viscosity": (0.0, 1.0), "density_ratio": (1e-4, 1e4)}
Range = tuple[float, float]


def parse_options(
    options: Mapping[str, Any], defaults: Mapping[str, float]
) -> tuple[SimulateOptions, dict[str, Range]]:
    """Split a user's options from the flow's parameters. A fixed value is a range of one point."""
    for name in defaults:
        if name in SimulateOptions.model_fields:
            raise InputError(f"a flow's parameter cannot be called {name!r}; rename it")
    for name in options:
        if name not in SimulateOptions.model_fields and name not in defaults:
            raise unknown("option", name, [*SimulateOptions.model_fields, *defaults])
    settings = SimulateOptions.parse({k: v for k, v in options.items() if k not in defaults})
    given = {name: value for name, value in options.items() if value is not None}
    return settings, {name: _range(name, given.get(name, x)) for name, x in defaults.items()}


def _range(name: str, value: Any) -> Range:
    try:
        ends = np.array(split_commas(value), float).ravel()
    except (TypeError, ValueError):
        ends = np.array([])
    if len(ends) not in (1, 2) or not np.isfinite(ends).all() or ends[0] > ends[-1]:
        raise InputError(f"bad option {name}={value!r:.60}: give a number, or a range as LOW,HIGH")
    least, most = PARAMETER_LIMITS.get(name, (-np.inf, np.inf))
    if ends[0] < least or ends[-1] > most:
        raise InputError(f"bad option {name}={value!r}: it must lie in [{least:g}, {most:g}]")
    return float(ends[0]), float(ends[-1])
