import math

import pytest
import torch

from eddycast.integrators import SAMPLERS, integrate, power_times

ONE = torch.ones(1, dtype=torch.float64)


@pytest.mark.parametrize(("steps", "expected"), [(1, 2), (4, 2.44140625), (8, 2.56578451)])
def test_euler_takes_the_steps_that_it_is_asked_for(steps, expected):
    solution = integrate(lambda x, tau: x, ONE, power_times(steps), SAMPLERS["euler"])
    assert float(solution.x) == pytest.approx(expected)
    assert solution.calls == steps


@pytest.mark.parametrize("power", [1, 1.5])
@pytest.mark.parametrize("scheme", SAMPLERS.values())
def test_every_scheme_has_its_declared_order(scheme, power):
    def error(steps):
        end = integrate(
            lambda x, tau: x * math.cos(3 * tau), ONE, power_times(steps, power, power), scheme
        )
        return abs(float(end.x) - math.exp(math.sin(3) / 3))

    assert math.log2(error(1024) / error(2048)) == pytest.approx(scheme.order, abs=0.1)
