import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shapeprior.fitting.occupancy import occupancy
from shapeprior.geometry.grid import Grid


@settings(derandomize=True, deadline=None, max_examples=50)
@given(arrays(float, (6, 4), elements=st.floats(-5, 5)), st.floats(0.1, 4))
def test_shares_are_fractions_that_sum_to_one(distances, softness):
    shares, _ = occupancy(distances, softness)
    assert shares.min() >= -1e-12
    np.testing.assert_allclose(shares.sum(1), 1)


def test_the_pullback_matches_finite_differences_also_in_overlaps():
    rng = np.random.default_rng(0)
    distances, change, weights = (
        rng.normal(size=(300, 3)),
        rng.normal(size=(300, 3)),
        rng.normal(size=(300, 4)),
    )
    above, below = (occupancy(distances + step * change, 1.5)[0] for step in (1e-6, -1e-6))
    slopes = (occupancy(distances, 1.5)[1](weights) * change).sum(1)
    np.testing.assert_allclose(slopes, ((above - below) * weights).sum(1) / 2e-6, atol=1e-6)


def test_labels_touch_for_free_but_their_overlap_is_background():
    across = np.linspace(-3, 3, 13)
    np.testing.assert_allclose(occupancy(np.column_stack([across, -across]), 1.5)[0][:, 0], 0, atol=1e-12)
    np.testing.assert_allclose(occupancy(np.array([[-2.0, -2.0]]), 1.5)[0], [[1, 0, 0]])


@pytest.mark.parametrize(("ndim", "volume"), [(2, np.pi * 10**2), (3, 4 / 3 * np.pi * 10**3)])
def test_a_soft_outline_keeps_the_volume(ndim, volume):
    radii = np.linalg.norm(Grid.regular((30,) * ndim).points() - 14.3, axis=1)
    assert occupancy(radii[:, np.newaxis] - 10, 1.5)[0][:, 1].sum() == pytest.approx(volume, rel=0.015)
