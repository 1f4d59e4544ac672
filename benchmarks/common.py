"""What the benchmarks share: their data, kept between runs, and the name of the machine."""

import json
import time
from pathlib import Path

import numpy as np
import torch

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.metrics.fair_crps import fair_crps
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions
from eddycast.training.run_files import checkpoint_of

FOLDER = Path("runs")
PICTURES = Path(__file__).parents[1] / "docs" / "images"
SHEAR_LAYER = {
    "train": {"samples": 1536},
    "test": {"cases": 8, "members": 64},
    "validation": {"cases": 8, "members": 32, "seed": 1},
}


def simulated(name, problem, **options):
    path = FOLDER / f"{name}.nc"
    if not path.exists():
        ec.simulate(problem, output=path, **options).close()
    return path


def shear_layer(name):
    return simulated(f"shear-{name}", "shear-layer", **SHEAR_LAYER[name])


def remembered(name, compute):
    """The result of `compute()`, from disk if an earlier run got that far."""
    path = FOLDER / f"{name}.json"
    if not path.exists():
        result = json.dumps(compute(), indent=2)
        FOLDER.mkdir(exist_ok=True)
        path.write_text(result)
    return json.loads(path.read_text())


def machine():
    return (
        f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.backends.cpu.get_cpu_capability()}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    )


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in row), "|")


PLAIN_RECTIFIED = {"method": "rectified", "network": "uvit", "laws": False, "calibrate": False}


def trained(name, data, **options):
    path = FOLDER / f"{name}.safetensors"
    if not path.exists() or checkpoint_of(path).exists():
        began = time.process_time()
        ec.train(data, output=path, resume=True, **options)
        (FOLDER / f"{name}-seconds.json").write_text(json.dumps(time.process_time() - began))
    return ec.load(path, network=options["network"] if callable(options.get("network")) else None)


def spread_and_error(members, truth):
    """The variance, the squared error of the mean of endless members, and the fair CRPS."""
    errors = (np.asarray(members, float) - truth).reshape(len(members), -1)
    errors = errors[:, np.isfinite(errors[0])]
    variance = errors.var(axis=0, ddof=min(1, len(errors) - 1)).mean()
    crps = fair_crps(torch.from_numpy(errors), torch.zeros(1, 1)).mean()
    return variance, np.mean(errors.mean(axis=0) ** 2) - variance / len(errors), float(crps)


def trainer(**options):
    """A shear-layer run on the CPU, far enough in that no weight is still zero."""
    settings = TrainOptions(device="cpu", **PLAIN_RECTIFIED | options)
    run = Trainer(load_windows([shear_layer("train")], settings), settings)
    for _ in range(10):
        run.step()
    return run


def seconds(work, clock=time.perf_counter):
    began = clock()
    work()
    return clock() - began
