"""What an output holds, its format, and its one writer."""

import warnings

import pytest
import xarray as xr

import eddycast as ec


@pytest.fixture
def model(files):
    return ec.load(files / "model.safetensors")


@pytest.mark.parametrize("output", [None, "e.nc"])
def test_an_ensemble_records_its_warnings_without_folders(files, model, tmp_path, output):
    source = tmp_path / "my private runs" / "seen.nc"
    source.parent.mkdir()
    source.write_bytes((files / "train.nc").read_bytes())
    model.training["unfinished"] = True
    with pytest.warns(ec.InputWarning) as given:
        drawn = model.sample(source, members=1, output=output and tmp_path / output)
    said = [str(x.message) for x in given if x.category is ec.InputWarning]
    assert str(source) in said[1]
    assert drawn.attrs["warnings"].splitlines() == [
        said[0],
        said[1].replace(str(source), "seen.nc"),
    ]
    with warnings.catch_warnings(action="ignore"):
        assert model.sample(source, members=1).attrs["warnings"] == drawn.attrs["warnings"]


def test_an_ensemble_without_warnings_has_no_such_attribute(files, model):
    assert "warnings" not in model.sample(xr.load_dataset(files / "test.nc"), members=1).attrs
