import json
import os
import re
import shutil

import numpy as np
import pytest
import xarray as xr
from helpers import ensemble_of, quick, trajectory
from markupsafe import escape
from matplotlib.figure import Figure

import eddycast as ec


def noisy(shape, members, name="u", cases=1, times=1):
    values = np.random.default_rng(members).normal(size=(cases, members, times, *shape))
    dims = ("case", "member", "time", *"zyx"[-len(shape) :])
    return xr.Dataset({name: (dims, values)}, {"time": 1.0 + np.arange(times)})


def test_the_page_holds_the_scores_and_needs_no_other_file(files, tmp_path, run):
    pair, output = (files / "test.nc", files / "ensemble.nc"), tmp_path / "r.html"
    assert (
        run("report", *pair, "--fields", "uy", "--cases-shown", 1, "--pdf", tmp_path, "-o", output)[
            0
        ]
        == 0
    )
    scores, page = (
        json.loads(run("evaluate", *pair[::-1], "--fields", "uy", "--json")[1]),
        output.read_text(),
    )
    assert f"<td>{scores['fields']['uy']['w1']:#.3g}" in page
    assert page.index(escape(scores["verdict"]["sentences"][0])) < page.index("<img")
    assert set(re.findall(r'src="(.{10})', page)) == {"data:image"}
    assert str(files) not in page
    assert [x.read_bytes()[:4] for x in tmp_path.glob("uy-*.pdf")] == [b"%PDF"] * 4


@pytest.mark.parametrize(("shape", "members"), [((12,), 1), ((4, 6, 5), 4)])
def test_any_grid_is_drawn_and_users_text_is_no_tex(tmp_path, shape, members):
    name = r"<b>$\frac$"
    ec.report(noisy(shape, members, name), noisy(shape, 3, name), output=tmp_path / "r.html")
    assert r"&lt;b&gt;$\frac$" in (tmp_path / "r.html").read_text()


def test_maps_share_their_colour_scales():
    truth = noisy((5, 9), 3)
    figure = ec.figures(truth, 3 * truth).maps()
    assert isinstance(figure, Figure)
    limits = [plot.collections and plot.collections[0].get_clim() for plot in figure.axes[:10]]
    assert len({*limits[:3], *limits[5:8]}) == 1
    assert (
        limits[3]
        == limits[8]
        == pytest.approx((0, 3 * float(truth.u.std("member", ddof=1).max())), rel=0.02)
    )


def test_vorticity_is_the_curl_of_the_velocity():
    axis = np.arange(32) / 32
    y, x = np.meshgrid(2 * np.pi * axis, 2 * np.pi * axis, indexing="ij")
    flow = ensemble_of(np.sin(y)[None, None, None]).assign(
        v=(("case", "member", "time", "y", "x"), np.sin(x)[None, None, None])
    )
    flow = flow.assign_coords({dim: (dim, axis, {"period": 1.0}) for dim in "yx"})
    drawn = ec.figures(flow, flow).maps("vorticity").axes[0].collections[0].get_array()
    np.testing.assert_allclose(drawn, 2 * np.pi * (np.cos(x) - np.cos(y)), atol=0.1)


@pytest.fixture
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = (
        "headless disable-gpu no-first-run disable-background-networking disable-component-update"
    )
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_in_a_browser_the_pickers_work_with_no_request_and_no_error(tmp_path, browser):
    from selenium.webdriver.support.ui import Select

    def both(members):
        return xr.merge(
            [noisy((6, 8), members, name, cases=2, times=2) for name in ("u", "<script>")]
        )

    page = tmp_path / "r.html"
    ec.report(both(4), both(5), output=page)
    browser.get_log("performance")
    browser.get(page.as_uri())

    def visible(selector):
        return [x.text for x in browser.find_elements("css selector", selector) if x.is_displayed()]

    assert (visible("[data-field] h2"), visible(".maps h3")) == (["u"], ["Case 0, time 2"])
    for name, choice in (("field", "<script>"), ("case", "1"), ("time", "1")):
        Select(browser.find_element("name", name)).select_by_visible_text(choice)
    assert (visible("[data-field] h2"), visible(".maps h3")) == (["<script>"], ["Case 1, time 1"])
    assert browser.execute_script("return [...document.images].every(x => x.naturalWidth > 0)")
    assert browser.execute_script("return document.scripts.length") == 1
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = {
        x["params"]["request"]["url"] for x in events if x["method"] == "Network.requestWillBeSent"
    }
    assert {url for url in urls if not url.startswith(("data:", "chrome"))} == {page.as_uri()}


def test_diagnose_blames_a_sampler_of_too_few_steps(tmp_path):
    data = xr.Dataset(
        {"u": (("sample", "time", "x"), np.random.default_rng(0).normal(size=(40, 2, 32)))}
    ).where(lambda x: x.x > 0)
    truth = noisy((32,), 64, times=2).where(lambda x: x.x > 0)
    options = {"calibrate": False, "linear": False}
    models = [
        quick(data, method={"name": "rectified", "sampler_steps": n}, **options) for n in (1, 48)
    ]
    coarse, fine = ec.diagnose(*models, on=truth).terms.values()
    assert coarse["advice"].startswith("Sample with more steps")
    assert coarse["discretisation"] == pytest.approx(np.sqrt(2 / np.pi), rel=0.1)
    assert fine["discretisation"] == pytest.approx(0, abs=1e-6)
    # The exact flow of a unit Gaussian is z √(τ² + (1 - τ)²), which averages 0.812 z.
    assert fine["straightness"] == pytest.approx(0.188, abs=0.02)
    assert fine["fit"] < 0.05
    # A stochastic sampler's own noise is no error of its steps.
    (noisy_steps,) = ec.diagnose(
        quick(data, method="diffusion", **options), on=truth
    ).terms.values()
    assert noisy_steps["discretisation"] < 0.06


def test_diagnose_writes_a_page_for_any_models(tmp_path, run):
    data = trajectory()
    data.to_netcdf(tmp_path / "a.nc")
    models = [tmp_path / f"{name}.safetensors" for name in ("one-step", "diffusion")]
    for path in models:
        quick(data, method=path.stem, output=path)
    status, out, _ = run(
        "diagnose",
        *models,
        "--on",
        tmp_path / "a.nc",
        "--members",
        3,
        "--json",
        "-o",
        tmp_path / "d.html",
    )
    assert status == 0
    assert [row["network_calls"] for row in json.loads(out).values()] == [1, 128]
    assert (tmp_path / "d.html").read_text().count("<img") == 4


def test_diagnose_takes_runs_of_unequal_length(tmp_path):
    runs = [trajectory().isel(time=slice(length)) + length for length in (3, 5)]
    for index, data in enumerate(runs):
        data.to_netcdf(tmp_path / f"run{index}.nc")
    model = quick(trajectory(), method="one-step")
    found = ec.diagnose(model, on=tmp_path, case=1, members=3)
    assert found.terms == ec.diagnose(model, on=runs[1], start=0, members=3).terms
    with pytest.raises(ec.InputError, match="has 2 cases"):
        ec.diagnose(model, on=tmp_path, case=2)


def test_diagnose_takes_a_file_for_each_member():
    members = [trajectory(seed=number, number=number) for number in range(3)]
    found = ec.diagnose(quick(members[0], method="one-step"), on=members, members=3)
    assert len(found._truth) == 3
