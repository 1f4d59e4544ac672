"""Damaged files, and headers or options past a limit, get exit status 2 and one line."""

import struct
from functools import partial

import h5netcdf
import h5py
import numpy as np
import pytest
import zarr
from mutations import COMMANDS, make_originals, outcome
from processes import Command, cap_memory

MUTATIONS = 24
# Damage to these goes unnoticed only where it changes nothing that is read.
CHECKSUMMED = {"model.safetensors", "train.nc", "ensemble.nc", "arrays.npz"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_damaged_file_is_refused_in_one_line_or_is_still_valid(files, tmp_path, name):
    make_originals(files, tmp_path)
    _, status, clean, _ = outcome(tmp_path, name, None)
    assert status == 0
    for seed in range(MUTATIONS):
        kind, status, out, err = outcome(tmp_path, name, seed)
        if status:
            assert (status, out, err.count("\n")) == (2, "", 1), (seed, err)
            assert not (tmp_path / "out").exists()
        else:
            assert name != "model.safetensors", seed
            assert kind in ("flip", "overwrite") or name.endswith(".toml"), seed
            assert out == clean or name not in CHECKSUMMED, seed


def netcdf(path, **sizes):
    with h5netcdf.File(path, "w") as file:
        file.dimensions = sizes
        file.create_variable("u", tuple(sizes), "f4", chunks=(1,) * len(sizes))
        file.create_variable("time", ("time",), "f8", chunks=(1,))[:2] = [0, 1]


def hdf5_with_a_scale(path):
    with h5py.File(path, "w") as file:
        clock = file.create_dataset("t", (10**10,), "f8", chunks=(8,))
        clock.make_scale()
        file.create_dataset("u", (10**10, 8), "f4", chunks=(1, 8)).dims[0].attach_scale(clock)


def npy(path):
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6,) * 3}
        np.lib.format.write_array_header_1_0(file, header)


def zarr_of(path, **sizes):
    group = zarr.open_group(path)
    group.create_array("u", shape=tuple(sizes.values()), dtype="f4", dimension_names=list(sizes))


HEADERS = [
    ("a.nc", partial(netcdf, time=10**10, x=8), "limit of 100,000,000"),
    ("a.nc", partial(netcdf, time=10**6, y=512, x=512), "written to the end"),
    ("a.nc", partial(netcdf, time=2, y=9000, x=9000), "coarsen"),
    ("a.h5", hdf5_with_a_scale, "limit of 100,000,000"),
    ("a.npy", npy, "damaged"),
    ("a.zarr", partial(zarr_of, time=10**11, x=8), "limit of 100,000,000"),
    ("a.zarr", partial(zarr_of, sample=10**7, time=10**7, x=8), "over 100,000,000 frames"),
    ("a.idx", lambda x: x.write_bytes(struct.pack(">4I", 0x803, 2**31, 999, 999)), "GiB"),
    ("a.safetensors", lambda x: x.write_bytes(struct.pack("<Q", 2**60) + b"{}"), "damaged"),
]


@pytest.mark.parametrize(("name", "make", "cause"), HEADERS)
def test_a_header_past_a_limit_is_refused_in_little_memory(tmp_path, name, make, cause):
    make(tmp_path / name)
    status, _, err = Command(f"inspect {name}", tmp_path, partial(cap_memory, 256)).wait(30)
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train train.nc --steps 1000000001", "steps="),
        ("train train.nc --minutes 1e7", "minutes="),
        ("train train.nc --set batch_size=65537", "batch_size="),
        ("train train.nc --devices 257", "devices="),
        ("train train.nc --devices 200 --device cpu", "lower --devices"),
        ("train train.nc --set network.widths=2048,2048", "lower its widths"),
        ("train train.nc --set steps=" + "9" * 5000, "steps="),
        ("train train.nc --set steps=" + "[" * 5000, "steps="),
        ("train train.nc --set " + "a." * 5000 + "b=1", "bad --set"),
        ("sample model.safetensors test.nc --members 10000000 --rollout 1000000", "of disk"),
        ("simulate shear-layer --samples 1 --size 4096", "lower --size"),
        ("diagnose model.safetensors --on test.nc --members 1024", "lower --members"),
    ],
    ids=lambda text: text[:50],
)
def test_an_option_past_a_limit_is_refused_in_little_memory(files, tmp_path, command, cause):
    words = [*command.split(), "-o", tmp_path / "out"]
    status, _, err = Command(words, files, partial(cap_memory, 512)).wait(30)
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err
