"""Public files as users bring them, with values that were computed apart from eddycast."""

import eccodes
import numpy as np
import pytest
import xarray as xr
from helpers import quick

import eddycast as ec
from eddycast.io.options import DataOptions
from eddycast.io.reader import read

STORM = ("Ustorm.cdf", "Vstorm.cdf")
# Files, field, shape, valid cells, mean, std, element [1, 10, 20], pairs, periodic axes.
CASES = [
    (
        ["A1B_north_america.nc"],
        "air_temperature",
        [240, 37, 49],
        435120,
        286.477636,
        10.5986715,
        295.157501,
        239,
        [],
    ),
    (
        ["ostia_monthly.nc"],
        "surface_temperature",
        [54, 18, 432],
        308934,
        300.808438,
        1.97845852,
        np.nan,
        53,
        ["longitude"],
    ),
    (STORM, "u", [64, 33, 36], 61696, 2.72183742, 6.16235127, 2.79142570, 59, []),
    (STORM, "v", [64, 33, 36], 59768, 0.0530158593, 6.64224106, 9.00863647, 59, []),
    (["absolute.nc"], "tem", [12, 36, 72], 31104, 4.6583044, 21.8719366, 3.7, 11, ["lon"]),
    (
        ["snapshots_s1_p0.h5"],
        "v",
        [23, 32, 32],
        23552,
        0.472940708,
        0.352316372,
        0.245457570,
        22,
        [],
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_a_real_file_gives_its_values_and_comes_back_on_its_own_grid(real_data, tmp_path, case):
    files, field, shape, valid, mean, std, probe, pairs, periodic = case
    paths = [real_data / file for file in files]
    found = ec.inspect(paths)
    values = found["fields"][field]
    assert (values["shape"], values["valid"]) == (shape, valid)
    assert (values["mean"], values["std"]) == pytest.approx((mean, std))
    assert (found["pairs"], found["periodic"]) == (pairs, periodic)
    series = read(paths, DataOptions(fields=(field,)))
    assert series.read(0, 0, 1)[0, 0, 0, 0, 10, 20] == pytest.approx(probe, nan_ok=True)

    quick(paths).sample(paths, members=2, output=tmp_path / "e.nc").close()
    drawn, stored = xr.load_dataset(tmp_path / "e.nc")[field], series.dataset[field]
    assert drawn.dims == ("case", "member", "time", *stored.dims[1:])
    assert drawn.attrs.get("units") == stored.attrs.get("units")
    np.testing.assert_array_equal(drawn[0, 1, 0].isnull(), stored[-1].isnull())
    for axis in stored.dims[1:]:
        np.testing.assert_array_equal(drawn[axis], stored[axis])


def test_dedalus_output_is_timed_by_the_simulations_clock(real_data):
    found = ec.inspect(real_data / "snapshots_s1_p0.h5")
    assert (found["last_time"], found["scalar_inputs"]) == ("202", ["lead time"])


def test_era5_in_grib_has_the_values_that_eccodes_decodes(real_data, tmp_path):
    path, stored = real_data / "era5-2mt-2019-03-uk.grib", []
    with path.open("rb") as file:
        while message := eccodes.codes_grib_new_from_file(file):
            stored.append(eccodes.codes_get_values(message).reshape(33, 49))
            eccodes.codes_release(message)
    found = ec.inspect(path)
    assert (found["fields"]["t2m"]["shape"], found["pairs"]) == ([744, 33, 49], 743)
    assert found["fields"]["t2m"]["mean"] == pytest.approx(np.mean(stored))
    picks = np.array([700, 3, 311, 3])
    np.testing.assert_allclose(read(path).read(times=picks)[0, 0, :, 0], np.take(stored, picks, 0))
    drawn = quick(path, frames=":48").sample(path, members=2, output=tmp_path / "e.nc")
    assert drawn.t2m.shape == (1, 2, 1, 33, 49)
