"""What the benchmarks share: their data, kept between runs, and the name of the machine."""

import json
import time
from pathlib import Path

import torch

import eddycast as ec
from eddycast.data.writer import write

FOLDER = Path("runs")
SHEAR_LAYER = {
    "train": {"samples": 1536},
    "test": {"cases": 8, "members": 64},
    "validation": {"cases": 8, "members": 32, "seed": 1},
}


def shear_layer(name):
    path = FOLDER / f"shear-{name}.nc"
    if not path.exists():
        write(ec.simulate("shear-layer", **SHEAR_LAYER[name]), path)
    return path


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


def trained(name, data, **options):
    """A model, and the seconds that its training took."""
    path = FOLDER / f"{name}.safetensors"

    def train():
        began = time.perf_counter()
        ec.train(data, **options).save(path)
        return time.perf_counter() - began

    seconds = remembered(name, train)
    return ec.load(path), seconds
