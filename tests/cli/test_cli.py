import json
import shutil
import subprocess
import sys

import pytest
from helpers import trajectory, write

import eddycast as ec
from eddycast.cli.settings import gather

BAD_INPUT = [
    ("train absent.nc -o out", "absent.nc does not exist"),
    ("train notes.txt -o out", "notes.txt: cannot be read"),
    ("train . -o out", "test.nc: its grid"),
    ("train train.nc -o out --fields ux,uz", "unknown field 'uz'"),
    ("train train.nc -o model.safetensors", "--force"),
    ("train train.nc -o model.safetensors --resume --steps 3", "--force"),
    ("train train.nc -o train.nc --force", "also an input"),
    ("train train.nc -o notes.txt/out", "cannot write"),
    ("train train.nc -o out --lead 2", "lower --lead"),
    ("train train.nc -o out --steps 0", "steps=0"),
    ("train train.nc -o out --steps many", "--steps"),
    ("train train.nc -o out --minutes nan", "minutes=nan"),
    ("train train.nc -o out --steps 5 --minutes 1", "not both"),
    ("train train.nc -o out --method rectifed", "did you mean 'rectified'"),
    ("train train.nc -o out --set network.width=8", "did you mean 'widths'"),
    ("train train.nc -o out --set network.heads=5", "must divide"),
    (
        "train train.nc -o out --set network.widths=2048,2048,2048,2048 --set network.blocks=16",
        "GiB",
    ),
    ("train train.nc -o out --set method.sampler=rk9", "unknown sampler"),
    (
        "train train.nc -o out --method rectified --set method.sampler=euler-maruyama",
        "does not fit",
    ),
    ("train train.nc -o out --method rectified --set method.tau_law=normal", "'cos-map'"),
    ("train train.nc -o out --method fno --set network.name=uvit", "name no other"),
    ("train train.nc -o out --method fno --set network.widths=8", "did you mean 'width'"),
    ("train train.nc -o out --method difusion --preset paper", "did you mean 'diffusion'"),
    ("train train.nc -o out --preset book", "'paper'"),
    ("train train.nc -o out --set pairs=99", "only 21 pairs"),
    ("train train.nc -o out --set output=x", "cannot be set"),
    ("train train.nc -o out --config notes.txt", "not valid TOML"),
    ("train train.nc -o out --device abacus", "not available"),
    ("train other.nc -o out --symmetries shift:x", "needs a periodic axis"),
    ("train train.nc", "--output"),
    ("train train.nc -o out --anchors 3", "need --method momentum"),
    ("sample model.safetensors other.nc -o out", "its grid is y 6 × x 8, not y 16 × x 16"),
    ("sample test.nc test.nc -o out", "not an eddycast model"),
    ("sample model.safetensors test.nc -o ensemble.nc", "--force"),
    ("sample model.safetensors test.nc -o out --sampler rk9", "did you mean 'rk4'"),
    ("sample model.safetensors test.nc -o out --sampler euler-maruyama", "dopri5, curvature"),
    ("sample model.safetensors test.nc -o out --set sampler.ema=0.2", "unknown option 'ema'"),
    ("sample model.safetensors test.nc -o out --sampler curvature --set sampler.ema=2", "ema=2"),
    (
        "sample model.safetensors test.nc -o out --sampler curvature --set sampler.limits=2,1",
        "rise",
    ),
    ("sample model.safetensors test.nc -o out --start 7", "none of the 2 frames"),
    ("sample model.safetensors test.nc -o out --members 99999999999", "10000000"),
    ("simulate sheer-layer --samples 2 -o out", "did you mean 'shear-layer'"),
    ("simulate shear-layer --cases 2 -o out", "--members"),
    ("simulate shear-layer --samples 2 --solver-size 32 -o out", "at least --size"),
    ("simulate shear-layer --samples 99999999999 -o out", "samples=99999999999"),
    ("simulate shear-layer --samples 9999999 --snapshots 999 -o out", "GiB of disk"),
    ("simulate taylor-green --samples 1 --size 4096 -o out", "GiB"),
    ("simulate cloud-shock --samples 1 --solver-size 100 -o out", "multiple of --size"),
    ("simulate cloud-shock --samples 1 --set viscosity=1 -o out", "unknown option 'viscosity'"),
    ("simulate shear-layer --samples 1 --set viscosty=1 -o out", "did you mean 'viscosity'"),
    ("simulate shear-layer --samples 1 --set viscosity=-1 -o out", "must lie in"),
    ("simulate shear-layer --samples 1 --set end_time=2,1 -o out", "LOW,HIGH"),
    ("simulate shear-layer --samples 2 -o train.nc", "--force"),
    ("evaluate ensemble.nc other.nc", "its grid is"),
    ("report test.nc absent.nc -o out", "does not exist"),
    ("report test.nc ensemble.nc -o notes.txt", "--force"),
    ("inspect notes.txt", "not in a known format"),
    ("demo -o .", "--force"),
    ("demo -o out --steps 0", "steps=0"),
    ("trian", "train"),
]


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    (tmp_path / "notes.txt").write_text("not data")
    other = trajectory()
    write(other.rename(u="ux").assign(uy=other.u), tmp_path / "other.nc")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("command", "cause"), BAD_INPUT)
def test_bad_input_gets_one_line_and_changes_nothing(folder, run, command, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, out, err = run(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_commands_chain_and_keep_standard_output_for_results(folder, run):
    for command in [
        "simulate shear-layer --samples 8 --size 16 -o train.nc --force",
        "train train.nc -o new/m.safetensors --method momentum --steps 3 --set network.widths=8,24",
        "sample new/m.safetensors test.nc -o e.nc --members 3 --sampler euler --steps 2",
        "report test.nc e.nc ensemble.nc -o r.html --cases-shown 1 --fields uy",
    ]:
        assert run(*command.split())[:2] == (0, "")
    scores = json.loads(run("evaluate", "e.nc", "test.nc", "--json")[1])
    assert (scores["members"], scores["network_calls"]) == (3, 2)
    assert "noise floor" in run("evaluate", "e.nc", "test.nc")[1]
    assert json.loads(run("inspect", "train.nc", "--json")[1])["pairs"] == 8
    assert "steps 3" in run("inspect", "new/m.safetensors")[1]


def test_flags_beat_set_and_set_beats_the_config_file(tmp_path):
    text = (
        'seed = 1\r\nlead = 2\r\nmethod = "rectified"\r\n[network]\r\nheads = 2\r\nblocks = 3\r\n'
    )
    (tmp_path / "c.toml").write_bytes(text.encode("utf-8-sig"))
    changes = ["seed=5", "network.heads=4", "method.sampler=euler", "steps=9"]
    assert gather(tmp_path / "c.toml", changes, steps=7, lead=None) == {
        "seed": 5,
        "lead": 2,
        "method": {"name": "rectified", "sampler": "euler"},
        "network": {"heads": 4, "blocks": 3},
        "steps": 7,
    }


def test_help_does_not_wait_for_torch():
    code = "import sys, eddycast.cli as c; c.main(); sys.exit('torch' in sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code, "train", "--help"], capture_output=True, text=True, check=True
    )
    assert "gradient accumulation" in " ".join(result.stdout.split())


def test_the_demo_in_miniature_beats_climatology(tmp_path, run):
    sizes = ["size=16", "samples=256", "cases=3", "members=16"]
    status, out, _ = run("demo", "-o", tmp_path, "--steps", 200, *(f"--set={s}" for s in sizes))
    assert status == 0
    assert "climatology" in out
    names = {"train.nc", "test.nc", "model.safetensors", "ensemble.nc", "report.html"}
    assert {path.name for path in tmp_path.iterdir()} == names | {"model.safetensors.log.csv"}
    scores = ec.evaluate(
        tmp_path / "ensemble.nc", tmp_path / "test.nc", climatology=tmp_path / "train.nc"
    )
    assert scores["mean"]["w1"] < 0.8 * scores["climatology"]["mean"]["w1"]
