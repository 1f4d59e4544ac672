"""One job of network.py, in whichever version of eddycast is on the path. It prints its result."""

import json
import sys
import time

import xarray as xr

import eddycast as ec


def train(data, output, **options):
    began = time.process_time()
    model = ec.train(data, output=output, force=True, progress=False, **options)
    return {"seconds": time.process_time() - began, "steps": model.training["steps"]}


def sample(model, data, output):
    ec.load(model).sample(data, output=output, force=True).close()


def speed(model, data):
    """The seconds of a member in the whole call: from its own start, and among 64 of one start."""
    model, starts, found = ec.load(model), xr.load_dataset(data).isel(case=slice(4)), []
    for inputs, members in ((starts, None), (starts.isel(member=[0]), 64)):
        model.sample(inputs.isel(case=[0]), members=16)
        began = time.process_time()
        drawn = model.sample(inputs, members=members)
        found.append((time.process_time() - began) / (4 * drawn.sizes["member"]))
    return found


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
