import numpy as np
import pytest
import torch
from helpers import trajectory

import eddycast as ec
from eddycast.core.layout import Symmetry
from eddycast.data.augmentation import augmented
from eddycast.io.reader import read
from eddycast.problems import PROBLEMS
from eddycast.solvers.marching import march


@pytest.fixture(scope="module")
def shear():
    return ec.simulate("shear-layer", samples=1, size=16)


def transformed(dataset, *symmetries):
    series = read(dataset)
    layout = series.layout
    if symmetries:
        layout = layout.model_copy(update={"symmetries": [*map(Symmetry.from_text, symmetries)]})
    states = torch.from_numpy(series.read()[0]).repeat_interleave(32, dim=0)
    draws = np.random.default_rng(0).random((len(states), len(layout.symmetries)))
    return states, torch.from_numpy(augmented(states.numpy(), layout.names, layout, draws))


@pytest.mark.parametrize("name", [name for name, flow in PROBLEMS.items() if flow.symmetries])
def test_a_transformed_pair_still_solves_the_equations(name):
    flow = PROBLEMS[name]
    _, pairs = transformed(ec.simulate(name, samples=1, size=16, solver_size=16))
    pairs = pairs.unique(dim=0)[:8].numpy()
    assert len(pairs) > 1
    stepper = flow.equations.stepper(pairs[:, 0], {"viscosity": np.zeros(len(pairs))}, None)
    (ends,) = march(stepper, np.full((len(pairs), 1), flow.end_time))
    # The spectral time step follows the peak speed on the padded grid, which a shift alters.
    for found, expected in zip(ends.swapaxes(0, 1), pairs[:, 1].swapaxes(0, 1), strict=True):
        assert np.abs(found - expected).mean() < 0.01 * expected.std()


def test_only_the_declared_symmetry_is_used(shear):
    states, pairs = transformed(shear, "mirror:y:uy")
    image = states[0][..., -torch.arange(16), :] * torch.tensor([1, -1]).view(2, 1, 1)
    assert pairs.unique(dim=0).equal(torch.stack([states[0], image]).unique(dim=0))


def test_data_that_declares_nothing_is_left_alone():
    states, pairs = transformed(trajectory())
    assert pairs.equal(states)


def test_cropping_or_renaming_withdraws_what_no_longer_holds(shear):
    cropped = ec.inspect(shear.isel(x=slice(0, 10)))
    assert cropped["periodic"] == ["y"]
    assert cropped["conserved"] == cropped["divergence_free"] == []
    assert "shift:x" not in cropped["symmetries"]
    assert "mirror:y:uy" not in ec.inspect(shear.rename(uy="v"))["symmetries"]


def test_an_added_field_of_unknown_parity_withdraws_the_mirrors(shear):
    vorticity = shear.uy.differentiate("x") - shear.ux.differentiate("y")
    symmetries = ec.inspect(shear.assign(vorticity=vorticity))["symmetries"]
    assert "shift:x" in symmetries
    assert not any(text.startswith("mirror") for text in symmetries)
