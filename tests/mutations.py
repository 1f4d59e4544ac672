"""Files of every kind that eddycast reads, damaged in seeded ways."""

import shutil
from functools import partial

import h5py
import numpy as np
import scipy.io
from gribs import message
from helpers import trajectory
from processes import Command, cap_memory

CONFIG = """steps = 1
batch_size = 2
calibrate = false
[network]
widths = [8]
heads = 2
"""
STUDY = """data = "train.nc"
references = "test.nc"
methods = ["uvit"]
[budget]
steps = 1
[train]
calibrate = false
network = { widths = [8], heads = 2 }
"""
NAMELESS = "inspect {} --dims time,y,x"
COMMANDS = {
    "model.safetensors": "sample {} test.nc -o out --members 1 --steps 1",
    "train.nc": "inspect {}",
    "ensemble.nc": "evaluate {} test.nc --set details=false",
    "classic.nc": "inspect {}",
    "large.nc": "inspect {}",
    "hours.grib": "inspect {}",
    "plain.h5": NAMELESS,
    "array.npy": NAMELESS,
    "arrays.npz": NAMELESS,
    "arrays.mat": NAMELESS,
    "config.toml": "train train.nc -o out --config {}",
    "study.toml": "compare {} -o out",
}


def make_originals(files, folder):
    shutil.copytree(files, folder, dirs_exist_ok=True)
    data = trajectory()
    data.to_netcdf(folder / "classic.nc", engine="scipy")
    data.to_netcdf(folder / "large.nc", engine="netcdf4", format="NETCDF3_64BIT_DATA")
    (folder / "hours.grib").write_bytes(b"".join(message("2t", x, x) for x in range(3)))
    with h5py.File(folder / "plain.h5", "w") as file:
        file.create_dataset("u", data=data.u.values, compression="gzip")
    np.save(folder / "array.npy", data.u.values)
    np.savez(folder / "arrays.npz", u=data.u.values)
    scipy.io.savemat(folder / "arrays.mat", {"u": data.u.values})
    (folder / "config.toml").write_text(CONFIG)
    (folder / "study.toml").write_text(STUDY)


def mutated(whole, seed):
    """Cut short, or with a bit flipped, or with bytes overwritten or lost. Often in the header."""
    rng, data = np.random.default_rng(seed), bytearray(whole)
    place, length = int(len(data) * rng.random() ** rng.choice([1, 4])), int(rng.integers(1, 64))
    kind = ("cut", "flip", "overwrite", "lose")[seed % 4]
    if kind == "cut":
        del data[place:]
    elif kind == "flip":
        data[place] ^= 1 << int(rng.integers(8))
    elif kind == "overwrite":
        data[place : place + length] = rng.bytes(len(data[place : place + length]))
    else:
        del data[place : place + length]
    return kind, bytes(data)


def outcome(folder, name, seed):
    """The kind of damage, and the exit status and output of a command that reads the file."""
    whole = (folder / name).read_bytes()
    kind, data = ("none", whole) if seed is None else mutated(whole, seed)
    (folder / f"bad-{name}").write_bytes(data)
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").unlink(missing_ok=True)
    command = COMMANDS[name].format(f"bad-{name}")
    # A damaged file may have lost its budget, and would then train for minutes.
    command += {"config.toml": " --steps 1", "study.toml": " --set budget.steps=1"}.get(name, "")
    return kind, *Command(command, folder, partial(cap_memory, 1024)).wait(60)
