"""The whole-field scores and everything else that a report shows."""

import numpy as np
import pytest
import scoringrules
import torch
from helpers import ensemble_of
from hypothesis import given
from hypothesis import strategies as st
from smooth_fields import draw

import eddycast as ec
from eddycast.metrics.fields import energy_score, structure_function, variogram_score
from eddycast.metrics.spectra import energy_spectrum


def test_the_verdict_says_down_to_which_scale_the_spectrum_holds():
    modes = np.fft.fft2(draw(0))
    k = np.abs(np.fft.fftfreq(24, 1 / 24))
    cut = np.fft.ifft2(modes * np.where(k[:, None] + k > 6, 0.5, 1)).real
    sentences = ec.evaluate(ensemble_of(cut), ensemble_of(draw(1)))["verdict"]["sentences"]
    assert "down to shell 6, or waves of about 4 cells" in sentences[-1]


def test_a_second_draw_is_calibrated_and_at_the_floor():
    scores = ec.evaluate(ensemble_of(draw(0)), ensemble_of(draw(1)))
    details, own = scores["details"]["u"], scores["fields"]["u"]
    assert details["rank_histogram"] == pytest.approx([1 / 17] * 17, rel=0.25)
    assert details["coverage"]["observed"] == pytest.approx(
        details["coverage"]["nominal"], abs=0.02
    )
    for key in ("energy_score", "variogram_score", "rmse"):
        assert own[key] == pytest.approx(own["noise_floor"][key], rel=0.02)
        low, high = scores["intervals"]["fields"]["u"][key]
        assert 0.9 * own[key] < low < own[key] < high < 1.1 * own[key]


def test_the_energy_and_variogram_scores_agree_with_scoringrules():
    members, truths = draw(0, 7)[0, :, 0, :5, :9], draw(1, 3)[0, :, 0, :5, :9]
    ours, theirs = torch.tensor(members), torch.tensor(truths)
    forecasts, outcomes = np.tile(members.reshape(1, 7, -1), (3, 1, 1)), truths.reshape(3, -1)
    expected = scoringrules.es_ensemble(outcomes, forecasts, estimator="fair", backend="numpy")
    assert energy_score(ours, theirs) == pytest.approx(expected.mean() / np.sqrt(45))
    dy, dx = (np.abs(x.ravel()[:, None] - x.ravel()) for x in np.indices((5, 9)))
    weights = (dy * dx == 0) & np.isin(dy + dx, (1, 2, 4, 8))
    weights = np.tile(weights / weights.sum(), (3, 1, 1))
    expected = scoringrules.vs_ensemble(outcomes, forecasts, weights, p=0.5, backend="numpy")
    assert variogram_score(ours, theirs) == pytest.approx(expected.mean())


@given(st.integers(4, 40), st.integers(0, 99))
def test_the_structure_function_follows_from_the_spectrum(size, seed):
    members = torch.tensor(np.random.default_rng(seed).normal(size=(3, size)))
    energy, lags = energy_spectrum(members).numpy(), range(1, size // 2 + 1)
    waves = np.cos(2 * np.pi * np.outer(lags, np.arange(len(energy))) / size)
    np.testing.assert_allclose(structure_function(members, lags, [True]), 4 * (1 - waves) @ energy)


def test_users_name_their_own_quantities():
    values, axis = draw(0), np.linspace(0, 2.3, 24)
    data = ensemble_of(values).assign_coords(x=axis, y=axis)
    texts = ["gust=max(u, x=0.45:1.05) > 2", "value(u, y=0.31, x=0.7)"]
    gust, probe = (
        x["cases"][1]["ensemble"]
        for x in ec.evaluate(data, data, quantities=texts)["quantities"][:2]
    )
    assert gust["chance"] == (values[1, ..., 5:11].max((1, 2, 3)) > 2).mean()
    assert probe["quantiles"][20] == pytest.approx(np.median(values[1, :, 0, 3, 7]))
    energy = ec.evaluate(data, data, quantities={"energy": lambda x: (x.u**2).mean(["y", "x"])})
    assert energy["quantities"][0]["cases"][0]["reference"]["mean"] == pytest.approx(
        (values[0] ** 2).mean()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max u", "write it as"),
        ("max(w)", "unknown field 'w'"),
        ("max(u, x=99)", "no cell lies at x=99"),
        ("value(u, x=1)", "one place on each"),
        ("mean(u) > big", "write it as"),
    ],
)
def test_a_bad_quantity_is_named(text, message):
    data = ensemble_of(draw(0, 2))
    with pytest.raises(ec.InputError, match=message):
        ec.evaluate(data, data, quantities=text)


def test_broken_laws_are_measured():
    truth = ec.simulate("shear-layer", cases=1, members=3, size=16)
    wrong = truth.isel(time=[1]).assign_coords(start_time=("case", [0.0]))
    wrong["ux"] = wrong.ux + 0.1 + np.sin(2 * np.pi * wrong.x)
    laws = {(x["measure"], x["of"]): x for x in ec.evaluate(wrong, truth, positive="uy")["physics"]}
    assert (
        laws["divergence", "ux, uy"]["reference"]
        < 1e-5
        < 0.1
        < laws["divergence", "ux, uy"]["ensemble"]
    )
    assert laws["drift", "ux"]["ensemble"] == pytest.approx(
        0.1 / float(abs(truth.ux[:, :, 0]).mean()), rel=0.1
    )
    assert laws["drift", "uy"]["ensemble"] < 1e-5
    assert laws["least", "uy"]["ensemble"] == wrong.uy.min()
