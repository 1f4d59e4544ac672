"""The statistics of single members, and the verdict on members that are only noise."""

import numpy as np
import pytest
import scipy.stats
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.metrics.classifier import classifier_test
from eddycast.metrics.structure import field_statistics, flatness

SIZE = 24
K = np.fft.fftfreq(SIZE)


def vortices(rng, cases, members):
    """Stream functions `(case, member, y, x)` of four small vortices, in Fourier space."""
    y, x = rng.uniform(0, SIZE, (2, cases, members, 4, 1, 1))
    signs = np.array([1, -1, 1, -1])[:, None, None]
    modes = (signs * np.exp(-2j * np.pi * (K[:, None] * y + K * x))).sum(2)
    return modes * np.exp(-20 * (K[:, None] ** 2 + K**2))


def scrambled(rng, modes):
    """The same spectrum, with random phases."""
    return modes * np.exp(1j * np.angle(np.fft.fft2(rng.normal(size=modes.shape))))


def velocity(modes):
    u, v = (np.fft.ifft2(1j * k * modes).real[:, :, None] for k in (K[:, None], -K))
    dims = "case", "member", "time", "y", "x"
    return xr.Dataset({"u": (dims, u), "v": (dims, v)}, {"time": [1.0]})


def rows_of(scores):
    return {(x["of"], x["statistic"]): x for x in scores["structure"]["statistics"]}


@given(st.integers(0, 1000))
def test_flatness_is_the_kurtosis_of_centred_values(seed):
    values = np.random.default_rng(seed).standard_t(5, (3, 50))
    values -= values.mean(1, keepdims=True)
    np.testing.assert_allclose(flatness(values), scipy.stats.kurtosis(values, 1, fisher=False))


def test_a_front_has_its_exact_statistics_whatever_the_empty_cells_hold():
    field, valid = np.zeros((1, 2, 12)), np.ones((2, 12), bool)
    field[..., 6:], field[:, 1], valid[1] = 2.0, 1e9, False
    found = {key: x.item() for key, x in field_statistics(field, valid).items()}
    assert found == pytest.approx(
        {"gradient_rms": (4 / 11) ** 0.5, "gradient_median": 0, "gradient_99th_percentile": 2}
        | {"gradient_peak": 2, "gradient_flatness": 11, "increment_flatness": 2}
        | {"peak_above_mean": 1, "trough_below_mean": 1, "mean": 1, "variance": 1}
    )


@pytest.mark.parametrize(("shift", "scale", "auc"), [(0, 1, 0.5), (1, 1, 0.760), (0, 3, 0.795)])
def test_the_classifier_has_the_best_area_for_two_gaussians(shift, scale, auc):
    """The areas are Φ(shift / √2) and 2 arctan(scale) / π."""
    rng, rows = np.random.default_rng(0), np.arange(8000)
    features, is_outcome = rng.normal(size=(8000, 3)), rows >= 4000
    features[is_outcome, 0] = shift + scale * features[is_outcome, 0]
    assert classifier_test(features, is_outcome, rows % 2 == 1)["auc"] == pytest.approx(
        auc, abs=0.02
    )


@pytest.mark.parametrize(("cases", "outcomes"), [(2, 16), (16, 1)])
def test_noise_with_the_flows_spectrum_is_unrealistic_and_the_flow_is_not(cases, outcomes):
    rng = np.random.default_rng(0)
    truth, own = velocity(vortices(rng, cases, outcomes)), vortices(rng, cases, 16)
    right, noise = (ec.evaluate(velocity(x), truth) for x in (own, scrambled(rng, own)))
    assert not any(x["is_off"] for x in rows_of(right).values())
    found = right["structure"]["classifier"]
    assert abs(found["auc"] - 0.5) < 3 * found["standard_error"]
    assert "do not look like the flow: the " in " ".join(noise["verdict"]["sentences"])
    assert noise["structure"]["classifier"]["auc"] > 0.95
    row = rows_of(noise)["vorticity", "flatness"]
    assert row["is_off"]
    assert row["ensemble"]["mean"] == pytest.approx(3, abs=0.3)


def test_a_large_offset_in_float64_changes_no_finding():
    rng = np.random.default_rng(0)
    truth, own = (
        velocity(x)[["u"]] for x in (vortices(rng, 2, 16), scrambled(rng, vortices(rng, 2, 16)))
    )
    plain, moved = (ec.evaluate(3 * own + offset, truth + offset) for offset in (0, 1e5))
    assert len(plain["verdict"]["sentences"]) == len(moved["verdict"]["sentences"])
    assert plain["verdict"]["defect"] == moved["verdict"]["defect"] == "wide"
    assert rows_of(moved)["u", "gradient_flatness"]["is_off"]


def test_an_energy_that_varies_too_much_is_named():
    rng = np.random.default_rng(0)
    truth, own = (velocity(vortices(rng, 2, 32)) for _ in range(2))
    truth, own = (x / np.sqrt((x.u**2 + x.v**2).mean(["y", "x"]) / 2) for x in (truth, own))
    factors = xr.DataArray(rng.normal(1, 0.02, 32), dims="member")
    scores = ec.evaluate(own * factors, truth)
    assert [key for key, x in rows_of(scores).items() if x["is_off"]] == [("velocity", "energy")]
    deviation = rows_of(scores)["velocity", "energy"]["ensemble"]["deviation"]
    assert deviation == pytest.approx(float((factors**2).std(ddof=1)))
    assert scores["verdict"]["defect"] == "unrealistic"
    assert "the energy of velocity varies by" in scores["verdict"]["sentences"][0]


def test_the_noise_floor_is_the_scatter_of_a_perfect_ensembles_error():
    rng, scores = np.random.default_rng(0), []
    for _ in range(6):
        found = ec.evaluate(*(velocity(vortices(rng, 2, count)) for count in (8, 16)))
        scores += [
            (x["ensemble"]["mean"] - x["reference"]["mean"]) / x["noise_floor"]
            for key, x in rows_of(found).items()
            if key[1] != "mean"
        ]
    assert 0.7 < np.std(scores) < 1.3


def test_members_with_far_too_much_fine_scale_energy_are_not_told_that_their_spectrum_holds():
    rng = np.random.default_rng(0)
    truth, own = (
        velocity(vortices(rng, 1, count) * (np.hypot(K[:, None], K) < 0.2)) for count in (1, 8)
    )
    noise = rng.normal(size=own.u.shape) * 1e-5 * rng.lognormal(0, 1, (8, 1, 1, 1))
    sentences = ec.evaluate(own + noise, truth + 1e-4 * noise[:, :1])["verdict"]["sentences"]
    assert "at every scale" not in " ".join(sentences)
