"""Fourier transforms of eight signals at once, one in each lane of a SIMD vector.

An array of such signals is `(..., 2, LANES)`: each complex element fills one cache line, so
transforms along any axis need neither shuffles nor transposes.
"""

import math

import numpy as np

from eddycast.solvers.simd import LANES, Lanes, inlined, kernel, load, store

Complex = tuple[Lanes, Lanes]
SIN_60 = math.sqrt(3) / 2


def twiddles(size: int) -> np.ndarray:
    """`(size, 2)`: the real and imaginary parts of exp(-2πik / size)."""
    return np.exp(-2j * np.pi * np.arange(size) / size).astype("c8").view("f4").reshape(size, 2)


@inlined
def get(array: np.ndarray, element: int) -> Complex:
    return load(array, 2 * LANES * element), load(array, 2 * LANES * element + LANES)


@inlined
def put(array: np.ndarray, element: int, value: Complex) -> None:
    store(array, 2 * LANES * element, value[0])
    store(array, 2 * LANES * element + LANES, value[1])


@inlined
def _sum_and_difference(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inlined
def _turned(value: Complex, cos: float, sin: float) -> Complex:
    return value[0] * cos - value[1] * sin, value[0] * sin + value[1] * cos


@kernel
def transform(lines: np.ndarray, source: int, spare: int, turns: np.ndarray) -> int:
    """Σ_j x_j exp(-2πijk / n) for n = len(turns), which has no prime factor above 3.

    Stockham's algorithm goes back and forth between the n elements of `lines` from `source` and
    those from `spare`. It returns whichever of the two holds the result.
    """
    size, stride = len(turns), 1
    while stride < size:
        rest = size // stride
        if rest % 4 == 0:
            _radix_4(lines, source, spare, stride, turns)
            stride *= 4
        elif rest % 2 == 0:
            _radix_2(lines, source, spare, stride, turns)
            stride *= 2
        else:
            _radix_3(lines, source, spare, stride, turns)
            stride *= 3
        source, spare = spare, source
    return source


@inlined
def _radix_2(lines: np.ndarray, source: int, target: int, stride: int, turns: np.ndarray) -> None:
    part = len(turns) // 2
    for k in range(0, part, stride):
        cos, sin = turns[k, 0], turns[k, 1]
        for offset in range(stride):
            i, o = source + k + offset, target + 2 * k + offset
            total, difference = _sum_and_difference(get(lines, i), get(lines, i + part))
            put(lines, o, total)
            put(lines, o + stride, _turned(difference, cos, sin))


@inlined
def _radix_3(lines: np.ndarray, source: int, target: int, stride: int, turns: np.ndarray) -> None:
    part = len(turns) // 3
    for k in range(0, part, stride):
        cos1, sin1, cos2, sin2 = turns[k, 0], turns[k, 1], turns[2 * k, 0], turns[2 * k, 1]
        for offset in range(stride):
            i, o = source + k + offset, target + 3 * k + offset
            a = get(lines, i)
            total, difference = _sum_and_difference(get(lines, i + part), get(lines, i + 2 * part))
            one, two = _sum_and_difference(
                (a[0] - 0.5 * total[0], a[1] - 0.5 * total[1]),
                (SIN_60 * difference[1], -SIN_60 * difference[0]),
            )
            put(lines, o, (a[0] + total[0], a[1] + total[1]))
            put(lines, o + stride, _turned(one, cos1, sin1))
            put(lines, o + 2 * stride, _turned(two, cos2, sin2))


@inlined
def _radix_4(lines: np.ndarray, source: int, target: int, stride: int, turns: np.ndarray) -> None:
    part = len(turns) // 4
    for k in range(0, part, stride):
        cos1, sin1, cos2, sin2 = turns[k, 0], turns[k, 1], turns[2 * k, 0], turns[2 * k, 1]
        cos3, sin3 = turns[3 * k, 0], turns[3 * k, 1]
        for offset in range(stride):
            i, o = source + k + offset, target + 4 * k + offset
            even, even_gap = _sum_and_difference(get(lines, i), get(lines, i + 2 * part))
            odd, odd_gap = _sum_and_difference(get(lines, i + part), get(lines, i + 3 * part))
            zero, two = _sum_and_difference(even, odd)
            one, three = _sum_and_difference(even_gap, (odd_gap[1], -odd_gap[0]))
            put(lines, o, zero)
            put(lines, o + stride, _turned(one, cos1, sin1))
            put(lines, o + 2 * stride, _turned(two, cos2, sin2))
            put(lines, o + 3 * stride, _turned(three, cos3, sin3))
