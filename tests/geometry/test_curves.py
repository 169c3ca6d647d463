import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeprior.geometry import curves


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([1, -1]))
def test_coverage_adds_up_to_the_polygons_area_in_either_direction(seed, direction):
    radii = np.random.default_rng(seed).uniform(8, 20, 24)
    loop = (25 + 24j + radii * np.exp(2j * np.pi * np.arange(24) / 24))[::direction]
    area = shapely.polygons(np.column_stack([loop.real, loop.imag])).area
    assert curves.signed_area(loop) == pytest.approx(direction * area)
    assert curves.coverage(loop, 0.8 + 1.1j, (50, 70)).sum() * 0.88 == pytest.approx(area, rel=0.005)


def test_coverage_is_fractional_at_edges_and_stops_at_the_picture():
    cover = curves.coverage(np.array([-5 - 5j, 1.25 - 5j, 1.25 + 1j, -5 + 1j]), 1 + 1j, (3, 3))
    assert cover.tolist() == [[1, 0.75, 0], [0.5, 0.375, 0], [0, 0, 0]]


def test_profiles_read_a_ramp_exactly_and_find_its_crossing():
    ramp = np.add.outer(np.arange(10) * 10, np.arange(10)).astype(np.int16)
    distances = np.arange(4.0)
    values = curves.profiles(ramp, 2 + 0.5j, np.array([9 + 4j, 9 + 1j]), np.array([-1j, 1]), distances)
    assert values.tolist() == [[84.5, 64.5, 44.5, 24.5], [24.5, 25, 25.5, 26]]
    np.testing.assert_allclose(curves.first_fall(values, 49.5, distances), [1.75, np.nan])


def test_smoothing_keeps_a_parabola_up_to_its_ends():
    parabola = (1 + 2j) * np.arange(30.0) ** 2
    np.testing.assert_allclose(curves.savitzky_golay(parabola, 11), parabola, atol=1e-9)


def test_running_median_passes_over_gaps():
    values = np.array([1, 100, 3, np.nan, np.nan, np.nan, 7])
    np.testing.assert_equal(curves.running_median(values, 1), [50.5, 3, 51.5, 3, np.nan, 7, 7])
