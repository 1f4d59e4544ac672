import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import TINY, same_weights, trajectory, waves, write
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import eddycast as ec
from eddycast.model.file import FORMAT_VERSION, checksum

STORED = Path(__file__).parents[1] / "stored"


def assert_as_stored(drawn, version, kind=""):
    """An ensemble may have gained labels since, and must have lost or changed nothing."""
    stored = xr.load_dataset(STORED / f"ensemble-v{version}{kind}.nc")
    gained = set(drawn.coords) - set(stored.coords)
    xr.testing.assert_allclose(
        drawn.drop_vars(gained), stored, atol=1e-4, rtol=0 if version > 3 else 1e-5
    )


def test_a_moved_model_gives_the_same_samples_in_a_new_process(tmp_path):
    data = trajectory() + 1e5
    model = ec.train(data, steps=10, **TINY)
    model.save(tmp_path / "a.safetensors")
    shutil.move(tmp_path / "a.safetensors", tmp_path / "b.safetensors")
    write(data.isel(time=[-1]), tmp_path / "last.nc")
    command = [sys.executable, "-m", "eddycast", "sample", "b.safetensors", "last.nc", "-o", "e.nc"]
    subprocess.run(command, cwd=tmp_path, check=True)
    drawn = xr.load_dataset(tmp_path / "e.nc")
    xr.testing.assert_equal(
        drawn.drop_vars("source_file"), model.sample(data).drop_vars("source_file")
    )
    assert abs(drawn.u - 1e5).max() < 10


def test_files_of_format_version_1_still_give_their_samples():
    drawn = ec.load(STORED / "model-v1.safetensors").sample(STORED / "data-v1.nc", members=2)
    assert_as_stored(drawn, 1)
    assert ec.inspect(STORED / "data-v1.nc")["periodic"] == ["y", "x"]


def test_a_stored_damping_and_perturbation_still_give_their_samples():
    model = ec.load(STORED / "model-v4-damped.safetensors")
    assert_as_stored(model.sample(waves(runs=2, seed=1), members=2, rollout=3), 4, "-damped")


def with_header(source, target, change):
    with safe_open(source, "pt") as file:
        header = json.loads(file.metadata()["eddycast"])
    del header["checksum"]
    change(header)
    header["checksum"] = checksum(header, load_file(source))
    save_file(load_file(source), target, {"eddycast": json.dumps(header)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(format_version=99), "format version is 99; upgrade"),
        (lambda header: header.pop("schema"), "damaged"),
        (
            lambda header: header["options"]["network"].update(widths=[2048] * 2, encoder=[16] * 2),
            "damaged",
        ),
    ],
)
def test_a_header_that_cannot_be_used_is_named(files, tmp_path, change, message):
    with_header(files / "model.safetensors", tmp_path / "m.safetensors", change)
    with pytest.raises(ec.InputError, match=f"m.safetensors: .*{message}"):
        ec.load(tmp_path / "m.safetensors")


def test_a_pickle_is_never_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "m.pt").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(ec.InputError, match="not an eddycast model"):
        ec.load(tmp_path / "m.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "test.nc"])
def test_a_half_written_file_is_refused(files, tmp_path, name):
    whole = (files / name).read_bytes()
    for length in [0, *np.random.default_rng(0).integers(len(whole), size=10)]:
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(ec.InputError, match=f"{name}: cannot be read"):
            ec.inspect(tmp_path / name)


def test_files_of_format_version_2_still_give_their_samples():
    """This model has a mask, a linear forecast, a static field, history and a positive field."""
    model = ec.load(STORED / "model-v2.safetensors")
    drawn = model.sample(STORED / "data-v2.nc", members=2, rollout=2)
    assert_as_stored(drawn, 2)


def test_files_of_format_version_3_still_give_their_samples():
    """This rectified flow has a parameter, the lead time as an input, and a gas's laws."""
    model = ec.load(STORED / "model-v3.safetensors")
    drawn = model.sample(STORED / "data-v3.nc", members=2)
    assert_as_stored(drawn, 3)


def test_files_of_format_version_4_still_give_their_samples():
    """This model has a mask, a small signal on a large offset, and a field that never changes."""
    model = ec.load(STORED / "model-v4.safetensors")
    assert_as_stored(model.sample(STORED / "data-v4.nc", members=2, rollout=2), 4)


@pytest.mark.filterwarnings("ignore:.*was trained on")
def test_files_of_format_version_5_still_give_their_samples():
    """The first UNet has tiles and a growing perturbation, and the second weights for each cell."""
    model = ec.load(STORED / "model-v5.safetensors")
    assert_as_stored(model.sample(STORED / "data-v5.nc", start=0, members=2, rollout=3), 5)
    model = ec.load(STORED / "model-v5-3d.safetensors")
    assert_as_stored(model.sample(trajectory(10, (3, 4, 5)), start=0, members=2), 5, "-3d")


def test_files_of_format_version_6_still_give_their_samples():
    """This model has a dense encoder over a kernel forecast."""
    model = ec.load(STORED / "model-v6.safetensors")
    assert_as_stored(model.sample(STORED / "data-v6.nc", members=2), 6)


def test_files_of_format_version_7_still_give_their_samples():
    """This model has shot noise along a periodic axis and another, a mask, and held integrals."""
    model = ec.load(STORED / "model-v7.safetensors")
    assert_as_stored(model.sample(STORED / "data-v7.nc", members=2), 7)


def test_files_of_format_version_8_still_give_their_samples():
    """This record has a climatology, modes, forcing, rain, a direction, land and a hole."""
    model = ec.load(STORED / "model-v8.safetensors")
    assert_as_stored(model.sample(STORED / "data-v8.nc", start=-3, members=2, rollout=2), 8)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_version_has_a_stored_model_that_loses_nothing_when_saved_again(tmp_path, version):
    path = STORED / f"model-v{version}.safetensors"
    with safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["eddycast"])["format_version"] == version
    ec.load(path).save(tmp_path / "again")
    assert ec.inspect(tmp_path / "again") == ec.inspect(path)
    assert same_weights(ec.load(tmp_path / "again"), ec.load(path))
