"""What a model of a coarser grid is worth as a start: `python benchmarks/fine_tuning.py`.

The base model learns the shear layer on 32² cells. Then 64 runs solved at 128² and stored at 64²
are learned from that start, and from none. The longer fresh run also gets the base model's time.
"""

import xarray as xr
from common import machine, print_table, simulated, trained
from solver_or_model import solved

import eddycast as ec

KEYS = "w1", "crps", "spread_ratio", "spectrum_error"

if __name__ == "__main__":
    coarse = simulated("shear-layer-32-many", "shear-layer", samples=1024, size=32)
    fine = xr.load_dataset(solved("shear-layer", 128, "train")).isel(sample=slice(64))
    test = xr.load_dataset(solved("shear-layer", 128, "test"))
    trained("fine-tuning-base", coarse, steps=800)
    runs = {
        "fine-tuned": {"steps": 300, "start_from": "runs/fine-tuning-base.safetensors"},
        "fresh": {"steps": 300},
        "fresh-longer": {"steps": 600},
    }
    rows = []
    for name, options in runs.items():
        drawn = trained(f"fine-tuning-{name}", fine, **options).sample(test)
        scores = ec.evaluate(drawn, test, details=False)["mean"]
        rows.append([name, options["steps"], *(scores[key] for key in KEYS)])
    rows.append(["noise floor", "", *(scores["noise_floor"][key] for key in KEYS)])
    print(machine())
    print_table(["", "Steps", *(f"`{key}`" for key in KEYS)], rows)
