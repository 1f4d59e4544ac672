"""Learn the statistics of a chaotic flow from simulations, then draw ensembles in seconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eddycast.core.errors import InputError, InputWarning

if TYPE_CHECKING:
    from eddycast.problems import Flow
    from eddycast.workflows.compare import compare
    from eddycast.workflows.demo import demo
    from eddycast.workflows.diagnose import diagnose
    from eddycast.workflows.evaluate import evaluate
    from eddycast.workflows.export import export
    from eddycast.workflows.inspect import inspect
    from eddycast.workflows.open import open
    from eddycast.workflows.report import figures, report
    from eddycast.workflows.sample import load, sample
    from eddycast.workflows.simulate import simulate
    from eddycast.workflows.train import train

__version__ = "0.1.0"
__all__ = [
    "Flow",
    "InputError",
    "InputWarning",
    "compare",
    "demo",
    "diagnose",
    "evaluate",
    "export",
    "figures",
    "inspect",
    "load",
    "open",
    "report",
    "sample",
    "simulate",
    "train",
]


def __getattr__(name: str) -> Any:
    # Workflows import torch, which takes seconds that `--help` should not wait for.
    if name not in __all__:
        raise AttributeError(f"module 'eddycast' has no attribute {name!r}")
    homes = {"Flow": "problems", "load": "workflows.sample", "figures": "workflows.report"}
    module = homes.get(name, f"workflows.{name}")
    return getattr(import_module(f"eddycast.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
