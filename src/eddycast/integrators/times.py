"""Grids of tau from 0 to 1."""


def power_times(steps: int, noise_end: float = 1.0, data_end: float = 1.0) -> list[float]:
    """tau_i = 1 - (1 - (i / steps)^noise_end)^data_end. A power above 1 refines its end."""
    return [1 - (1 - (i / steps) ** noise_end) ** data_end for i in range(steps + 1)]
