"""The benchmark flows, one file each."""

from eddycast.problems.base import Problem
from eddycast.problems.shear_layer import ShearLayer

PROBLEMS: dict[str, Problem] = {
    "shear-layer": ShearLayer(),
}

__all__ = ["PROBLEMS", "Problem"]
