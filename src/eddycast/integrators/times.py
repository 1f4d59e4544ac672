"""Grids of tau from 0 to 1."""


def power_times(steps: int, noise_end: float = 1.0, data_end: float = 1.0) -> list[float]:
    """Return 1 - (1 - u^noise_end)^data_end for even u. A power above 1 refines its end."""
    return [power_time(index / steps, noise_end, data_end) for index in range(steps + 1)]


def power_time(share: float, noise_end: float, data_end: float) -> float:
    return 1 - (1 - share**noise_end) ** data_end


def power_share(tau: float, noise_end: float, data_end: float) -> float:
    """Return the share that `power_time` maps to `tau`."""
    return (1 - (1 - tau) ** (1 / data_end)) ** (1 / noise_end)
