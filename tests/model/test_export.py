import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import xarray as xr
from helpers import quick, slow, tiny, trajectory, waves
from records import SMALL, weather
from torch import nn

import eddycast as ec
from eddycast.integrators import SAMPLERS
from eddycast.model.dispersion import Dispersion
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated

MLP = {"name": "mlp", "width": 8, "blocks": 1}


def trained(data, **options):
    """A model whose every layer acts."""
    surrogate = ec.train(data, **{"steps": 1, "batch_size": 2, "calibrate": False} | options)
    torch.manual_seed(0)
    for weight in surrogate.model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    surrogate.model.spread.fill_(1.2)
    return surrogate


def opened(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def checked_state(session, model, size, empty=False, sampler=None, steps=None, unit=1):
    """Run the export on random inputs, check it against `Model.step`, and return its state."""
    torch.manual_seed(size)
    given = {x.name: torch.randn(size, *x.shape[1:]) for x in session.get_inputs()}
    for name in given.keys() & {"history", "scalars"}:
        given[name] = unit * (given[name].abs() + 1)
    if empty is not False:
        given["history"][..., empty] = torch.nan
    (found,) = session.run(None, {name: x.numpy() for name, x in given.items()})
    space = model.layout.shape
    batch = Batch(
        Compensated(given.get("history", torch.zeros(size, 1, 0, *space))),
        Compensated(given.get("static", torch.zeros(size, 0, *space))),
        Compensated(given.get("scalars", torch.zeros(size, 0))[:, None]),
        forcing=Compensated(given["forcing"][:, None]) if "forcing" in given else None,
        dates=Compensated(given["dates"]) if "dates" in given else None,
    )
    noise = given.get("noise", torch.randn(found.shape))
    kept = given.get("perturbation")
    expected = model.step(batch, lambda _: noise, SAMPLERS.get(sampler), steps, kept).state.numpy()
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * unit)
    return found


def test_a_periodic_step_is_reproduced_with_its_constraints(files, tmp_path, run):
    network = {"widths": (8,), "heads": 1, "embedding": 8}
    surrogate = trained(files / "train.nc", network=network)
    layout = surrogate.model.layout
    assert layout.divergence_free
    assert layout.conserved
    surrogate.save(tmp_path / "model.safetensors")
    status, out, err = run("export", tmp_path / "model.safetensors", "-o", tmp_path / "model.onnx")
    assert (status, out, err) == (0, "", f"wrote {tmp_path / 'model.onnx'}\n")
    assert {x.name for x in tmp_path.iterdir()} == {"model.safetensors", "model.onnx"}
    assert b"model.py" not in (tmp_path / "model.onnx").read_bytes()
    session = opened(tmp_path / "model.onnx")
    assert [x.name for x in session.get_inputs()] == ["history", "noise"]
    for size in (1, 3):
        assert np.isfinite(checked_state(session, surrogate.model, size)).all()


def test_a_record_is_reproduced_with_its_dates_and_forcing(tmp_path):
    surrogate = trained(weather(), forcing="sun", **SMALL)
    surrogate.model.dispersion = Dispersion(0.3)
    ec.export(surrogate, output=tmp_path / "m.onnx")
    session = opened(tmp_path / "m.onnx")
    names = ["history", "forcing", "dates", "noise", "perturbation"]
    assert [x.name for x in session.get_inputs()] == names
    assert np.isfinite(checked_state(session, surrogate.model, 3, empty=2, unit=10)).all()


def test_shot_noise_and_held_integrals_are_reproduced(tmp_path):
    surrogate = ec.load(Path(__file__).parents[1] / "stored" / "model-v7.safetensors")
    assert surrogate.model.integrals
    assert surrogate.model.network.shots
    ec.export(surrogate, output=tmp_path / "model.onnx")
    checked_state(opened(tmp_path / "model.onnx"), surrogate.model, 3, empty=0)


def test_a_damped_step_is_reproduced_with_its_perturbation(tmp_path):
    surrogate = trained(waves(), network=MLP)
    model = surrogate.model
    model.dispersion = Dispersion(0.1)
    assert "damping" in model.scaling.targets.parts
    ec.export(surrogate, output=tmp_path / "model.onnx")
    session = opened(tmp_path / "model.onnx")
    assert [x.name for x in session.get_inputs()] == ["history", "noise", "perturbation"]
    checked_state(session, model, 3)


def test_a_masked_step_of_a_flow_is_reproduced_with_its_metadata(tmp_path):
    land = np.arange(8) < 2
    runs = xr.concat([trajectory(4, seed=seed) for seed in range(3)], "sample")
    runs["u"] = (runs.u + 5).where(xr.DataArray(~land, dims="x")).assign_attrs(units="K")
    runs["depth"], runs["drag"] = trajectory(1).u.isel(time=0, drop=True), ("sample", [1.0, 3, 9])
    options = {"history": 2, "static": "depth", "parameters": "drag", "positive": "u"}
    surrogate = trained(runs, method="rectified", network=MLP, **options)
    ec.export(surrogate, output=tmp_path / "model.onnx", steps=2)
    session = opened(tmp_path / "model.onnx")
    assert [x.name for x in session.get_inputs()] == ["history", "static", "scalars", "noise"]
    state = checked_state(session, surrogate.model, 3, land, steps=2)
    assert (np.isnan(state) == land).all()
    notes = {k: json.loads(x) for k, x in session.get_modelmeta().custom_metadata_map.items()}
    assert notes["state"] == [{"name": "u", "units": "K"}]
    assert notes["scalars"] == [{"name": "drag"}]
    assert [axis["name"] for axis in notes["axes"]] == ["y", "x"]


@slow
@pytest.mark.parametrize(
    ("options", "sampling"),
    [
        (tiny("fno"), {}),
        (tiny("momentum") | {"network": MLP}, {"steps": 2}),
        (tiny("diffusion-fno") | {"network": MLP}, {"sampler": "heun", "steps": 1}),
        ({"network": lambda i, o: nn.Sequential(nn.Conv2d(i, o, 1), nn.BatchNorm2d(o))}, {}),
        ({"network": MLP, "unconditional": True}, {}),
    ],
)
def test_other_methods_and_networks_are_reproduced(options, sampling, tmp_path):
    surrogate = trained(trajectory(shape=(5, 6)), **options)
    ec.export(surrogate, output=tmp_path / "model.onnx", **sampling)
    checked_state(opened(tmp_path / "model.onnx"), surrogate.model, 3, **sampling)


@slow
def test_a_field_of_tiny_values_keeps_its_offset(tmp_path):
    surrogate = trained(1e-10 * (trajectory() + 20), network=MLP)
    ec.export(surrogate, output=tmp_path / "model.onnx")
    checked_state(opened(tmp_path / "model.onnx"), surrogate.model, 3, unit=2e-9)


@slow
@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x: x.reshape(len(x), *x.shape[1:]), "batch size"),
        (lambda x: x if x.sum() > 0 else -x, "cannot export"),
    ],
)
def test_a_network_that_cannot_be_traced_is_refused(forward, message, tmp_path):
    class Own(nn.Conv2d):
        def forward(self, x):
            return forward(super().forward(x))

    surrogate = trained(trajectory(), network=lambda i, o: Own(i, o, 1))
    with pytest.raises(ec.InputError, match=message):
        ec.export(surrogate, output=tmp_path / "model.onnx")


def test_what_cannot_be_exported_is_refused_before_any_work(tmp_path, monkeypatch):
    model, output = quick(trajectory(), method="diffusion", calibrate=False), tmp_path / "m.onnx"
    for options in ({"steps": 16}, {"sampler": "ab2"}, {"sampler": "dopri5", "steps": 4}):
        with pytest.raises(ec.InputError, match="cannot be exported"):
            ec.export(model, output=output, **options)
    with pytest.raises(ec.InputError, match=r"end its name in \.onnx"):
        ec.export(model, output=tmp_path / "m.nc")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ec.InputError, match=r"eddycast\[export\]"):
        ec.export(model, output=output)
    assert not any(tmp_path.iterdir())
    output.touch()
    with pytest.raises(ec.InputError, match="already exists"):
        ec.export(model, output=output)
