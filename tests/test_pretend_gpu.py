"""What a GPU would refuse, and what would keep it waiting, found without one."""

import copy
import signal

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import quick, tiny
from pretend_gpu import CARD, DOWNLOAD, UPLOAD, WAIT, CardError, on_card, pretend_gpu
from records import weather
from torch import nn

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.integrators import SAMPLERS
from eddycast.methods import METHODS
from eddycast.ops.condition import Condition
from eddycast.ops.device import upload
from eddycast.training.checkpoint import Checkpoint
from eddycast.training.finalize import finished_model
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions

ON_CARD = {"device": str(CARD)}


@pytest.fixture
def gpu():
    with pretend_gpu() as pretended:
        yield pretended


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x[1:], torch.arange(2.0)]),
        lambda x: nn.Linear(3, 1)(x),
        lambda x: copy.deepcopy(nn.BatchNorm1d(3).to(CARD)).running_mean * torch.ones(3),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: x.double(),
        lambda x: upload(np.ones(3), x.device),
        lambda x: x.numpy(),
        lambda x: np.asarray(x * 2),
    ],
)
def test_the_pretend_gpu_refuses_what_a_card_would(gpu, fault):
    with pytest.raises(CardError):
        fault(torch.ones(3, device=CARD))


@pytest.mark.parametrize(
    ("action", "stalls"),
    [
        (lambda x: float(x.sum()), [WAIT]),
        (lambda x: bool(x.any()), [WAIT]),
        (lambda x: x[x > 0], [WAIT]),
        (lambda x: x.nonzero(), [WAIT]),
        (lambda x: x.equal(x), [WAIT]),
        (lambda x: x.cpu().numpy(), [DOWNLOAD]),
        (lambda x: x.tolist(), [DOWNLOAD]),
        (lambda x: torch.ones(3).copy_(x), [DOWNLOAD]),
        (lambda x: torch.ones(3).to(x) + x, [UPLOAD]),
        (lambda x: torch.ones(3).to(x.device, non_blocking=True), [UPLOAD]),
        (lambda x: x.copy_(torch.ones(3)), [UPLOAD]),
        (lambda x: x.new_tensor([1.0]), [UPLOAD]),
        (lambda x: torch.tensor(1.0, device=x.device), [UPLOAD]),
        (lambda x: x[[0, 2]], [UPLOAD]),
        (lambda x: upload(np.ones(3, "f4"), x.device) + x[x.long()] * torch.tensor(2.0), []),
    ],
)
def test_the_pretend_gpu_notes_what_would_stall_a_card(gpu, action, stalls):
    action(torch.ones(3, device=CARD))
    assert gpu.kinds() == stalls


def record():
    """Two masked runs in float64, whose noise on a fixed pattern calls for a linear forecast."""
    values = 100 + np.arange(8) + np.random.default_rng(0).random((2, 30, 8, 8))
    values[..., 0] = np.nan
    fields = {"u": (("run", "time", "y", "x"), values), "depth": (("y", "x"), values[0, 0])}
    data = xr.Dataset(fields | {"viscosity": ("run", [1e-3, 1.0])}, {"time": np.arange(30)})
    return data, {"history": 2, "conserved": "u", "positive": "u"}


def gas():
    """Periodic runs of a gas, which have a parameter and symmetries."""
    levels, rng = {"rho": 9, "ux": 0, "uy": 0, "E": 30}, np.random.default_rng(0)
    dims, shape = ("sample", "time", "y", "x"), (12, 2, 8, 8)
    fields = {name: (dims, x + rng.random(shape, "f4")) for name, x in levels.items()}
    data = xr.Dataset(fields | {"viscosity": ("sample", np.geomspace(1e-4, 1, 12))})
    options = {"periodic": "y,x", "symmetries": "shift:x,mirror:y:uy", "gas": "rho,ux,uy,E"}
    return data.assign_coords(time=[0.0, 1.0]), options


def flow():
    data, options = gas()
    return data, options | {"gas": None, "divergence_free": "ux,uy"}


def obstacles():
    """Runs that each have their own mask."""
    data = gas()[0][["rho"]]
    return data.where(data.x != data.sample % 8), {"conserved": "rho"}


def trainer_on(problem, method, **changes):
    data, options = problem()
    settings = TrainOptions.parse(tiny(method) | options | ON_CARD | {"steps": 5} | changes)
    return Trainer(load_windows(data, settings), settings)


def stalls_of(gpu, action):
    gpu.stalls.clear()
    action()
    return list(gpu.stalls)


def three_steps(batch):
    scalars = batch.scalars.map(lambda x: x.expand(-1, 3, -1))
    return type(batch)(batch.history, batch.static, scalars)


CASES = [(name, record) for name in METHODS] + [("one-step", x) for x in (gas, flow, obstacles)]


@pytest.mark.parametrize(("method", "problem"), CASES)
def test_neither_a_training_step_nor_a_rollout_stalls_the_card(gpu, method, problem):
    trainer = trainer_on(problem, method)
    model = trainer.model
    assert all(on_card(x) for x in model.state_dict().values())
    assert (model.scaling.linear is not None) == (problem is record)
    assert ("viscosity" in model.schema.scalars) == (problem is not obstacles)
    assert model.schema.own_masks == (problem is obstacles)
    assert WAIT in dict(stalls_of(gpu, trainer.step))  # every tenth step reads its loss
    assert stalls_of(gpu, trainer.step) == []

    steps = 2 if model.options.method.samplers else 1
    with torch.no_grad():
        rollout = model.rollout(three_steps(trainer.batch(0)).to(CARD), steps=steps)
        assert [on_card(x.state.value) for x in rollout] == [True] * 3
    assert gpu.stalls == []


def test_a_weather_record_does_not_stall_the_card(gpu):
    trainer = trainer_on(lambda: (weather(), {"forcing": "sun", "unroll": 2}), "one-step")
    assert all(on_card(x) for x in trainer.model.state_dict().values())
    trainer.step()
    assert stalls_of(gpu, trainer.step) == []
    list(trainer.run())
    assert (
        finished_model(trainer).sample(weather(), start=40, rollout=2, **ON_CARD).t.notnull().all()
    )


class Complex(nn.Conv2d):
    """Torch's fused optimisers do not take its complex weight."""

    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs, 1)
        self.gain = nn.Parameter(torch.ones(8, dtype=torch.complex64))

    def forward(self, x):
        return super().forward(x) * self.gain.abs()


@pytest.mark.parametrize("network", [tiny("one-step")["network"], Complex], ids=["fused", "plain"])
def test_a_resumed_step_in_micro_batches_does_not_stall_the_card(gpu, tmp_path, network):
    trainer = trainer_on(obstacles, "rectified", network=network, accumulate=2)
    trainer.step()
    trainer.confirm()
    Checkpoint.of(trainer).save(tmp_path / "checkpoint")
    Checkpoint.load(tmp_path / "checkpoint").restore(trainer)
    assert stalls_of(gpu, trainer.step) == []


@pytest.mark.parametrize("name", SAMPLERS)
def test_only_an_adaptive_sampler_stalls_the_card(gpu, name):
    method = METHODS["diffusion" if name == "euler-maruyama" else "momentum"]()
    batch = torch.ones(2, 1, 4, device=CARD) * torch.arange(2, device=CARD)[:, None, None]
    condition = Condition(batch, batch > -1)
    drawn = method.sample(
        lambda x, tau, given: x * given.fields, batch, condition, SAMPLERS[name], 3, batch.clone
    )
    assert on_card(drawn.x)
    assert bool(gpu.stalls) == SAMPLERS[name].adaptive


def test_a_whole_run_gives_the_host_s_members(gpu, tmp_path, signal_at, monkeypatch):
    for name in ("loop.VALIDATION_BATCHES", "log.SCORED_WINDOWS", "rollouts.MOST_STARTS"):
        monkeypatch.setattr(f"eddycast.training.{name}", 2)
    (data, options), path = record(), tmp_path / "m.safetensors"
    signal_at(2, signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt):
        quick(data, output=path, steps=3, **options | ON_CARD)
    trained = ec.train(data, output=path, resume=True, **ON_CARD)
    assert on_card(trained.model.spread)
    assert trained.training["held_out"]["u"]["crps"] > 0
    assert "validation_u_crps" in path.with_suffix(".safetensors.log.csv").read_text()

    model, stalls = ec.load(path), []
    for steps in (1, 1, 3):  # the first call also moves the model
        gpu.stalls.clear()
        drawn = model.sample(data, members=2, rollout=steps, **ON_CARD)
        stalls.append(gpu.kinds())
    # In float64, each further output is a value and its remainder.
    assert stalls[2] == stalls[1] + [DOWNLOAD] * 2 * 2
    on_host = ec.load(path).sample(data, members=2, rollout=3, device="cpu")
    np.testing.assert_allclose(drawn.u, on_host.u, atol=1e-3, rtol=0)


@pytest.mark.parametrize("method", ["one-step", "rectified"])
def test_diagnose_runs_on_the_card(gpu, monkeypatch, method):
    monkeypatch.setattr("eddycast.evaluation.diagnosis.FINE_STEPS", 4)
    data, options = record()
    network = {"network": lambda inputs, outputs: nn.Conv2d(inputs, outputs, 1)}
    model = quick(data, method=method, calibrate=False, device="cpu", **options | network)
    assert gpu.stalls == []
    ec.diagnose(model, on=data, members=2, **ON_CARD)
    assert DOWNLOAD in gpu.kinds()


@pytest.fixture
def precisions():
    """Ask for TF32 everywhere, and give a function that reads what is in force."""
    backends = torch.backends.cudnn.conv, torch.backends.cudnn.rnn, torch.backends.cuda.matmul
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "tf32"
    yield lambda: {backend.fp32_precision for backend in backends}
    for backend, precision in zip(backends, before, strict=True):
        backend.fp32_precision = precision


def test_tf32_is_off_while_members_are_drawn_and_as_before_afterwards(monkeypatch, precisions):
    data, seen = record()[0], {}
    surrogate = quick(data, calibrate=False, device="cpu")
    surrogate.model.network.register_forward_hook(lambda *_: seen.update(network=precisions()))
    linear = surrogate.model.scaling.linear  # it takes matrix products too
    decode = linear.decode
    monkeypatch.setattr(linear, "decode", lambda *x: seen.update(linear=precisions()) or decode(*x))
    surrogate.sample(data, members=2)
    assert seen == {"network": {"ieee"}, "linear": {"ieee"}}
    assert precisions() == {"tf32"}
