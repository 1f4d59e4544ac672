"""Long-time statistics against mathematics, and what the verdict makes of them."""

import json
import tracemalloc

import numpy as np
import pytest
import torch
import xarray as xr
from scipy import ndimage, signal, stats

import eddycast as ec
from eddycast.cli.printing import print_scores
from eddycast.distributed.world import World
from eddycast.evaluation.evaluation import Evaluation
from eddycast.evaluation.long_time import periods
from eddycast.evaluation.options import EvaluateOptions
from eddycast.reporting import page

X = np.arange(24) / 24


def dataset(first, **fields):
    """Fields are `([case,] member, time, x)`, in steps of 0.5 from step `first` on."""
    shape = next(iter(fields.values())).shape
    dims, time = ("case", "member", "time", "x")[-len(shape) :], np.arange(shape[-2]) + first
    data = xr.Dataset({k: (dims, x) for k, x in fields.items()}, {"time": 0.5 * time})
    return data.assign_coords(start_time=0.0) if first else data


def red(*shape, seed=0, memory=0.7):
    """Return AR(1) series of unit variance along the last axis but one."""
    noise = np.random.default_rng(seed).normal(size=(*shape[:-2], shape[-2] + 50, shape[-1]))
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=-2)[..., 50:, :]


def wave(steps, frequency=0.173, phase=0.0, first=1, members=1):
    angle = 2 * np.pi * (frequency * (first + np.arange(steps))[:, None] - 2 * X) + phase
    return np.tile(1 + X + (0.5 + X) * np.sin(angle), (members, 1, 1))


def opened(ensemble, reference, **options):
    settings = EvaluateOptions.parse(options)
    return Evaluation.open(ensemble, reference, None, settings, World(torch.device("cpu")))


def statistics(ensemble, reference, **options):
    return opened(ensemble, reference, **options).long_time


def test_the_errors_are_those_of_numpy_and_scipy(monkeypatch):
    monkeypatch.setattr(periods, "BLOCK_VALUES", 1000)
    ours = 300 + 1.2 * red(2, 3, 150, 24) + X
    theirs = 300 + red(2, 1, 101, 24, seed=1) + 2 * X
    ours[1] += ours[0]
    theirs[1] += theirs[0]
    theirs[..., 5], theirs[:, :, 90] = np.nan, np.nan
    sides = dataset(1, u=ours[0], v=ours[1]), dataset(0, u=theirs[0], v=theirs[1])
    found = statistics(*sides, spin_up=20, probes="tip:x=7").scores
    a = np.delete(ours[:, :, 20:], 5, -1).reshape(2, -1, 23)
    b = np.delete(np.delete(theirs[:, 0], 90, 1)[:, 21:], 5, -1)

    def error(measure, less=0.0):
        return np.linalg.norm(measure(a) - measure(b)) / np.linalg.norm(measure(b) - less)

    own, (probe,) = found["fields"]["u"], found["by_run"][0]["probes"]
    assert (found["steps"], found["by_run"][0]["reference_frames"]) == ([21, 150], 79)
    assert own["mean_error"] == pytest.approx(error(lambda x: x[0].mean(0)))
    assert own["mean_pattern_error"] == pytest.approx(error(lambda x: x[0].mean(0), b[0].mean()))
    assert own["variance_error"] == pytest.approx(error(lambda x: x[0].var(0)))
    stress = error(lambda x: (x[0] * x[1]).mean(0) - x[0].mean(0) * x[1].mean(0))
    assert found["covariances"]["u_v"]["covariance_error"] == pytest.approx(stress)
    distance = stats.wasserstein_distance(a[0].ravel(), b[0].ravel()) / b[0].std()
    assert own["distribution_error"] == pytest.approx(distance, rel=0.01)
    assert probe["name"] == "tip"
    assert probe["fields"]["v"]["series"]["ensemble"] == ours[1, 0, 20:, 7].tolist()
    assert probe["fields"]["u"]["std"]["reference"] == pytest.approx(b[0, :, 6].std())


def ratios_to_floors(found):
    rows = [found["fields"]["u"], *found["covariances"].values()]
    return {k: x[k] / floor for x in rows for k, floor in x["noise_floor"].items() if floor}


@pytest.mark.parametrize(("members", "steps"), [(1, 120), (3, 400)])
def test_a_second_chaotic_run_scores_its_floor(members, steps):
    ours, theirs = red(2, 24, members, steps, 24), red(2, 24, 1, 400, 24, seed=1)
    sides = (dataset(n, u=x[0] + X, v=x[0] + x[1]) for n, x in ((1, ours), (0, theirs)))
    found = statistics(*sides, match="order")
    ratios = ratios_to_floors(found.scores)
    assert len(ratios) == 9
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), rel=0.3)
    assert found.is_judged
    assert not found.failures


def test_a_second_periodic_run_scores_its_floor_which_is_small():
    frequencies, phases = np.random.default_rng(0).uniform((0.05, 0), (0.22, 6), (24, 2)).T
    ours = np.array([wave(900, *x) for x in zip(frequencies, phases, strict=True)])
    theirs = np.array([wave(300, x, first=0) for x in frequencies])
    found = statistics(dataset(1, u=ours), dataset(0, u=theirs), match="order").scores
    ratios = ratios_to_floors(found)
    assert all(0.5 < ratios[key] < 2 for key in ("mean_error", "variance_error"))
    assert found["fields"]["u"]["noise_floor"]["variance_error"] < 0.01
    peaks = [run["fields"]["u"]["peak_frequency"]["ensemble"] for run in found["by_run"]]
    np.testing.assert_allclose(peaks, frequencies / 0.5, rtol=1e-3)


def test_a_sample_of_cells_stands_for_a_large_grid_with_a_small_wake():
    size = np.where(np.arange(6000) < 60, 1, 0.01)
    ours, theirs = size * red(1, 100, 6000, memory=0), size * red(1, 101, 6000, seed=1, memory=0)
    floors = statistics(dataset(1, u=ours), dataset(0, u=theirs)).scores["fields"]["u"][
        "noise_floor"
    ]
    assert floors["mean_rms_error"] == pytest.approx(np.sqrt(np.mean(size**2) * 2 / 90), rel=0.15)


def test_shells_with_no_energy_count_only_once_noise_piles_up_in_them():
    def error(noise):
        ours, theirs = (np.sin(2 * np.pi * (X - 0.173 * np.arange(200)[:, None]))[None],) * 2
        ours = ours + noise * red(1, 200, 24)
        found = statistics(dataset(1, u=ours), dataset(0, u=theirs)).scores
        return found["fields"]["u"]["spectrum_error"]

    assert error(1e-3) < 1e-3 < 1 < error(0.1)


def test_a_model_with_longer_steps_is_compared_at_its_own_step():
    ensemble = dataset(1, u=wave(600, 0.05)).isel(time=slice(2, None, 3))
    (run,) = statistics(ensemble, dataset(0, u=wave(400, 0.05, first=0))).scores["by_run"]
    assert run["time_step"] == 1.5
    assert list(run["fields"]["u"]["peak_frequency"].values()) == pytest.approx([0.1] * 2, rel=1e-3)


def test_memory_does_not_grow_with_the_length(monkeypatch):
    monkeypatch.setattr(periods, "BLOCK_VALUES", 2**14)
    peaks = []
    for steps in (1500, 6000):
        evaluation = opened(dataset(1, u=red(1, steps, 128)), dataset(0, u=red(1, steps, 128)))
        tracemalloc.start()
        assert evaluation.long_time.periods
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def smooth(x):
    return ndimage.gaussian_filter1d(x, 0.8, axis=-1, mode="wrap")


@pytest.mark.parametrize(
    ("defect", "plant"),
    [
        ("biased", lambda x: x + 0.5),
        ("narrow", lambda x: 0.7 * x),
        ("wide", lambda x: 1.3 * x),
        ("blurred", lambda x: smooth(x) / smooth(x).std()),
        ("unrealistic", lambda x: np.random.default_rng(0).permutation(x, axis=1)),
    ],
)
def test_a_planted_defect_is_named(defect, plant):
    found = statistics(dataset(1, u=plant(red(2, 600, 24))), dataset(0, u=red(1, 600, 24, seed=1)))
    assert found.failures[0].defect == defect


def test_true_runs_of_rain_are_seldom_given_a_defect():
    def rain(first, steps, seed):
        return dataset(first, u=np.expm1(1.5 * red(1, steps, 24, seed=seed).clip(0)))

    found = [statistics(rain(1, 500, 2 * i), rain(0, 300, 2 * i + 1)) for i in range(30)]
    assert all(x.is_judged for x in found)
    assert sum(bool(x.failures) for x in found) <= 1


def test_each_setting_is_judged_against_its_own_run():
    sizes = np.array([1, 2])[:, None, None, None]
    ours, theirs = sizes[::-1] * red(2, 1, 300, 24), sizes * red(2, 1, 300, 24, seed=1)
    found = statistics(dataset(1, u=ours), dataset(0, u=theirs), match="order")
    named = {(x.case, x.defect) for x in found.failures if x.statistic == "variance"}
    assert {(0, "wide"), (1, "narrow")} <= named


@pytest.mark.parametrize("kind", ["trend", "decay", "season"])
def test_a_reference_that_drifts_neither_condemns_nor_vouches(kind):
    def run(first, steps, seed):
        x, time = red(1, steps, 24, seed=seed), (first + np.arange(steps))[:, None] / 200
        drifted = {
            "trend": x + time,
            "decay": x * np.exp(-time),
            "season": x + 3 * np.cos(6 * time),
        }
        return dataset(first, u=drifted[kind])

    found = statistics(run(1, 900, 0), run(0, 200, 1))
    assert found.periods
    assert not found.is_judged
    assert not found.failures


def test_constant_and_steady_fields_hold():
    def side(first, seed):
        u = red(1, 100, 24, seed=seed)
        return dataset(first, u=u, zero=0 * u, level=0 * u + 300.1, steady=0 * u + X)

    found = statistics(side(1, 0), side(0, 1))
    assert found.is_judged
    assert not found.failures
    assert found.scores["fields"]["steady"]["variance_error"] is None
    assert found.scores["fields"]["level"]["mean_error"] == pytest.approx(0, abs=1e-12)


def drifting(frequency, steps=1000):
    return dataset(1, u=wave(steps, frequency, members=4) + 0.01 * red(4, steps, 24))


TRUE_WAVE = dataset(0, u=wave(300, first=0))


def test_a_flow_that_is_right_but_out_of_phase_is_told_so(capsys):
    scores = json.loads(json.dumps(ec.evaluate(drifting(0.175), TRUE_WAVE), allow_nan=False))
    verdict = scores["verdict"]
    assert (verdict["grade"], verdict["defect"], verdict["statistics_hold"]) == ("good", None, True)
    # The error is 2 sin(φ / 2) fluctuations, and passes 0.7 and 0.95 of them at these steps.
    assert 57 <= verdict["expired_at"] <= 80
    assert "statistics hold over steps 30 to 1000" in verdict["sentences"][0]
    assert scores["long_time"]["fields"]["u"]["peak_frequency_error"] == pytest.approx(
        2 / 173, 0.01
    )
    steps = [row["step"] for row in scores["by_lead"]]
    assert {1, 10, 100, 299} <= set(steps)
    assert len(steps) < 60
    print_scores(scores)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 50
    assert ["peak", "frequency,", "ensemble", "0.35"] in map(str.split, lines)


def test_a_wrong_strouhal_number_is_named():
    verdict = ec.evaluate(drifting(0.19, 200), TRUE_WAVE)["verdict"]
    assert (verdict["grade"], verdict["defect"]) == ("caution", "unrealistic")
    assert "peak frequency of u is 10% too high" in verdict["sentences"][0]


def test_a_chaotic_forecast_is_still_too_narrow_before_it_expires():
    truth = red(1, 300, 96, memory=0.9)
    angle = np.pi / 2 * np.tanh(np.arange(1, 300)[:, None] / 20)
    other = red(1, 300, 96, seed=1, memory=0.9)
    alike = np.cos(angle) * truth[:, 1:] + np.sin(angle) * other[:, 1:]
    alike = alike + 0.02 * red(8, 299, 96, seed=2)
    verdict = ec.evaluate(dataset(1, u=alike), dataset(0, u=truth))["verdict"]
    assert (verdict["defect"], verdict["statistics_hold"]) == ("narrow", True)
    assert verdict["expired_at"] > 1


@pytest.mark.parametrize("factor", [100, np.nan])
def test_a_blow_up_is_seen_at_any_step_and_after_the_reference_ends(factor):
    ensemble = drifting(0.173, 200)
    ensemble.u[2, 136:] *= factor
    verdict = ec.evaluate(ensemble, TRUE_WAVE)["verdict"]
    assert verdict["defect"] == "diverged"
    assert "at step 137" in verdict["sentences"][0]
    assert statistics(ensemble, TRUE_WAVE.isel(time=slice(100))).divergences[0].step == 136


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probes": "7"}, "write it as x=NUMBER"),
        ({"probes": "y=1"}, "unknown axis 'y'"),
        ({"probes": "x=99"}, "no cell lies at x=99"),
        ({"probes": "x=0"}, "has no value"),
        ({"spin_up": 90}, "need 64 even steps"),
    ],
)
def test_a_bad_probe_or_spin_up_is_named(options, message):
    with pytest.raises(ec.InputError, match=message):
        statistics(drifting(0.173, 100), TRUE_WAVE.where(TRUE_WAVE.x > 0), **options)


def test_the_report_shows_the_statistics_and_users_text_as_text(monkeypatch):
    monkeypatch.setattr(page, "MOST_TIMES", 1)
    ensemble, name = drifting(0.175, 130), r"<b>$\frac$"
    sides = (x.rename(u=name) for x in (TRUE_WAVE, ensemble))
    figures = ec.figures(*sides, probes=f"{name}:x=3")
    (scores,), text = figures.scores.values(), page.render("run", figures, [0])
    assert f"<td>{scores['long_time']['fields'][name]['variance_error']:#.3g}" in text
    assert "The peak frequency is 0.346 in the reference and 0.35 in" in text
    assert "<b>" not in text
    # This step is not among the scored ones.
    member = figures.maps(step=23).axes[1].lines[0]
    np.testing.assert_allclose(member.get_ydata(), TRUE_WAVE.u[0, 23])
