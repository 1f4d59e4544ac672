"""Write one APEBench scenario as NumPy files `(run, time, channel, *space)`.

APEBench pins old libraries, so `apebench_rows.py` runs this in an environment of its own. The
arguments are the file to write, `train` or another name for test data, the scenario, and its
settings as JSON.
"""

import json
import os
import sys

import numpy as np

if __name__ == "__main__":
    os.environ["JAX_THREEFRY_PARTITIONABLE"] = "0"  # the draws of the JAX that the paper used
    import apebench

    path, part, name, settings = sys.argv[1:]
    scenario = apebench.scenarios.scenario_dict[name](**json.loads(settings))
    np.save(path, scenario.get_train_data() if part == "train" else scenario.get_test_data())
