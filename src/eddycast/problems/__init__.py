"""Each benchmark flow has one file, and a user's own flow is made of the same parts."""

from eddycast.problems import (
    cloud_shock,
    cylindrical_shear,
    richtmyer_meshkov,
    shear_layer,
    taylor_green,
)
from eddycast.problems.flow import Flow

PROBLEMS: dict[str, Flow] = {
    "shear-layer": shear_layer.FLOW,
    "cloud-shock": cloud_shock.FLOW,
    "richtmyer-meshkov": richtmyer_meshkov.FLOW,
    "taylor-green": taylor_green.FLOW,
    "cylindrical-shear": cylindrical_shear.FLOW,
}

__all__ = ["PROBLEMS", "Flow"]
