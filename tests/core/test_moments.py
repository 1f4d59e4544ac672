import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eddycast.core.moments import Moments


@given(st.lists(st.integers(0, 9), max_size=5), st.sampled_from([None, 0, (0, 2)]), st.booleans())
def test_the_moments_of_parts_are_numpys_of_the_whole(cuts, axis, holes):
    rng = np.random.default_rng(0)
    values = (1e4 + rng.normal(size=(9, 2, 3))).astype("f4")
    values[1:][(rng.random((8, 2, 3)) < 0.4) & holes] = np.nan
    total = sum((Moments.of(x, axis) for x in np.split(values, sorted(cuts))), Moments())
    np.testing.assert_array_equal(total.count, np.isfinite(values).sum(axis))
    np.testing.assert_allclose(total.mean, np.nanmean(values, axis, "f8"), rtol=1e-12)
    np.testing.assert_allclose(total.std, np.nanstd(values.astype("f8"), axis), atol=1e-9)


def test_weights_count_as_repeats_however_small_they_are():
    values, repeats = np.array([[1.0, 4, 9], [2, np.nan, 5]]), np.array([1, 3, 2])
    total = sum((Moments.of(row, weights=repeats / 100) for row in values), Moments())
    whole = values.repeat(repeats, axis=1)
    assert (total.mean, total.std) == pytest.approx((np.nanmean(whole), np.nanstd(whole)))


@pytest.mark.parametrize(("value", "count", "mean"), [(0.1, 7, 0.1), (np.nan, 0, 0)])
def test_equal_or_missing_values_have_no_variance(value, count, mean):
    assert Moments.of(np.full(7, value)) == Moments(count, mean, 0)
