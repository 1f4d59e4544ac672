"""Every method through the one training loop, the model file and `sample`."""

import json
import math
import signal

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import same_weights, tiny, trajectory

import eddycast as ec
from eddycast.core.errors import Stopped
from eddycast.core.options import merged
from eddycast.data.loading import load_windows
from eddycast.io.options import DataOptions
from eddycast.methods import METHODS
from eddycast.networks import Sizes
from eddycast.training.budget import Budget
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions
from eddycast.training.preparation import split_windows

FITTING = [(name, sampler) for name, kind in METHODS.items() for sampler in kind.samplers or [None]]


@pytest.fixture(scope="module")
def data():
    walk = trajectory()
    return walk.where(walk.x != 2)


@pytest.fixture(scope="module")
def models(data):
    return {name: ec.train(data, steps=6, **tiny(name)) for name in METHODS}


@pytest.mark.parametrize("name", METHODS)
def test_a_saved_model_gives_the_same_members_in_any_batch(models, data, tmp_path, name):
    options = {"members": 3, "steps": 12 if METHODS[name].samplers else None}
    models[name].save(tmp_path / "m.safetensors")
    drawn = ec.load(tmp_path / "m.safetensors").sample(data, batch_size=2, **options)
    xr.testing.assert_allclose(drawn, models[name].sample(data, **options), atol=1e-5)
    assert (drawn.u.isnull() == (drawn.x == 2)).all()
    assert ec.inspect(tmp_path / "m.safetensors")["method"]["name"] == name


@pytest.mark.parametrize(("name", "sampler"), FITTING)
def test_reported_calls_equal_counted_calls(models, data, name, sampler):
    model, sizes = models[name].model, []
    networks = list(filter(None, [model.network, model.predictor]))
    hooks = [
        net.register_forward_hook(lambda _, inputs, output: sizes.append(len(output)))
        for net in networks
    ]
    drawn = models[name].sample(data, members=3, sampler=sampler, steps=sampler and 5)
    for hook in hooks:
        hook.remove()
    warm_up = len(networks) * getattr(model.options.method, "anchors", 1)
    assert drawn.network_calls == pytest.approx((sum(sizes) - warm_up) / 3)


@pytest.mark.parametrize(
    ("name", "calls"), [("diffusion", 128), ("diffusion-fno", 129), ("fno", 1), ("uvit", 1)]
)
def test_the_default_calls_are_the_papers(models, data, name, calls):
    assert models[name].sample(data, members=1).network_calls == calls


@pytest.mark.parametrize("options", [{"sampler": "euler"}, {"steps": 8}])
def test_a_deterministic_model_takes_no_sampler(models, data, options):
    with pytest.raises(ec.InputError, match="no sampler fits the method uvit"):
        models["uvit"].sample(data, **options)


@pytest.mark.parametrize("name", ["fno", "uvit"])
def test_a_deterministic_model_learns_the_mean(name):
    rng = np.random.default_rng(0)
    start = np.sin(np.arange(8) * np.pi / 4 + rng.uniform(0, 2 * np.pi, (600, 1)))
    mean = 3 + 2 * np.roll(start, 3, axis=1)
    ends = mean + 0.3 * rng.normal(size=start.shape)
    data = xr.Dataset({"u": (("sample", "time", "x"), np.stack([start, ends], 1))})
    model = ec.train(
        data, steps=200, periodic="x", calibrate=False, **tiny(name) | {"batch_size": 32}
    )
    drawn = model.sample(data.isel(sample=slice(50)), members=2).u.values[:, :, 0]
    np.testing.assert_allclose(drawn[:, 0], drawn[:, 1], atol=1e-5)
    assert abs(drawn[:, 0] - mean[:50]).mean() < 0.08


def test_the_frozen_fno_is_the_one_that_its_own_method_trains(models, data):
    nested = models["diffusion-fno"]
    assert nested.training["prior"]["steps"] == 2
    alone = ec.train(data, steps=2, **tiny("fno")).model.network.state_dict()
    assert all(
        alone[key].equal(value) for key, value in nested.model.predictor.state_dict().items()
    )


def test_diffusion_listens_to_its_fno(models, data, tmp_path):
    models["diffusion-fno"].save(tmp_path / "m.safetensors")
    changed = ec.load(tmp_path / "m.safetensors")
    changed.model.predictor.project[-1].bias.data += 1
    before, after = (
        m.sample(data, steps=4, sampler="ab2") for m in (models["diffusion-fno"], changed)
    )
    assert abs(before.u - after.u).max() > 1e-4


@pytest.mark.parametrize("stop", [2, 3, 7])
def test_resuming_changes_nothing_in_either_network_or_with_dropout(
    data, tmp_path, signal_at, stop
):
    options = merged(tiny("diffusion-fno"), {"steps": 9, "network": {"dropout": 0.3}})
    whole, output = ec.train(data, **options), tmp_path / "m.safetensors"
    signal_at(stop, signal.SIGTERM)
    with pytest.raises(Stopped):
        ec.train(data, output=output, **options)
    assert same_weights(ec.train(data, output=output, resume=True), whole)


def test_dropout_acts_in_training_only(models, data):
    model = ec.train(data, steps=6, **merged(tiny("uvit"), {"network": {"dropout": 0.3}}))
    assert not same_weights(model, models["uvit"])
    xr.testing.assert_equal(model.sample(data), model.sample(data))


def test_the_printed_options_repeat_a_nested_run_on_the_clock(files, tmp_path, run):
    command = ["train", files / "train.nc", "--method", "diffusion-fno", "--set=network.widths=8"]
    message = run(*command, "-o", tmp_path / "a", "--minutes", 0.01)[2]
    repeat = message.rpartition("; ")[2].removesuffix(" repeats this run\n").split()
    assert run(*command, "-o", tmp_path / "b", *repeat)[0] == 0
    assert same_weights(ec.load(tmp_path / "a"), ec.load(tmp_path / "b"))


@pytest.mark.parametrize(
    ("name", "millions", "rate"),
    [
        ("rectified", 21.95, 3e-4),
        ("diffusion", 5.6, 3e-4),
        ("diffusion-fno", 5.6, 3e-4),
        ("uvit", 5.6, 3e-4),
        ("fno", 11, 1e-3),
    ],
)
def test_the_paper_preset_has_the_sizes_of_table_6(name, millions, rate):
    options = TrainOptions.parse({"method": name, "preset": "paper"})
    with torch.device("meta"):
        network = options.network.build(Sizes(2, 2, (128, 128), (True, True)))
    assert sum(w.numel() for w in network.parameters()) == pytest.approx(1e6 * millions, rel=0.02)
    assert (options.optimizer, options.learning_rate) == ("adam", rate)
    assert TrainOptions.parse(json.loads(options.model_dump_json())) == options


def test_the_preset_nests_the_papers_fno_and_yields_to_options():
    nested = TrainOptions.parse({"method": "diffusion-fno", "preset": "paper"}).for_predictor()
    alone = TrainOptions.parse({"method": "fno", "preset": "paper"})
    assert nested == alone.model_copy(update={"preset": None})
    own = TrainOptions.parse({"preset": "paper", "minutes": 2, "network": {"blocks": 1}})
    assert (own.steps, own.network.blocks, own.network.widths) == (None, 1, (64, 128, 256))


def test_a_short_run_of_the_preset_averages_its_steps_and_not_its_start(data):
    options = merged(tiny("rectified"), {"preset": "paper", "steps": 8, "network": {"stem": 8}})
    trainer = Trainer(load_windows([data], DataOptions()), TrainOptions.parse(options))
    history = [list(trainer.model.parameters())[-1].detach().clone() for _ in trainer.run()]
    averaged = list(trainer.ema.parameters())[-1].detach()
    torch.testing.assert_close(averaged, torch.stack(history).mean(0), rtol=1e-3, atol=0)


def test_the_cosine_schedule_is_a_cosine_on_the_clock_too():
    counted = Budget.of(TrainOptions(steps=2000, schedule="cosine"))
    timed = Budget.of(TrainOptions(minutes=2000 / 60, schedule="cosine", calibrate=False))
    for step in range(1, 2000):
        timed.observe(step, step + 1e-6)
        assert timed.rate_factor(step) == counted.rate_factor(step)
        cosine = (1 + math.cos(math.pi * step / 2000)) / 2
        assert step < 20 or counted.rate_factor(step) == pytest.approx(cosine, abs=0.05)


def test_fewer_pairs_are_a_subset_with_the_same_validation():
    pairs = load_windows([trajectory(41)], DataOptions())
    few, more, every = (split_windows(pairs, TrainOptions(pairs=n)) for n in (5, 20, None))
    assert (len(few[0]), len(more[0])) == (5, 20)
    assert set(few[0].frames.flat) < set(more[0].frames.flat) < set(every[0].frames.flat)
    assert few[1].frames.tolist() == every[1].frames.tolist()
