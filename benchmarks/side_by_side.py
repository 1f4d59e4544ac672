"""The demo's model from this code and from an earlier commit, trained at the same time.

Each takes one core, so both see the same load. This code scores both.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from common import FOLDER, machine, print_table, remembered, shear_layer

import eddycast as ec

ROOT = Path(__file__).parents[1]
JOB = """
import json, time, eddycast as ec
began = time.process_time()
model = ec.train({train!r}, steps={steps}, seed={seed}, progress=False)
seconds = time.process_time() - began
began = time.process_time()
model.sample({test!r}, output={output!r}, force=True).close()
print(json.dumps([seconds, time.process_time() - began]))
"""


def source_of(commit):
    folder = FOLDER / f"commit-{commit}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder / "src"


def measure(sources, steps, seed):
    data, jobs = {name: str(shear_layer(name)) for name in ("train", "test")}, []
    for index, source in enumerate(sources):
        output = str(FOLDER / f"side-by-side-{index}.nc")
        code = JOB.format(steps=steps, seed=seed, output=output, **data)
        variables = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
        job = subprocess.Popen([sys.executable, "-c", code], env=variables, stdout=subprocess.PIPE)
        jobs.append((job, output))
    rows = []
    for times, output in [(json.loads(job.communicate()[0]), output) for job, output in jobs]:
        scores = ec.evaluate(output, data["test"], details=False)["mean"]
        rows.append([*times, *(scores[key] for key in KEYS), scores["noise_floor"]["w1"]])
    return rows


KEYS = ("w1", "crps", "spread_ratio", "spectrum_error")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--steps", type=int, default=700)
    parser.add_argument("--seeds", type=int, default=3)
    asked = parser.parse_args()
    sources = source_of(asked.commit), ROOT / "src"
    runs = [
        remembered(
            f"side-by-side-{asked.commit}-{asked.steps}-{seed}",
            lambda seed=seed: measure(sources, asked.steps, seed),
        )
        for seed in range(asked.seeds)
    ]
    print(machine())
    print_table(
        ["", "Training (CPU s)", "Sampling (CPU s)", *(f"`{x}`" for x in KEYS), "Floor of `w1`"],
        [
            [label, *map(statistics.fmean, zip(*rows, strict=True))]
            for label, rows in zip((asked.commit, "now"), zip(*runs, strict=True), strict=True)
        ],
    )
