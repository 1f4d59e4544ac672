"""The docs' examples run, in order on each page, with every size and budget cut down."""

import functools
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, trajectory, write
from PIL import Image
from records import record, red_noise

import eddycast as ec
from eddycast.core.options import merged
from eddycast.core.toml import read_toml
from eddycast.training.options import TrainOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MOST = {"samples": 16, "cases": 2, "members": 4, "snapshots": 3, "solver_size": 16}
SMALL = {
    "simulate": {"size": 16, "solver_size": 16},
    "train": {"steps": 2, "minutes": None, "devices": None, "calibrate": False},
    "report": {"cases_shown": 1},
    "diagnose": {"members": 2},
    "demo": {"size": 16, "samples": 16, "cases": 1, "members": 2, "steps": 1},
    "compare": {"budget": {"steps": 1}, "train": TINY | {"calibrate": False}},
    "sample": {},
    "export": {"steps": 1},
}


def examples(page):
    return re.findall(r"```(sh|python|toml)\n(.*?)```", page.read_text(), re.DOTALL)


def is_repeat(line, page):
    """A page that takes seconds to draw is drawn only where its command first stands."""
    draws = line.split()[1] in ("demo", "report", "diagnose")
    return draws and any(f"{line}\n" in x.read_text() for x in PAGES[: PAGES.index(page)])


def in_miniature(name):
    call = getattr(ec, name)

    def small(*arguments, **options):
        options |= {k: min(n, options[k]) for k, n in MOST.items() if options.get(k)}
        options |= SMALL[name]
        if name == "report":
            options["fields"] = [next(iter(ec.inspect(arguments[1])["fields"]))]
        if name == "train" and not (options.get("start_from") or callable(options.get("network"))):
            options = merged(options, TINY)
        return call(*arguments, **options | ({"force": True} if options.get("output") else {}))

    return small


@pytest.fixture(scope="module")
def users_files(files, tmp_path_factory):
    """All that the examples name."""
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(files, folder, dirs_exist_ok=True)
    for name, original in {
        "cheap-coarse-runs.nc": "train.nc",
        "few-fine-runs.nc": "train.nc",
        "other-model.nc": "ensemble.nc",
        "rectified.safetensors": "model.safetensors",
        "diffusion.safetensors": "model.safetensors",
    }.items():
        shutil.copy(files / original, folder / name)
    for name in ("my-runs", "held-out", "pictures", "test-pictures"):
        (folder / name).mkdir()
    shutil.copy(files / "train.nc", folder / "my-runs")
    shutil.copy(files / "test.nc", folder / "held-out")
    hours = record(280 + red_noise(768, 4, 6), "t2m", 1).assign(
        sun=("time", np.cos(np.arange(768)))
    )
    write(hours.isel(time=slice(744)), folder / "era5.nc")
    write(hours[["sun"]], folder / "sun-ahead.nc")
    fine = trajectory(shape=(8, 8), y=np.arange(8.0), x=np.arange(8.0))
    write(fine, folder / "fine.nc")
    for name in ("coarse.nc", "new-coarse.nc"):
        write(fine.coarsen(y=2, x=2).mean(), folder / name)
    for seed in range(20):
        pixels = np.random.default_rng(seed).integers(256, size=(8, 8), dtype=np.uint8)
        Image.fromarray(pixels).save(
            folder / ("pictures", "test-pictures")[seed % 2] / f"{seed}.png"
        )
    (folder / "study.toml").write_text('data="train.nc"\nreferences="test.nc"\nmethods="uvit"')
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, users_files, features, tmp_path, monkeypatch, run):
    shutil.copytree(users_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in SMALL:
        monkeypatch.setitem(vars(ec), name, in_miniature(name))
    monkeypatch.setitem(vars(ec), "evaluate", functools.partial(ec.evaluate, **features))
    names = {"ec": ec, "ensemble": "ensemble.nc", "test": "test.nc"}
    for language, text in examples(page):
        if language == "python":
            exec(text, names)
        elif language == "toml" and "methods" in text:
            Path("study.toml").write_text(text)
            assert ec.compare("study.toml", output="results")["rows"]
        elif language == "toml":
            Path("config.toml").write_text(text)
            TrainOptions.parse(read_toml("config.toml"))
        for line in text.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            if program != "make" and not is_repeat(line, page):
                status, _, err = run(*words)
                assert (program, status) == ("eddycast", 0), (line, err)


def test_the_readmes_links_lead_somewhere():
    """MkDocs checks those of the other pages."""
    page = ROOT / "README.md"
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
