from helpers import quick, same_weights, trajectory
from neuralop.models import FNO

import eddycast as ec


def test_a_whole_fno_of_neuraloperator_trains_and_loads(tmp_path):
    def build(inputs, outputs):
        return FNO((4, 4), inputs, outputs, hidden_channels=4, n_layers=1)

    model = quick(trajectory(), network=build, calibrate=False)
    model.save(tmp_path / "m")
    assert same_weights(model, ec.load(tmp_path / "m", network=build))
