"""The verdict names a defect that is there, and no other."""

import json

import numpy as np
import pytest
import xarray as xr
from helpers import ensemble_of, quick, trajectory
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from smooth_fields import MEAN, blur, draw

import eddycast as ec
from eddycast.evaluation.intervals import Dependence, intervals
from eddycast.evaluation.matching import Match
from eddycast.evaluation.members import Members
from eddycast.evaluation.permutation import LeadTotals, PermutationTest, terms_of
from eddycast.evaluation.verdict import duration_text

DEFECTS = {
    "is biased": ("biased", lambda x: x + 0.7),
    "is biased: its mean": ("biased", lambda x: x + 0.4 * (np.roll(MEAN, 9, -1) - MEAN)),
    "is too narrow": ("narrow", lambda x: MEAN + 0.6 * (x - MEAN)),
    "is too wide": ("wide", lambda x: MEAN + 1.5 * (x - MEAN)),
    "is blurred": ("blurred", lambda x: blur(x, 1.5)),
    "is right at each point but wrong as a field": (
        "rough",
        lambda x: np.random.default_rng(0).permuted(x, axis=1),
    ),
    "shows no defect": (None, lambda x: x),
}


def verdict(ensemble, reference, **options):
    sides = (ensemble_of(x) if isinstance(x, np.ndarray) else x for x in (ensemble, reference))
    return ec.evaluate(*sides, **options)["verdict"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize(
    ("claim", "outcomes"), [(x, n) for x in DEFECTS for n in (1, 48) if n > 1 or "mean" not in x]
)
def test_a_planted_defect_is_named_in_the_opening_sentence(claim, outcomes):
    defect, plant = DEFECTS[claim]
    found = verdict(plant(draw(2)), draw(3, outcomes))
    assert found["sentences"][0].startswith(f"The ensemble {claim}")
    assert found["defect"] == defect
    assert found["grade"] == ("caution" if defect else "good" if outcomes > 1 else "unknown")


def test_fields_that_no_longer_vary_together_are_unrealistic():
    def both(a, b):
        return ensemble_of(a).assign(p=ensemble_of(b).u)

    ours, theirs = draw(0), draw(1)
    found = verdict(both(ours, np.roll(ours, 1, axis=1)), both(theirs, theirs))
    assert (found["defect"], found["grade"]) == ("unrealistic", "caution")


def match_of(ensemble, reference):
    return Match(0, 0, "", Members.of(ensemble), Members.of(reference), None, None)


@settings(max_examples=10)
@given(st.integers(2, 9), st.integers(2, 9), st.integers(0, 99))
def test_the_terms_are_the_moments_that_they_stand_for(members, outcomes, seed):
    ours, theirs = 50 + noise(members, 2, 5, 6, seed=seed), noise(outcomes, 2, 5, 6, seed=seed + 1)
    terms, gap = (
        terms_of(match_of(ours, theirs), members, outcomes, np.ones((5, 6))),
        ours.mean(0) - theirs.mean(0),
    )
    expected = [ours.var(0, ddof=1), theirs.var(0, ddof=1), gap**2]
    np.testing.assert_allclose(terms["variance"][0], np.mean(expected, axis=(2, 3)).T)
    np.testing.assert_allclose(terms["offset"][0], gap.mean((1, 2)))


@pytest.mark.parametrize(("cases", "outcomes"), [(1, 1), (1, 8), (4, 1)])
def test_a_perfect_ensemble_with_heavy_tails_is_seldom_given_a_defect(cases, outcomes):
    alarms = 0
    for trial in range(60):
        totals, test = LeadTotals(0), PermutationTest(["u"], 16, outcomes)
        for case, x in enumerate(np.exp(noise(cases, 16 + outcomes, 1, 6, seed=trial))):
            totals.add(case, terms_of(match_of(x[:16], x[16:]), 16, outcomes, np.ones(6)))
        test.add(0, totals, cases)
        alarms += bool(test.effects())
    assert alarms <= 3


def test_cases_that_share_their_errors_count_as_few():
    alarms = np.zeros(2)
    for trial in range(30):
        totals, errors = LeadTotals(0), np.repeat(noise(3, 1, 1, 8, seed=trial), 6, axis=0)
        for case, error in enumerate(errors):
            members = noise(16, 1, 8, seed=[trial, case, 1])
            totals.add(case, terms_of(match_of(members, error), 16, 1, np.ones(8)))
        for place, independent in enumerate((3, 18)):
            test = PermutationTest(["u"], 16, 1)
            test.add(0, totals, independent)
            alarms[place] += bool(test.effects())
    assert alarms[0] <= 2 < 15 < alarms[1]


def test_too_little_data_is_said_to_be_so():
    assert verdict(draw(0)[:1], draw(1, 1)[:1])["grade"] == "unknown"
    assert verdict(draw(0, 1), draw(1))["grade"] == "unknown"
    assert verdict(MEAN[:1] + 0.1 * (draw(0) - MEAN)[:1], draw(1, 1)[:1])["defect"] == "narrow"


@pytest.fixture(scope="module")
def solved():
    return ec.simulate("shear-layer", cases=2, members=24, size=16)


@pytest.mark.parametrize("declared", [True, False])
def test_velocities_from_different_members_break_the_physics(solved, declared):
    solved = solved if declared else solved.drop_attrs(deep=False)
    ours, theirs = solved.isel(member=slice(12), time=[1]), solved.isel(member=slice(12, None))
    assert verdict(ours, theirs)["defect"] is None
    found = verdict(ours.assign(uy=ours.uy.roll(member=1)), theirs)
    assert (found["grade"], found["defect"]) == ("bad", "unphysical")


def test_a_named_law_is_checked_between_walls():
    def curl(seed):
        stream = blur(noise(2, 12, 1, 16, 16, seed=seed), 2)
        u, v = np.gradient(stream, axis=-2), -np.gradient(stream, axis=-1)
        return ensemble_of(u).assign(w=ensemble_of(v).u)

    assert verdict(curl(0), curl(1), divergence_free="u,w")["defect"] is None
    mixed = curl(0).assign(w=curl(2).w)
    assert verdict(mixed, curl(1), divergence_free="u,w")["defect"] == "unphysical"


def test_negative_rain_breaks_the_physics():
    ours, theirs = np.abs(draw(0)), np.abs(draw(1))
    assert verdict(ours, theirs, positive="u")["defect"] is None
    assert verdict(ours - 1, theirs, positive="u")["defect"] == "unphysical"


def rollouts(errors, spread=None, cases=12, members=12):
    """Forecasts from time 0 of runs of white noise, with these errors at the lead times."""
    errors = np.array(errors)[:, None, None]
    truth = noise(cases, 1, len(errors) + 1, 8, 8)
    scatter = noise(cases, members, len(errors), 8, 8, seed=1)
    # The truth is the forecast's mean plus an error that is independent of that mean.
    share = 1 / (1 + errors**2)
    mean = share * (truth[:, :, 1:] + errors * noise(cases, 1, len(errors), 8, 8, seed=2))
    values = mean + (np.sqrt(1 - share) if spread is None else spread) * scatter
    ensemble = ensemble_of(values, 2.0 * np.arange(1, len(errors) + 1))
    past = ensemble_of(
        noise(40, 1, len(errors) + 1, 8, 8, seed=3), 2.0 * np.arange(len(errors) + 1)
    )
    return ensemble.assign_coords(start_time=0.0), ensemble_of(truth, past.time.values), past


def test_the_horizon_is_the_last_lead_time_that_beats_every_baseline():
    ensemble, truth, past = rollouts([0.2, 0.5, 1, 100, 100], members=24)
    found = verdict(ensemble, truth, climatology=past)
    assert (found["grade"], found["horizon"]) == ("good", 6)
    ensemble.u[:, :, 3:] += noise(12, 1, 2, 8, 8, seed=4)
    found = verdict(ensemble, truth, climatology=past)
    assert (found["grade"], found["defect"], found["horizon"]) == ("caution", "no_skill", 6)


def test_a_defect_at_an_early_lead_time_is_seen():
    ensemble, truth, _ = rollouts([0.5, 0.5, 0.5])
    ensemble.u[:, :, 0] += 0.3
    found = verdict(ensemble, truth)
    assert found["defect"] == "biased"
    assert "at step 1 (lead time 2)" in found["sentences"][0]


def test_a_useful_forecast_and_a_useless_one_open_with_other_words():
    ensemble, truth, past = rollouts([0.1], spread=0.02)
    useful = verdict(ensemble, truth, climatology=past)
    useless = verdict(ensemble + 5 * noise(12, 1, 1, 8, 8, seed=5), truth, climatology=past)
    assert (useful["grade"], useful["defect"]) == ("caution", "narrow")
    assert (useless["grade"], useless["defect"]) == ("bad", "no_skill")
    assert useful["sentences"][0].split()[0] != useless["sentences"][0].split()[0]


def test_climatology_itself_has_no_skill():
    ensemble, truth, past = rollouts([1000.0], cases=32, members=32)
    found = verdict(ensemble, truth, climatology=past)
    assert (found["grade"], found["defect"]) == ("bad", "no_skill")


@pytest.mark.parametrize("factor", [30, 1e25, np.inf, np.nan])
def test_members_that_blow_up_have_diverged_and_still_give_json(factor):
    ensemble, truth, _ = rollouts([0.3] * 4, cases=2)
    ensemble["u"] = ensemble.u.astype("f4")
    ensemble.u[0, :2, 2:] *= factor
    found = json.loads(json.dumps(ec.evaluate(ensemble, truth), allow_nan=False))["verdict"]
    assert (found["grade"], found["defect"], found["horizon"]) == ("bad", "diverged", 4)
    assert "at step 3" in found["sentences"][0]


def test_one_wild_member_at_the_first_step_has_diverged():
    ensemble, truth, _ = rollouts([0.3], cases=2)
    ensemble.u[:, 0] *= 1000
    assert verdict(ensemble, truth)["defect"] == "diverged"


def test_steps_past_the_end_of_the_reference_are_said_to_be_unjudged():
    ensemble, truth, _ = rollouts([0.3] * 4, cases=2)
    sentences = verdict(ensemble, truth.isel(time=slice(3)))["sentences"]
    assert "The reference ends at step 2 of 4, so the rest is not judged." in sentences


def test_huge_values_on_both_sides_are_scored_as_any_others():
    small, huge = (
        ec.evaluate(*(ensemble_of((size * draw(seed, 8)).astype("f4")) for seed in (0, 1)))
        for size in (1, 1e25)
    )
    assert huge["mean"]["crps"] == pytest.approx(1e25 * small["mean"]["crps"], rel=1e-4)
    assert huge["verdict"]["grade"] == small["verdict"]["grade"]
    json.dumps(huge, allow_nan=False)


def test_the_verdict_repeats_what_sample_warned_of(tmp_path):
    runs = xr.concat([trajectory(seed=seed) for seed in range(3)], "run")
    quick(runs).sample(runs, members=4, output=tmp_path / "e.nc").close()
    found = verdict(tmp_path / "e.nc", runs)
    assert "trained on 3 of these 3 starts" in found["sentences"][-1]
    assert found["grade"] != "good"


@pytest.mark.parametrize(
    ("time", "units", "text"),
    [
        (10800, "seconds", "3 hours"),
        (1.5, "days", "36 hours"),
        (24, "h", "1 day"),
        (90, "seconds", "90 seconds"),
        (0.25, "s", "0.25 s"),
        (3600, "turnovers", "3600 turnovers"),
        (3600, "", "3600"),
    ],
)
def test_a_lead_time_is_said_in_its_largest_whole_unit(time, units, text):
    assert duration_text(time, units) == text


def table_of(values):
    rows = [{"crps": x, "rmse": x, "spread": x, "spread_skill": 1.0} for x in values]
    return {"u": rows}


def test_the_lower_end_of_an_interval_is_students():
    values = 5 + noise(6)
    found = intervals(table_of(values), Dependence([[i] for i in range(6)], 6))["mean"]["crps"]
    low, high = stats.t.interval(0.9, 5, values.mean(), stats.sem(values))
    assert found[0] == pytest.approx(low)
    assert high <= found[1] < 1.02 * high


@pytest.mark.parametrize("kind", ["normal", "skewed", "serial"])
def test_intervals_cover_what_they_claim(kind):
    count, covered = 40 if kind == "serial" else 4, 0
    series = [list(range(count))] if kind == "serial" else [[i] for i in range(count)]
    for trial in range(300):
        x = noise(count, seed=trial)
        for i in range(1, count) if kind == "serial" else ():
            x[i] = 0.7 * x[i - 1] + np.sqrt(0.51) * x[i]
        values = np.exp(0.6 * x - 0.18) if kind == "skewed" else 1 + 0.2 * x
        low, high = intervals(table_of(values), Dependence(series, count))["mean"]["crps"]
        covered += low <= 1 <= high
    assert 0.85 <= covered / 300 <= 0.96
