"""GRIB files, written here with ecCodes."""

import sys

import eccodes
import numpy as np
import pytest
from gribs import PATTERN, message

import eddycast as ec
from eddycast.io.formats.grib import open_grib
from eddycast.io.metadata import metadata_of


def write(path, messages):
    path.write_bytes(b"".join(messages))
    return path


@pytest.mark.parametrize(("name", "edition"), [("a.grib", 1), ("a.grb2", 2), ("gfs.f000", 2)])
def test_winds_and_temperature_at_their_own_heights_are_all_fields(tmp_path, name, edition):
    write(tmp_path / name, (message(x, h, h, edition) for h in range(4) for x in ("10u", "2t")))
    found = ec.inspect(tmp_path)
    assert (list(found["fields"]), found["pairs"]) == (["u10", "t2m"], 3)
    assert found["fields"]["t2m"]["mean"] == pytest.approx(11)
    assert [x.name for x in tmp_path.iterdir()] == [name]


def test_an_index_file_is_never_read(tmp_path, monkeypatch):
    import cfgrib

    path = write(tmp_path / "a.grib", (message("2t", hour) for hour in range(3)))
    cfgrib.open_file(path)
    assert list(tmp_path.glob("*.idx"))
    monkeypatch.setattr("pickle.load", lambda _: pytest.fail("a pickle was loaded"))
    assert ec.inspect(tmp_path)["pairs"] == 2


def test_no_hypercube_is_lost(tmp_path):
    levels = {"t": (500, 850, 1000), "q": (850, 1000)}
    aloft = [
        message(name, hour, level + hour, typeOfLevel="isobaricInhPa", level=level)
        for name in levels
        for level in levels[name]
        for hour in range(6)
    ]
    ground = [message("t", hour, typeOfLevel="surface") for hour in range(6)]
    others = [message("lsm", 0), message("msl", 30), message("msl", 31), message("msl", 32)]
    found = open_grib(write(tmp_path / "a.grib", aloft + ground + others + ground[:1]))
    assert {name: x.shape[:-2] for name, x in found.items()} == {
        "t_isobaricInhPa": (6, 3),
        "t_surface": (6,),
        "q": (6, 2),
        "lsm": (),
    }
    assert set(metadata_of(found, "skipped")) == {"msl", "part of t_surface"}
    picked = found.q.isel(time=[4, 1, 4], latitude=[3, 0], longitude=2).values
    expected = np.add.outer(np.add.outer([4, 1, 4], [1000, 850]), PATTERN[[3, 0], 2])
    np.testing.assert_allclose(picked, expected, atol=0.01)


def test_forecast_fields_join_analyses_at_their_valid_times(tmp_path):
    analyses = [message("2t", hour, edition=1) for hour in range(1, 6)]
    gusts = [message("i10fg", t, t + s, 1, step=s) for t in (0, 3) for s in (1, 2, 3) if t + s < 6]
    found = open_grib(write(tmp_path / "a.grib", gusts + analyses))
    assert found.i10fg.dims == found.t2m.dims
    np.testing.assert_allclose(found.i10fg[:, 0, 0], range(1, 6), atol=0.01)


def test_an_ensemble_keeps_its_control_run_and_its_clocks(tmp_path):
    messages = (
        message("2t", t, 100 * n + t + s, 1, dataType="pf" if n else "cf", number=n, step=s)
        for n in range(3)
        for t in (0, 12)
        for s in (0, 6)
    )
    found = open_grib(write(tmp_path / "a.grib", messages))
    assert found.t2m.dims == ("number", "time", "step", "latitude", "longitude")
    np.testing.assert_allclose(found.t2m[:, 1, 1, 0, 0], [18, 118, 218], atol=0.01)
    assert found.step.attrs["units"] == "hours"
    assert found.valid_time[1, 1] - found.time[0] == 18 * 3600


def test_a_reduced_grid_is_not_taken_for_a_line(tmp_path):
    handle = eccodes.codes_grib_new_from_samples("reduced_gg_pl_32_grib2")
    with pytest.raises(ec.InputError, match=r"reduced_gg.*regular grid"):
        ec.inspect(write(tmp_path / "a.grib", [eccodes.codes_get_message(handle)]))


def test_without_cfgrib_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cfgrib", None)
    with pytest.raises(ec.InputError, match=r"\[grib\]"):
        ec.inspect(write(tmp_path / "a.grib", [message("2t", 0)]))


@pytest.mark.parametrize("place", [0, 17])
def test_a_message_with_a_damaged_start_or_section_length_is_refused(tmp_path, place):
    messages = [bytearray(message("2t", hour)) for hour in range(4)]
    messages[1][place] ^= 1
    with pytest.raises(ec.InputError, match="damaged"):
        ec.inspect(write(tmp_path / "a.grib", messages))


def test_bulletin_headings_and_padding_are_passed_over(tmp_path):
    messages = (b"HTXA50 ECMF 010000\r\r\n" + message("2t", hour) + bytes(9) for hour in range(4))
    write(tmp_path / "bulletins", messages)
    assert ec.inspect(tmp_path)["pairs"] == 3
