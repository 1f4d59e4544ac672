import itertools
import signal

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import TINY, same_weights, tiny, trajectory

import eddycast as ec
from eddycast.core.errors import ComputationError, Stopped
from eddycast.data.loading import load_windows
from eddycast.integrators import SAMPLERS
from eddycast.io.options import DataOptions
from eddycast.methods import METHODS
from eddycast.networks import Sizes
from eddycast.ops.condition import Condition
from eddycast.ops.device import pick_dtype
from eddycast.training import loop
from eddycast.training.batches import training_batch
from eddycast.training.checkpoint import Checkpoint
from eddycast.training.loop import Trainer
from eddycast.training.optimizers import Muon, orthogonalize
from eddycast.training.options import TrainOptions


def test_one_seed_and_step_count_give_one_model(files):
    def train(seed):
        torch.rand(1)  # the global generator must not matter
        return ec.train(files / "train.nc", steps=5, seed=seed, **TINY)

    assert same_weights(train(1), train(1))
    assert not same_weights(train(1), train(2))


@pytest.mark.parametrize(
    ("stop", "steps", "number"), [(7, 20, signal.SIGINT), (53, 60, signal.SIGTERM)]
)
def test_resuming_changes_nothing(files, tmp_path, signal_at, stop, steps, number):
    data, output = files / "train.nc", tmp_path / "m.safetensors"
    whole = ec.train(data, steps=steps, **TINY)
    signal_at(stop, number)
    with pytest.raises(Stopped, match=f"step {stop}"):
        ec.train(data, steps=steps, output=output, **TINY)
    for arguments, message in [
        ({"data": data}, "pass resume=True"),
        ({"data": data, "resume": True, "seed": 1}, "had seed=0"),
        ({"data": files / "test.nc", "resume": True}, "other data"),
    ]:
        with pytest.raises(ec.InputError, match=message):
            ec.train(output=output, **arguments)
    ec.train(data, output=output, resume=True)
    assert same_weights(ec.load(output), whole)
    assert np.array_equal(
        ec.load(output).training["validation_losses"], whole.training["validation_losses"]
    )
    assert sorted(tmp_path.iterdir()) == [output, tmp_path / "m.safetensors.log.csv"]


def test_a_checkpoint_carries_the_weights_their_average_and_the_optimisers(files, tmp_path):
    options = TrainOptions(steps=20, **TINY)
    whole, first, second = (
        Trainer(load_windows(files / "train.nc", options), options) for _ in "123"
    )
    list(whole.run()), list(itertools.islice(first.run(), 7))
    first.confirm()
    Checkpoint.of(first).save(tmp_path / "c")
    Checkpoint.load(tmp_path / "c").restore(second)
    assert len(list(second.run())) == 13
    torch.testing.assert_close(second.good.tensors, whole.good.tensors, rtol=0, atol=0)


@pytest.mark.parametrize(("slowdown", "steps"), [(1, 54), (10, 34)])
def test_a_run_on_the_clock_is_repeated_by_its_steps(files, monkeypatch, slowdown, steps):
    """Of the 60 seconds, 6 are left for calibration."""
    ticks = itertools.chain(range(31), itertools.count(30 + slowdown, slowdown))
    with monkeypatch.context() as patch:
        patch.setattr(loop, "time", type("Clock", (), {"perf_counter": lambda: next(ticks)}))
        timed = ec.train(files / "train.nc", minutes=1, **TINY)
    assert (timed.training["steps"], timed.training["planned_steps"]) == (steps, 54)
    planned = None if steps == 54 else 54
    assert same_weights(
        timed, ec.train(files / "train.nc", steps=steps, planned_steps=planned, **TINY)
    )


def test_the_average_weighs_step_t_as_a_power_of_t():
    trainer = Trainer(load_windows([trajectory()], DataOptions()), TrainOptions(steps=30, **TINY))
    history = [list(trainer.model.parameters())[-1].detach().clone() for _ in trainer.run()]
    weights = (torch.arange(31.0) / 30).pow(loop.EMA_POWER + 1).diff()
    expected = sum(weight * value for weight, value in zip(weights, history, strict=True))
    assert not expected.allclose(history[-1])
    torch.testing.assert_close(list(trainer.ema.parameters())[-1].detach(), expected)


def test_an_overfitted_run_ships_its_best_weights():
    values = np.random.default_rng(0).normal(size=(6, 2, 8))
    data = xr.Dataset({"u": (("sample", "time", "x"), values)})
    model = ec.train(data, steps=200, **TINY)
    kept = model.training["kept_step"]
    assert kept < 200
    assert same_weights(model, ec.train(data, steps=kept, planned_steps=200, **TINY))


def test_every_epoch_visits_every_pair_once():
    pairs = load_windows([trajectory(13)], DataOptions())
    seen = torch.cat(
        [training_batch(pairs, 4, 0, range(4), step).states.value for step in range(6)]
    )
    assert len(seen[:12].unique(dim=0)) == len(seen[12:].unique(dim=0)) == 12
    assert not seen[:12].equal(seen[12:])


def test_a_diverging_run_stops():
    with pytest.raises(ComputationError, match="diverged"):
        ec.train(trajectory(), steps=50, learning_rate=1e30, **TINY)


@pytest.mark.parametrize("shape", [(24, 200), (200, 24), (32, 48)])
def test_orthogonalizing_keeps_singular_vectors_and_levels_their_values(shape):
    matrix = torch.from_numpy(np.random.default_rng(0).normal(size=shape)).float()
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    core = u.T @ orthogonalize(matrix[None], torch.float32)[0] @ vh.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-3, rtol=0)
    assert 0.65 < core.diag().min() < core.diag().max() < 1.25


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_agrees_with_torchs(shape):
    torch.manual_seed(0)
    ours, theirs = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    optimizers = (
        Muon([ours], 0.1, torch.float32, momentum=0.9),
        torch.optim.Muon([theirs], 0.1, weight_decay=0, momentum=0.9),
    )
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * theirs.norm()


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_precision_follows_the_processor(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert pick_dtype("auto", torch.device("cpu")) == dtype


def test_bfloat16_trains_like_float32(files):
    models = [
        ec.train(files / "train.nc", steps=20, **TINY | {"precision": p})
        for p in ("bfloat16", "float32")
    ]
    rough, exact = (model.training["validation_losses"][-1][1] for model in models)
    assert rough != exact
    assert rough == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("name", METHODS)
def test_the_loss_and_sampler_make_no_tensor_off_the_device(name):
    """The meta device stands in for a GPU: it refuses to mix with host tensors."""
    options, meta = TrainOptions.parse(tiny(name)), torch.device("meta")
    method = options.method
    network = options.network.build(Sizes(2 * method.outputs, 2, (16, 16), (True, False))).to(meta)
    target = torch.zeros(2, 2, 16, 16, device=meta)
    condition = Condition(target, torch.ones(16, 16, dtype=torch.bool, device=meta))
    method.loss(network, target, condition, np.random.default_rng(0)).backward()
    Muon([w for w in network.parameters() if w.ndim in (2, 4)], 0.1, torch.bfloat16).step()
    sampler = SAMPLERS.get(method.sampler)
    assert method.sample(network, target, condition, sampler, 2, lambda: target).x.device == meta


def test_fine_tuning_starts_from_the_model_and_keeps_its_network(tmp_path, run):
    def runs(count, seed):
        start = np.random.default_rng(seed).normal(size=(count, 8))
        return xr.Dataset(
            {"u": (("sample", "time", "x"), np.stack([start, -np.roll(start, 1, 1)], 1))}
        )

    base, few = tmp_path / "base.safetensors", runs(6, 1)
    ec.train(runs(200, 0), steps=120, linear=False, output=base, **TINY)
    few.to_netcdf(tmp_path / "few.nc")
    status, _, err = run(
        "train", tmp_path / "few.nc", "--from", base, "--steps", 5, "-o", tmp_path / "m.safetensors"
    )
    assert status == 0
    assert "held-out u: crps" in err
    assert "would help most" in err
    models = ec.load(tmp_path / "m.safetensors"), ec.train(few, steps=5, **TINY)
    tuned, fresh = (
        ec.evaluate(x.sample(runs(8, 2), members=4), runs(8, 2), details=False) for x in models
    )
    assert tuned["mean"]["crps"] < 0.6 * fresh["mean"]["crps"]
    for change in ({"method": "diffusion"}, {"network": {"blocks": 2}}):
        with pytest.raises(ec.InputError, match="keeps that model's method and network"):
            ec.train(few, start_from=base, steps=1, **change)
    with pytest.raises(ec.InputError, match=r"does not fit the model.*its grid is .*x 6"):
        ec.train(few.isel(x=slice(6)), start_from=base, steps=1)
