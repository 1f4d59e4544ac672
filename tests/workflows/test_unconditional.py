"""Points, images and fields with nothing given, and the scores of such samples."""

import gzip
import json
import struct

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import torch
import xarray as xr
from helpers import TINY, quick, trajectory
from PIL import Image
from prdc import compute_prdc

import eddycast as ec
from eddycast.evaluation.options import SampleScoring
from eddycast.evaluation.sample_floors import coverage_floor, sliced_floor
from eddycast.evaluation.samples import SampleReference
from eddycast.io.options import DataOptions
from eddycast.io.reader import read
from eddycast.methods import METHODS
from eddycast.metrics.distributions import coverage, frechet_distance, sliced_wasserstein

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(24, 3, 32, 32), dtype=np.uint8)
A, B = RNG.normal(size=(300, 5)), 0.3 + RNG.normal(size=(200, 5)) @ RNG.normal(size=(5, 5)) / 2


def pixels(source, **options):
    return read(source, DataOptions(unconditional=True, **options)).read()[:, 0, 0]


def write_idx(path, images):
    with gzip.open(path, "wb") as file:
        file.write(struct.pack(">4I", 0x803, *images.shape) + images.tobytes())
    return path


def test_the_frechet_distance_agrees_with_scipy():
    first, second = np.cov(A.T), np.cov(B.T)
    expected = np.square(A.mean(0) - B.mean(0)).sum()
    expected += np.trace(first + second - 2 * scipy.linalg.sqrtm(first @ second).real)
    assert frechet_distance(torch.tensor(A), torch.tensor(B)) == pytest.approx(expected)


def test_precision_and_recall_agree_with_prdc():
    expected, real, drawn = compute_prdc(A, B, nearest_k=3), torch.tensor(A), torch.tensor(B)
    assert (coverage(drawn, real), coverage(real, drawn)) == (
        expected["precision"],
        expected["recall"],
    )


def test_the_sliced_distance_agrees_with_scipy():
    directions = scipy.stats.uniform_direction(5).rvs(1000, random_state=1)
    expected = np.mean([scipy.stats.wasserstein_distance(A @ d, B @ d) for d in directions])
    assert sliced_wasserstein(torch.tensor(A), torch.tensor(B)) == pytest.approx(expected, rel=0.07)
    line = sliced_wasserstein(torch.tensor(A[:, :1]), torch.tensor(B[:, :1]))
    assert line == pytest.approx(scipy.stats.wasserstein_distance(A[:, 0], B[:, 0]))


def test_each_image_format_gives_its_pixels(tmp_path):
    np.testing.assert_array_equal(
        pixels(write_idx(tmp_path / "a-idx3-ubyte.gz", IMAGES[:, 0])), IMAGES[:, :1]
    )
    for name in ("cifar", "folder/cats"):
        (tmp_path / name).mkdir(parents=True)
    records = np.column_stack([np.arange(24, dtype=np.uint8), IMAGES.reshape(24, -1)])
    for name, part in (
        ("data_batch_1", records[:10]),
        ("data_batch_2", records[10:]),
        ("test_batch", records),
    ):
        part.tofile(tmp_path / "cifar" / f"{name}.bin")
    np.testing.assert_array_equal(pixels(tmp_path / "cifar"), IMAGES)
    for index, image in enumerate(IMAGES):
        Image.fromarray(image.transpose(1, 2, 0)).save(tmp_path / "folder/cats" / f"{index}.PNG")
    np.testing.assert_array_equal(pixels(tmp_path / "folder"), IMAGES)

    Image.fromarray(np.full((40, 60), 257 * 99, np.uint16)).save(tmp_path / "folder" / "wide.png")
    with pytest.raises(ec.InputError, match=r"wide.png: it is 60 × 40.*grid="):
        pixels(tmp_path / "folder")
    assert (pixels(tmp_path / "folder", grid=(16, 8))[-1] == np.full((3, 8, 16), 99)).all()
    with pytest.raises(ec.InputError, match="unconditional=True"):
        quick(tmp_path / "cifar")


def test_images_come_out_as_pictures_and_are_scored_by_named_features(tmp_path, run, features):
    real, folder = (
        write_idx(tmp_path / "a-idx3-ubyte.gz", IMAGES[:, 0, :8, :8].copy()),
        tmp_path / "drawn",
    )
    model = quick(real, unconditional=True, output=tmp_path / "m.safetensors")
    command = ("sample", tmp_path / "m.safetensors", "--members", 5, "--steps", 2, "-o", folder)
    assert [run(*command)[0], run(*command)[0], run(*command, "--force")[0]] == [0, 2, 0]
    np.testing.assert_array_equal(
        pixels(folder)[:, 0], model.sample(members=5, steps=2).gray.round()
    )
    assert Image.open(folder / "contact-sheet.png").size == (30, 20)
    scores = ec.evaluate(folder, real, **features)
    assert scores["features"] == f"{features['features']} at 28 pixels"
    assert set(scores["mean"]["noise_floor"]) == {"frechet_distance", "precision", "recall"}
    same = ec.evaluate(real, real, **features)["mean"]
    assert (same["frechet_distance"], same["recall"]) == pytest.approx((0, 1), abs=1e-6)

    (folder / "notes.txt").write_text("mine")
    assert run(*command, "--force")[0] == 2
    assert (folder / "notes.txt").exists()


def test_a_study_of_images(tmp_path, features):
    train, test = (
        write_idx(tmp_path / f"{i}-idx3-ubyte.gz", IMAGES[:, i, :8, :8].copy()) for i in (0, 1)
    )
    study = {
        "data": train,
        "references": {"file": test, "members": 8, "reference_size": 8, **features},
        "methods": ["momentum"],
        "samplers": {"name": "euler", "steps": 2},
        "budget": {"steps": 2},
        "train": TINY | {"unconditional": True},
    }
    rows = ec.compare(study, output=tmp_path)["rows"]
    assert [row["model"] for row in rows] == ["momentum", "noise floor", "climatology"]
    assert rows[0]["mean"]["frechet_distance"]["value"] > 0
    with pytest.raises(ec.InputError, match="repeats the training data"):
        ec.compare(study | {"references": train}, output=tmp_path)


def test_points_are_learned_from_a_plain_array(tmp_path, run):
    centres = np.array([[-3.0, 100], [3, 104]])
    np.save(
        tmp_path / "real.npy",
        centres[RNG.integers(2, size=2000)] + 0.3 * RNG.normal(size=(2000, 2)),
    )
    model, drawn = tmp_path / "m.safetensors", tmp_path / "drawn.npy"
    assert (
        run("train", tmp_path / "real.npy", "--unconditional", "--steps", 200, "-o", model)[0] == 0
    )
    assert run("sample", model, "--members", 500, "-o", drawn)[0] == 0
    distances = np.linalg.norm(np.load(drawn)[:, None] - centres, axis=2)
    assert (distances < 0.9).mean(0) == pytest.approx([0.5, 0.5], abs=0.1)
    scores = json.loads(run("evaluate", drawn, tmp_path / "real.npy", "--json")[1])["mean"]
    assert scores["sliced_wasserstein"] < 0.3
    assert min(scores["precision"], scores["recall"]) > 0.8


@pytest.mark.parametrize("name", METHODS)
def test_every_generative_method_draws_fields(name, tmp_path):
    data = trajectory(x=np.arange(8.0)).where(lambda x: x.x > 0)
    if not METHODS[name].unconditional:
        with pytest.raises(ec.InputError, match="needs an input"):
            ec.train(data, method=name, unconditional=True, steps=1)
        return
    model = quick(data, method=name, unconditional=True)
    model.sample(members=3, output=tmp_path / "a.nc")
    drawn = xr.load_dataset(tmp_path / "a.nc")
    xr.testing.assert_equal(drawn, model.sample(members=3))
    assert (drawn.u.isnull() == (drawn.x == 0)).all()
    assert ec.evaluate(drawn, data)["reference_members"] == 12
    with pytest.raises(ec.InputError, match="leave out the inputs"):
        model.sample(data)


def test_the_symmetries_of_an_equation_do_not_move_its_states(files):
    """The shear layer's jet always runs to the right, and its mirror image would not."""
    assert "mirror:x:ux" in ec.inspect(files / "train.nc")["symmetries"]
    assert not quick(files / "train.nc", unconditional=True).model.layout.symmetries
    asked = ec.inspect(files / "train.nc", unconditional=True, symmetries="shift:x")
    assert asked["symmetries"] == ["shift:x"]


def test_the_frechet_floor_is_what_a_perfect_model_scores(monkeypatch):
    monkeypatch.setattr(SampleReference, "_vectors", lambda _, x: torch.tensor(x))
    real, drawn = np.random.default_rng(1).normal(size=(2, 2000, 384))
    reference = SampleReference(real, "images", None, SampleScoring(), torch.device("cpu"))
    ((floor,), (perfect,)) = reference.floors(2000)["images"], reference.scores(drawn)["images"]
    assert floor["frechet_distance"] == pytest.approx(37.4, rel=0.02)
    assert floor == pytest.approx(perfect, rel=0.02, abs=0.06)


@pytest.mark.parametrize("count", [200, 800])
def test_the_sliced_floor_is_what_a_perfect_model_scores(count):
    points = torch.tensor(np.random.default_rng(1).normal(size=(4, 200 + count, 32)))
    perfect = np.mean([sliced_wasserstein(x[200:], x[:200]) for x in points])
    assert sliced_floor(points[0, :200], count) == pytest.approx(perfect, rel=0.12)


def test_the_floor_of_precision_leaves_out_one_point_at_a_time():
    real = torch.tensor(A[:40])
    each = [coverage(real[i : i + 1], real[torch.arange(40) != i]) for i in range(40)]
    assert coverage_floor(real, 40) == np.mean(each) < 1
