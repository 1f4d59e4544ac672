"""The README's picture: the top of a report on the default model. It needs chromium."""

import os
import subprocess

from common import FOLDER, PICTURES, shear_layer, trained

import eddycast as ec

if __name__ == "__main__":
    page = (FOLDER / "report.html").resolve()
    test, drawn = FOLDER / "solver.nc", FOLDER / "one-step.nc"
    test.write_bytes(shear_layer("test").read_bytes())
    model = trained("readme", shear_layer("train"), steps=700, seed=2)
    model.sample(test, output=drawn, force=True).close()
    ec.report(test, drawn, output=page, fields="uy,ux", cases_shown=1, force=True)
    flags = ["--headless", "--hide-scrollbars", "--disable-background-networking"]
    flags += ["--window-size=1120,1080", f"--screenshot={PICTURES / 'report.png'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)
