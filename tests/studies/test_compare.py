import csv
import json
import shutil
import signal
import statistics
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import TINY, TINY_FNO, trajectory, write

import eddycast as ec
from eddycast.core.toml import read_toml
from eddycast.metrics import METRICS
from eddycast.model.surrogate import Surrogate
from eddycast.studies import equal_time
from eddycast.studies.plan import plan
from eddycast.studies.sources import reference_sources, training_files
from eddycast.studies.store import Store
from eddycast.studies.study import Study
from eddycast.training.loop import Trainer

STUDIES = sorted((Path(__file__).parents[2] / "studies").glob("*/*.toml"))
STUDY = """
data = "train.nc"
references = "test.nc"
methods = ["rectified", "diffusion", {name = "fno", seeds = 0, network.width = 8, label = "fno"}]
samplers = [{name = "euler", steps = [1, 2]}, {name = "euler-maruyama", steps = 12}]
seeds = [0, 1]
budget.steps = 4

[train]
batch_size = 4
precision = "float32"
network = {widths = [8, 24], blocks = 1, heads = 2, embedding = 24}
"""


def laid_out(folder, files):
    for name in ("train.nc", "test.nc"):
        shutil.copy(files / name, folder)
    (folder / "s.toml").write_text(STUDY)
    return folder


@pytest.fixture(scope="module")
def finished(files, tmp_path_factory):
    folder = laid_out(tmp_path_factory.mktemp("study"), files)
    ec.compare(folder / "s.toml", output=folder / "out")
    return folder


@pytest.fixture
def folder(finished, tmp_path, monkeypatch):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def rows_of(path):
    return {(row["model"], row["sampler"]): row for row in json.loads(path.read_text())["rows"]}


def quick(folder, **study):
    base = {"methods": "rectified", "budget": {"steps": 2}, "train": TINY}
    return ec.compare(base | study, output=folder / "out", progress=False)


def test_each_sampler_meets_the_methods_that_it_fits(finished):
    calls = {key: row["network_calls"] for key, row in rows_of(finished / "out/s.json").items()}
    assert calls == {
        ("rectified", "euler steps=1"): 1,
        ("rectified", "euler steps=2"): 2,
        ("diffusion", "euler steps=1"): 1,
        ("diffusion", "euler steps=2"): 2,
        ("diffusion", "euler-maruyama steps=12"): 12,
        ("fno", ""): 1,
        ("noise floor", ""): None,
        ("climatology", ""): None,
    }


def test_the_table_holds_what_train_sample_and_evaluate_give(finished):
    data, test = finished / "train.nc", xr.load_dataset(finished / "test.nc")
    rows = rows_of(finished / "out/s.json")
    row = rows["rectified", "euler steps=2"]
    drawn = [
        ec.train(data, method="rectified", steps=4, seed=seed, **TINY).sample(
            test, sampler="euler", steps=2, seed=seed
        )
        for seed in (0, 1)
    ]
    scores = [ec.evaluate(ensemble, test, climatology=data) for ensemble in drawn]
    for key in [*METRICS, "w1_normalized"]:
        floor = scores[0]["mean"]["noise_floor"][key]
        seeds = [each["mean"][key] for each in scores]
        assert row["mean"][key]["value"] == pytest.approx(statistics.mean(seeds))
        assert row["mean"][key]["seed_std"] == pytest.approx(statistics.stdev(seeds))
        assert rows["noise floor", ""]["mean"][key]["value"] == pytest.approx(floor)
        ignorant = scores[0]["climatology"]["mean"][key]
        assert rows["climatology", ""]["mean"][key]["value"] == pytest.approx(ignorant)

    truth, ends = test.uy.values[:, :, -1], np.stack([each.uy.values[:, :, 0] for each in drawn])
    errors = np.linalg.norm(ends - truth, axis=(-2, -1)) / np.linalg.norm(truth, axis=(-2, -1))
    found = row["fields"]["uy"]
    assert found["relative_l2"]["value"] == pytest.approx(errors.mean())
    cases = errors.mean((0, 2)).std(ddof=1)
    assert found["relative_l2"]["case_std"] == pytest.approx(cases, rel=1e-3)
    assert found["cost_x_error"]["value"] == pytest.approx(2 * errors.mean())
    assert row["training_seconds"] > 0
    assert rows["fno", ""]["mean"]["w1"]["seed_std"] is None


def test_the_three_formats_agree(finished):
    rows = list(rows_of(finished / "out/s.json").values())
    with (finished / "out/s.csv").open(newline="") as file:
        flat = list(csv.DictReader(file))
    lines = (finished / "out/s.md").read_text(encoding="utf-8").splitlines()
    column = lines[0].split("|").index(" `crps` ")
    for row, cells, line in zip(rows, flat, lines[2 : 2 + len(rows)], strict=True):
        crps = row["mean"]["crps"]
        assert (float(cells["crps"]), float(cells["crps_case_std"])) == (
            crps["value"],
            crps["case_std"],
        )
        assert float(line.split("|")[column].split()[0]) == pytest.approx(crps["value"], rel=0.01)


def test_a_finished_study_computes_nothing_again(folder, run, monkeypatch):
    monkeypatch.setattr(Trainer, "step", None)
    monkeypatch.setattr(Surrogate, "sample", None)
    before = Path("out/s.md").read_text(encoding="utf-8")
    assert run("compare", "s.toml", "-o", "out")[:2] == (0, before)


def test_only_what_is_new_or_changed_is_trained(folder, run):
    def trained(*changes):
        status, _, messages = run("compare", "s.toml", "-o", "out", "--seed", 0, *changes)
        assert status == 0
        return messages.count("training ")

    assert trained("--set=methods=diffusion,uvit") == 1
    assert trained("--set=methods=diffusion", "--set=budget.steps=3") == 1
    write(2 * xr.load_dataset("train.nc"), "train.nc")
    assert trained("--set=methods=diffusion") == 1


def test_a_stopped_study_carries_on_to_the_same_table(files, finished, tmp_path, run, signal_at):
    command = "compare", laid_out(tmp_path, files) / "s.toml", "-o", tmp_path / "out"
    signal_at(6, signal.SIGTERM)
    assert run(*command)[:2] == (143, "")
    assert len(list(tmp_path.glob("out/models/*.checkpoint"))) == 1
    assert run(*command)[0] == 0
    resumed, whole = (rows_of(each / "out/s.json").values() for each in (tmp_path, finished))
    assert [row["fields"] for row in resumed] == [row["fields"] for row in whole]


def test_an_edited_table_is_replaced_only_by_force(folder, run):
    Path("out/s.md").write_text("my notes")
    status, _, message = run("compare", "s.toml", "-o", "out")
    assert (status, "--force" in message, Path("out/s.md").read_text()) == (2, True, "my notes")
    assert run("compare", "s.toml", "-o", "out", "--force")[0] == 0


def test_equal_time_gives_a_cheap_method_more_steps(files, tmp_path, monkeypatch):
    costs = {"rectified": 2, "uvit": 1, "fno": 0.5, "diffusion-fno": 3}
    monkeypatch.setattr(equal_time, "_step_seconds", lambda run: costs[run.options.method.name])
    nested = {"name": "diffusion-fno", "method": {"fno": TINY_FNO}}
    table = quick(
        tmp_path,
        data=files / "train.nc",
        references=files / "test.nc",
        methods=["rectified", "uvit", nested, {"name": "uvit", "steps": 3}],
        samplers={"name": "ab2", "steps": 1},
        budget={"steps": 4, "time_of": "rectified"},
    )
    assert [row["training_steps"] for row in table["rows"][:4]] == [4, 8, 2 + 4, 3]


def test_simulated_references_follow_the_data_and_can_be_pooled(tmp_path):
    flow = {"problem": "shear-layer", "size": 8}
    table = quick(
        tmp_path,
        data=flow | {"samples": 8},
        references=[
            {"cases": 2, "members": 3},
            {"label": "held out", "samples": 5, "seed": 1, "pool": True},
        ],
        budget={"steps": 2, "time_of": "uvit"},
    )
    assert table["references"] == {
        "shear-layer": {"cases": 2, "members": 3, "reference_members": 3},
        "held out": {"cases": 1, "members": 5, "reference_members": 5},
    }
    row, held = table["rows"][3], ec.simulate(**flow, samples=5, seed=1)
    drawn = ec.load(tmp_path / "out" / row["files"][0]).sample(held, members=1)
    gaps = np.sort(drawn.ux.values[:, 0, 0], 0) - np.sort(held.ux.values[:, -1], 0)
    assert row["fields"]["ux"]["w1"]["value"] == pytest.approx(abs(gaps).mean())


def test_one_masked_trajectory_serves_for_both_and_labels_stay_text(tmp_path):
    walk = trajectory(20)
    write(walk.where(walk.x != 2), tmp_path / "run.nc")
    study = {
        "data": tmp_path / "run.nc",
        "methods": [{"name": "rectified", "label": "=1|<b>"}],
        "train": TINY | {"frames": ":15"},
    }
    reference = {"file": tmp_path / "run.nc", "members": 2}
    table = quick(tmp_path, references=reference | {"start": "14:19"}, **study)
    assert table["references"]["run"] == {"cases": 5, "members": 2, "reference_members": 1}
    assert table["rows"][0]["mean"]["spread_ratio"]["value"] is None
    assert r"| =1\|\<b\> |" in (tmp_path / "out/study.md").read_text(encoding="utf-8")
    assert ",'=1|<b>," in (tmp_path / "out/study.csv").read_text()
    with pytest.raises(ec.InputError, match="2 of its 7 outcomes are in the training data"):
        quick(tmp_path, references=reference | {"start": "12:19"}, **study)
    with pytest.raises(ec.InputError, match="no outcome one lead time after"):
        quick(tmp_path, references=reference, **study)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("reference=test.nc", "did you mean 'references'"),
        ("references=absent.nc", "does not exist"),
        ("references=train.nc", "in the training data"),
        ("references=['test.nc','test.nc']", "give them labels"),
        ("references={file='test.nc',member=2}", "did you mean 'members'"),
        ("references={file='test.nc',members=999999999}", "GiB"),
        ("references={cases=2,members=2}", "need a file"),
        ("data=5", "not a path"),
        ("data={problem='shear-layer'}", "--samples"),
        ("methods=[]", "methods"),
        ("methods=rectified,difusion", "did you mean 'diffusion'"),
        ("methods=rectified", "euler-maruyama fits none"),
        ("methods=diffusion,diffusion", "give them labels"),
        ("methods=[{name='diffusion',stepz=3}]", "did you mean 'steps'"),
        ("methods=[{name='diffusion',steps=[]}]", "empty list"),
        ("methods=[{name='diffusion',lead=2}]", "use [train]"),
        ("methods=['uvit',{name='diffusion',pairs=99}]", "only 21 pairs"),
        ("methods=[{name='uvit',samplers='euler'}]", "no sampler fits"),
        ("samplers=eulr", "did you mean 'euler'"),
        ("samplers={name='curvature',emma=1}", "did you mean 'ema'"),
        ("seeds=[1,1]", "twice"),
        (f"seeds={list(range(9000))}", "10,000 ensembles"),
        ("budget.minutes=1", "not both"),
        ("budget.time_of=flow", "unknown method"),
        ("train.steps=1", "use [budget]"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_study_is_refused_before_any_work(folder, run, change, cause):
    status, out, message = run("compare", "s.toml", "-o", "new", "--set", change)
    assert (status, out, message.count("\n")) == (2, "", 1)
    assert cause in message
    assert not Path("new").exists()


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_shipped_studies_are_valid(path):
    study, store = Study.parse(read_toml(path)), Store(Path("unused"))
    presets = {contender.options.preset for contender in plan(study)}
    assert presets == {"paper" if path.parent.name == "paper" else None}
    if "file" in study.data[0]:
        return  # images that are not at hand
    references = {source.file.path for source in reference_sources(study, store)}
    assert len(references - {training_files(study, store)[0].path}) == len(study.references)
