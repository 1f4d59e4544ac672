"""Find the numbers that describe a whole run, such as a Reynolds number."""

import re
from collections.abc import Sequence

import numpy as np

from eddycast.core.errors import InputError, reading, unknown
from eddycast.io.axes import CASE_NAMES, MEMBER_NAMES
from eddycast.io.grid import listed_in
from eddycast.io.series import Series

# A variable with one of these words in its name labels a run, and says nothing of its physics.
LABEL_WORDS = {"seed", "id", "index", "idx", "step", "iteration", "cycle", "time", "period"}


def parameter_values(series: Series, name: str) -> np.ndarray | None:
    """Return a parameter as `(case, member)`, from a variable or an attribute, or else None."""
    runs = [dim or f"absent {axis}" for axis, dim in enumerate(series.dims.leading[:2])]
    variable = series.dataset.variables.get(name)
    if variable is None:
        values = np.asarray(series.number(name), np.float64)
    elif variable.dtype.kind in "biuf" and set(variable.dims) <= set(runs):
        with reading(series.name):
            values = variable.to_base_variable().set_dims(runs).values.astype(np.float64)
    else:
        return None
    return np.broadcast_to(values, series.counts[:2]) if np.isfinite(values).all() else None


def choose_parameters(
    everything: Sequence[Series], wanted: Sequence[str] | None
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Return the parameters that vary, each `(run,)`, and those that do not.

    By default they are those that the file declares, and its variables with one value a run.
    """
    first = everything[0]
    declared = listed_in(first.dataset, "parameters")
    stored = [
        str(name)
        for name, variable in first.dataset.variables.items()
        if "from_attribute" not in variable.attrs and not is_label(str(name))
    ]
    varying: dict[str, np.ndarray] = {}
    constant: dict[str, float] = {}
    for name in dict.fromkeys([*declared, *stored] if wanted is None else wanted):
        found = [parameter_values(series, name) for series in everything]
        known = [values.ravel() for values in found if values is not None]
        if len(known) < len(found):
            if wanted is None:
                continue
            if known:
                lacking = everything[[values is None for values in found].index(True)]
                raise InputError(f"{lacking.name} lacks the parameter {name}")
            choices = [*map(str, first.dataset.variables), *first.dataset.attrs]
            raise unknown(
                "parameter", name, (x for x in choices if parameter_values(first, x) is not None)
            )
        values, meant = np.concatenate(known), wanted is not None or name in declared
        levels = np.unique(values)
        if len(levels) == 1:
            constant |= {name: float(levels[0])} if meant else {}
        elif meant or not (levels[0] in (0, 1) and (np.diff(levels) == 1).all()):  # not a count
            varying[name] = values
    return varying, constant


def is_label(name: str) -> bool:
    return bool(set(re.split(r"[\W_]", name.lower())) & (LABEL_WORDS | CASE_NAMES | MEMBER_NAMES))
