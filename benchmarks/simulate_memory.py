"""The peak memory of `eddycast simulate` for 200 samples and for 2,000. Needs Linux."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import print_table


def measure(samples):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "data.nc")
        command = f"-m eddycast simulate shear-layer --snapshots 5 --samples {samples} -o".split()
        job = subprocess.Popen([sys.executable, *command, output])
        peak = os.wait4(job.pid, 0)[2].ru_maxrss / 1024
        return [samples, round(output.stat().st_size / 2**20), round(peak)]


if __name__ == "__main__":
    measure(1)  # compiles the solver, if need be
    rows = [measure(200), measure(2000)]
    print_table(
        ["Samples", "File (MiB)", "Peak memory (MiB)", "Ratio"],
        [[*row, row[2] / rows[0][2]] for row in rows],
    )
