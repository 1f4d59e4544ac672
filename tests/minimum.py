"""Prints the lowest versions that pyproject.toml allows, as constraints for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in (*project["dependencies"], *extras["mesh"], *extras["grib"], *extras["images"]):
    name, lowest = re.match(r"([\w.-]+)>=([\d.]+)", requirement).groups()
    if name != "torch":  # the Makefile chooses it, since most of its builds take gigabytes
        print(f"{name}=={lowest}")
print("pandas<3")  # the lowest xarray is older than pandas 3, and cannot write its strings
