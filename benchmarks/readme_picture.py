"""The README's picture: the top of a report on the demo's model. It needs chromium."""

import os
import subprocess

from common import FOLDER, PICTURES, machine, seconds

import eddycast as ec

SHOW_VORTICITY = """<script>
const picker = document.querySelector("select[name=field]");
picker.selectedIndex = picker.length - 1;
picker.dispatchEvent(new Event("change", {bubbles: true}));
</script>"""

if __name__ == "__main__":
    demo, page = FOLDER / "demo", (FOLDER / "report.html").resolve()
    if not (demo / "report.html").exists():
        print(f"The demo took {seconds(lambda: ec.demo(demo, force=True)):.0f} s on {machine()}.")
    options = {"climatology": demo / "train.nc", "cases_shown": 1, "force": True}
    ec.report(demo / "test.nc", demo / "ensemble.nc", output=page, **options)
    page.write_text(page.read_text() + SHOW_VORTICITY)
    flags = ["--headless", "--hide-scrollbars", "--disable-background-networking"]
    flags += ["--window-size=1120,1080", f"--screenshot={PICTURES / 'report.png'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)
