"""Spectra in time and in open domains, against scipy and against mathematics."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from eddycast.metrics.frequencies import Welch, peak_frequency
from eddycast.metrics.spectra import complete_spectra
from eddycast.metrics.tapers import Taper


def welch_of(series, length, pieces=1):
    """`series` is `(time, cell)`."""
    cells = series.shape[1]
    welch = Welch(length, np.full((1, cells, 1), 1 / cells), [len(series)])
    for piece in np.array_split(series[:, None], pieces):
        welch.add(piece)
    return welch


@settings(max_examples=20)
@given(st.integers(8, 50), st.integers(1, 9))
def test_the_density_is_scipys_however_the_series_arrives(length, pieces):
    series = np.random.default_rng(length).normal(size=(130, 3))
    expected = signal.welch(series, nperseg=length, noverlap=length - length // 2, axis=0)[1]
    found = welch_of(series, length, pieces).density()[0, 0]
    np.testing.assert_allclose(found, expected.mean(axis=1), rtol=1e-3)


@settings(max_examples=30)
@given(st.floats(0.02, 0.22), st.floats(0, 6))
def test_a_tone_is_found_between_the_bins(frequency, phase):
    angle = 2 * np.pi * frequency * np.arange(300)[:, None] + phase
    density = welch_of(5 + np.sin(angle) + 0.4 * np.sin(2 * angle), 300).density()[0, 0]
    assert peak_frequency(density, 300) == pytest.approx(frequency, rel=1e-3)


def test_of_two_tones_at_one_height_the_expected_one_is_taken():
    angle = 2 * np.pi * 0.1 * np.arange(200)[:, None]
    density = welch_of(np.sin(angle) + 1.1 * np.sin(2 * angle), 200).density()[0, 0]
    assert peak_frequency(density, 200) == pytest.approx(0.2, rel=1e-3)
    assert peak_frequency(density, 200, near=0.104) == pytest.approx(0.1, rel=1e-3)


def test_red_noise_has_its_autocorrelation_and_no_peak():
    series = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(2000, 64)), 0)
    welch = welch_of(series + 3, 64)
    np.testing.assert_allclose(welch.autocorrelation()[0, 0], 0.8 ** np.arange(33), atol=0.03)
    assert peak_frequency(welch.density()[0, 0], 64) is None


def spectrum(fields, periodic=(False, False)):
    return complete_spectra(torch.tensor(fields), Taper.of(fields, periodic)).mean(0).numpy()


@pytest.mark.parametrize("body", [False, True])
def test_neither_an_edge_nor_a_body_hides_the_small_scales(body):
    y, x = np.indices((48, 64)) / np.array([48, 64])[:, None, None]
    flow = 300 + 3 * x + np.sin(2 * np.pi * (1.3 * x + 0.6 * y))
    flow[20:28, 14:20] = np.nan if body else flow[20:28, 14:20]
    ripple = 0.01 * np.sin(2 * np.pi * (12 * x + 6 * y))
    # A wave's energy is a quarter of its squared amplitude, which the window spreads out.
    assert spectrum(flow[None] + ripple)[15:20].sum() == pytest.approx(0.01**2 / 4, rel=0.1)
    assert spectrum(flow[None])[15:20].sum() < 0.02 * 0.01**2 / 4


@pytest.mark.parametrize("shape", [(40,), (16, 20), (8, 10, 12)])
def test_fields_whose_ends_join_are_left_as_they_are(shape):
    rng, axes = np.random.default_rng(0), range(1, 1 + len(shape))
    fields = rng.normal(size=(3, *shape))
    for axis in [*axes] * 3:
        fields = fields + np.roll(fields, 1, axis)
    plain = complete_spectra(torch.tensor(fields)).mean(0).numpy()
    np.testing.assert_allclose(spectrum(fields, [False] * len(shape)), plain)
    fields[:, *[slice(0, 2)] * len(shape)] = np.nan
    assert spectrum(fields, [True] * len(shape)).sum() == pytest.approx(plain.sum(), rel=0.15)
