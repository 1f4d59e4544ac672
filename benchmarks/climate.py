"""One step ahead on a climate model's output: train on 200 frames, predict the last 40.

The argument is the path of A1B_north_america.nc, from SciTools/iris-sample-data.
"""

import sys

import numpy as np
import xarray as xr
from common import machine, print_table, trained

import eddycast as ec


def main(path):
    model = trained("climate", path, frames=":200")
    ensemble = model.sample(path, start="199:239", members=32)
    crps = ec.evaluate(ensemble, path)["fields"]["air_temperature"]["crps"]
    truth = xr.load_dataset(path).air_temperature.values.astype(float)
    persistence = float(np.abs(truth[200:] - truth[199:-1]).mean())
    members = ensemble.air_temperature.values[:, :, 0].astype(float)
    spread = np.sqrt(members.var(axis=1, ddof=1).mean())
    error = np.sqrt(np.square(members.mean(axis=1) - truth[200:]).mean())
    print(f"{machine()}; kept step {model.training['kept_step']} of {model.training['steps']}")
    print_table(
        ["CRPS (K)", "persistence's error (K)", "ratio", "spread / error of the mean"],
        [[crps, persistence, crps / persistence, float(spread / error)]],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
