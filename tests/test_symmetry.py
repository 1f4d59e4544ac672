import numpy as np
import pytest
import torch
from helpers import trajectory

import eddycast as ec
from eddycast.core.layout import Symmetry
from eddycast.data.reader import read
from eddycast.ops.symmetry import transform_randomly
from eddycast.solvers.spectral import SpectralSolver


@pytest.fixture(scope="module")
def shear():
    return ec.simulate("shear-layer", samples=1, size=16)


def transformed(dataset, *symmetries):
    series = read(dataset)
    layout = series.layout
    if symmetries:
        layout = layout.model_copy(update={"symmetries": [*map(Symmetry.from_text, symmetries)]})
    states = torch.from_numpy(series.values[0]).repeat_interleave(32, dim=0)
    return states, transform_randomly(states, layout, np.random.default_rng(0))


def test_a_transformed_pair_still_solves_the_equations(shear):
    _, pairs = transformed(shear)
    assert len(pairs.unique(dim=0)) > 16
    ends = SpectralSolver(16, torch.device("cpu")).advance(pairs[:, 0], 1.0)
    # The time step follows the peak speed on the padded grid, which a shift alters a little.
    torch.testing.assert_close(ends, pairs[:, 1], atol=0.02, rtol=0)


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
    assert "shift:x" not in cropped["symmetries"]
    assert "mirror:y:uy" not in ec.inspect(shear.rename(uy="v"))["symmetries"]


def test_an_added_field_of_unknown_parity_withdraws_the_mirrors(shear):
    vorticity = shear.uy.differentiate("x") - shear.ux.differentiate("y")
    symmetries = ec.inspect(shear.assign(vorticity=vorticity))["symmetries"]
    assert "shift:x" in symmetries
    assert not any(text.startswith("mirror") for text in symmetries)
