"""The whole job on a shear layer: simulate, train, sample, evaluate, report."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from eddycast.core.files import PathLike
from eddycast.core.hardware import HARDWARE, own_devices
from eddycast.core.keywords import with_keywords
from eddycast.core.locks import claiming, lending
from eddycast.core.suffixes import check_suffix
from eddycast.solvers.options import SimulateOptions
from eddycast.training.options import TrainOptions
from eddycast.workflows.options import DemoOptions
from eddycast.workflows.report import report
from eddycast.workflows.sample import sample
from eddycast.workflows.simulate import simulate
from eddycast.workflows.train import train

FILES = ("train.nc", "test.nc", "model.safetensors", "ensemble.nc", "report.html")


@with_keywords(DemoOptions)
def demo(
    output: PathLike = "demo", *, force: bool = False, progress: bool = True, **options: Any
) -> dict[str, Any]:
    """Simulate a shear layer, learn it, draw ensembles and report on them. Return the scores.

    Args:
        output: This folder gets the data, the model, the ensemble and `report.html`.
    """
    settings = DemoOptions.parse(options)
    common = settings.model_dump(include={"seed", *HARDWARE})
    common["devices"] = own_devices(settings.devices, "demo")
    grids = {"size": settings.size, "solver_size": settings.solver_size or 2 * settings.size}
    pairs = common | grids | {"samples": settings.samples}
    ensembles = common | grids | settings.model_dump(include={"cases", "members"})
    budget = common | settings.model_dump(include={"minutes", "steps"})
    SimulateOptions.parse(pairs)  # a bad option is refused before any work
    SimulateOptions.parse(ensembles)
    TrainOptions.parse(budget)
    check_suffix(Path(output).expanduser())
    with ExitStack() as stack:
        paths = [
            stack.enter_context(claiming(Path(output, name), force, (), (Path(name).suffix,)))
            for name in FILES
        ]
        stack.enter_context(lending(paths))
        training, test, model, ensemble, page = paths
        for path, values in ((training, pairs), (test, ensembles)):
            simulate("shear-layer", output=path, force=True, progress=progress, **values).close()
        train(training, output=model, force=True, progress=progress, **budget)
        sample(model, test, output=ensemble, force=True, progress=progress, **common).close()
        (scores,) = report(test, ensemble, output=page, climatology=training, force=True).values()
    return scores
