"""Checks and speeds on a GPU, a short piece at a time: `python benchmarks/gpu.py PIECE...`.

It makes its own data and needs no network. `--tiny --device cpu` tries the script itself.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import FOLDER, machine, print_table, seconds, simulated
from torch.utils.flop_counter import FlopCounterMode

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.problems import PROBLEMS
from eddycast.studies.formats import as_markdown
from eddycast.training.finalize import unfinished_model
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions

ROOT = Path(__file__).parents[1]
NETWORKS = {"default": {}, "paper": {"preset": "paper"}}
PAPER_GRIDS = {"shear-layer": 512, "cloud-shock": 256, "richtmyer-meshkov": 256}


class Bench:
    def __init__(self, arguments):
        self.device, self.tiny = arguments.device, arguments.tiny
        self.peak_rate, self.minutes = 1e12 * arguments.peak_tflops, arguments.minutes
        self.size = 16 if self.tiny else 128

    def tests(self):
        """The tests take the best device present."""
        only = ["tests/inference/test_sampling.py"] if self.tiny else []
        subprocess.run([sys.executable, "-m", "pytest", "-q", *only], cwd=ROOT, check=False)

    def agreement(self):
        """A model from either device gives the same members on both."""
        data, rows = self._data(32), []
        starts = ec.simulate("shear-layer", samples=8, size=min(32, self.size), seed=1)
        for method in ("one-step", "rectified"):
            for home in (self.device, "cpu"):
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, "model.safetensors")
                    ec.train(data, method=method, steps=self._few(100), device=home, output=path)
                    here, there = (
                        ec.load(path).sample(starts, members=2, device=device).ux
                        for device in ("cpu", self.device)
                    )
                rows.append([method, home, f"{float(abs(here - there).max() / here.std()):.1e}"])
        print_table(["Method", "Trained on", "Largest difference / std"], rows)

    def demo(self):
        sizes = {"size": 16, "samples": 16, "cases": 1, "members": 4} if self.tiny else {}
        options = sizes | {"steps": self._few(1500), "device": self.device}
        scores = ec.demo(FOLDER / "gpu-demo", force=True, **options)
        print(*scores["verdict"]["sentences"], sep="\n")

    def statistics(self):
        """The torch solvers on the device, against the compiled ones on the CPU."""
        rows = []
        for name, flow in PROBLEMS.items():
            size = 8 if self.tiny else {2: 64, 3: 32}[flow.equations.rank]
            options = {"samples": self._few(32), "size": size, "solver_size": size}
            ends = [
                ec.simulate(name, progress=False, **options, **place).isel(time=-1).to_dataarray()
                for place in ({"device": "cpu"}, {"device": self.device, "path": "torch"})
            ]
            spreads = [np.sqrt(x.var("sample").stack(cell=x.dims[2:]).mean("cell")) for x in ends]
            rows.append([name, ", ".join(f"{x:.3f}" for x in (spreads[1] / spreads[0]).values)])
        print_table(["Flow", "Each field's std, over the CPU's"], rows)

    def throughput(self):
        rows = []
        for name in NETWORKS:
            for changes in ({"precision": "float32"}, {}, {"batch_size": 8 if self.tiny else 64}):
                rows.append(
                    [name, str(changes or ""), *self._training(self._trainer(name, changes))]
                )
        print_table(["Network", "Options", "Pairs / s", "Share of peak", "Peak (GiB)"], rows)
        rows, members = [], self._few(1000)
        start = ec.simulate("shear-layer", samples=1, size=self.size, seed=1, progress=False)
        for name in NETWORKS:
            model = unfinished_model(self._trainer(name, {}))
            for precision in ("float32", "auto"):
                options = {"members": members, "precision": precision, "device": self.device}
                taken = [model.sample(start, **options).attrs["sampling_seconds"] for _ in range(2)]
                rows.append([name, precision, min(taken), round(members / min(taken))])
        print_table(["Network", "Precision", f"Seconds for {members}", "Members / s"], rows)

    def compiled(self):
        """What `torch.compile` would add, without and with CUDA graphs."""
        rows = []
        for name in ["default"] if self.tiny else NETWORKS:
            for mode in ("default", "reduce-overhead"):
                trainer = self._trainer(name, {})
                trainer.model.network.compile(mode=mode)
                rows.append([name, mode, *self._training(trainer)])
        print_table(["Network", "Mode", "Pairs / s", "Share of peak", "Peak (GiB)"], rows)

    def profile(self):
        for name in NETWORKS:
            trainer = self._trainer(name, {})
            self._steps(trainer, 3)
            with torch.profiler.profile() as found:
                self._steps(trainer, self._few(10))
            side = "cpu" if self.device == "cpu" else "device"
            print(
                name, found.key_averages().table(f"self_{side}_time_total", row_limit=15), sep="\n"
            )

    def solvers(self):
        rows, samples = [], self._few(64)
        for name, grid in PAPER_GRIDS.items():
            grid = 16 if self.tiny else grid
            options = {"size": self.size, "solver_size": grid, "device": self.device}
            ec.simulate(name, samples=1, end_time=1e-3, progress=False, **options)
            taken = seconds(lambda x=name, y=options: ec.simulate(x, samples=samples, **y))
            rows.append([name, f"{grid}²", samples / taken])
        print_table(["Flow", "Solver's grid", "Samples / s"], rows)

    def table(self):
        """The paper's Table 1 on the shear layer, with `--minutes` for each model."""
        grids = {"size": self.size, "solver_size": self.size}
        study = {
            "data": {"problem": "shear-layer", "samples": 16 if self.tiny else 4096, **grids},
            "references": {"cases": self._few(4), "members": self._few(64)},
            "methods": ["one-step", "rectified", "diffusion", "diffusion-fno", "fno", "uvit"],
            "train": {} if self.tiny else {"preset": "paper", "average_decay": 0.99},
            "budget": {"steps": 2} if self.tiny else {"minutes": self.minutes},
            "precision": "auto",
        }
        print(as_markdown(ec.compare(study, output=FOLDER / "gpu", device=self.device)))

    def _few(self, count):
        return 2 if self.tiny else count

    def _data(self, size):
        size = min(size, self.size)
        options = {"samples": 16 if self.tiny else 128, "size": size, "device": self.device}
        return simulated(f"gpu-shear-{size}", "shear-layer", **options)

    def _trainer(self, name, changes):
        options = TrainOptions.parse(NETWORKS[name] | changes | {"device": self.device})
        return Trainer(load_windows(self._data(self.size), options), options)

    def _steps(self, trainer, count):
        float([trainer.step() for _ in range(count)][-1])  # reading a loss waits for the device

    def _training(self, trainer):
        on_gpu, count = trainer.model.device.type == "cuda", self._few(20)
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        with torch.compiler.set_stance("force_eager"), FlopCounterMode(display=False) as counter:
            trainer.step()
        self._steps(trainer, 3)
        step = (
            statistics.median(seconds(lambda: self._steps(trainer, count)) for _ in range(3))
            / count
        )
        share = f"{counter.get_total_flops() / step / self.peak_rate:.1%}"
        memory = torch.cuda.max_memory_allocated() / 2**30 if on_gpu else ""
        return [round(trainer.options.batch_size / step), share, memory]


if __name__ == "__main__":
    pieces = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pieces", nargs="+", choices=pieces)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--peak-tflops", type=float, default=800, help="800 suits an H100")
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    print(machine() if arguments.device == "cpu" else torch.cuda.get_device_name(arguments.device))
    for piece in arguments.pieces:
        getattr(Bench(arguments), piece)()
