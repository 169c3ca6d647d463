import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image
from shapeprior.geometry.outlines import METHODS, outlined

GRID = Grid.regular((120, 75), (0.5, 0.8))
AROUND = (GRID.points() @ [1, 1j] - (30 + 30j)).reshape(GRID.shape)
BLANK = Image(GRID, np.zeros(GRID.shape))


def radius(angle):
    """Five lobes, of which points in the valleys between them say nothing."""
    return 19 - 2 * np.cos(5 * angle)


FLOWER = np.abs(AROUND) < radius(np.angle(AROUND))


def ring(size, count):
    points = 30 + 30j + size * np.exp(2j * np.pi * np.arange(count) / count)
    return GRID.to_index(np.column_stack([points.real, points.imag]))


def wrong_share(labels, mask):
    return np.count_nonzero((labels.voxels != 0) != mask) / mask.sum()


def test_straight_lines_fill_exactly_the_pixels_inside():
    corners = np.array([[9.5, 4.5], [19.5, 4.5], [19.5, 11.5], [9.5, 11.5]])
    expected = np.zeros(GRID.shape)
    expected[10:20, 5:12] = 300
    assert np.array_equal(outlined(BLANK, [(300, corners)], "linear").voxels, expected)


@pytest.mark.parametrize("method", ["spline", "edge"])
def test_six_points_give_a_circle_in_millimetres_where_no_edge_says_otherwise(method):
    assert wrong_share(outlined(BLANK, [(1, ring(20, 6))], method), np.abs(AROUND) < 20) < 0.02


@pytest.mark.parametrize("contrast", [1e-6, -1000])
def test_edge_search_finds_lobes_and_ignores_a_stronger_edge_that_faces_the_other_way(contrast):
    voxels = FLOWER + 3.0 * (np.abs(AROUND) > 23.5) + np.random.default_rng(0).normal(0, 0.15, GRID.shape)
    voxels[:3] = np.nan
    image = Image(GRID, contrast * voxels)
    assert wrong_share(outlined(image, [(1, ring(17, 5))]), FLOWER) < 0.04
    assert wrong_share(outlined(image, [(1, ring(17, 5))], "spline"), FLOWER) > 0.15


def test_an_edge_in_one_channel_of_several_is_found():
    image = Image(GRID, np.stack([np.full(GRID.shape, 900.0), FLOWER]))
    assert wrong_share(outlined(image, [(1, ring(17, 5))]), FLOWER) < 0.04


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.sampled_from(METHODS), st.integers(0, 4), st.booleans(), st.booleans())
def test_the_first_point_the_direction_and_a_closing_point_do_not_matter(method, first, reverse, closed):
    image, points = Image(GRID, FLOWER), ring(17, 5)
    other = np.roll(points, first, 0)[:: -1 if reverse else 1]
    other = np.vstack([other, other[:1]]) if closed else other
    expected = outlined(image, [(1, points)], method).voxels != 0
    assert wrong_share(outlined(image, [(1, other)], method), expected) < 0.003


def test_small_outlines_lie_on_top_and_label_zero_cuts_holes():
    labels = outlined(BLANK, [(0, ring(4, 8)), (2, ring(10, 8)), (1, ring(20, 8))], "spline")
    assert labels.voxels[[60, 74, 90, 110], 37].tolist() == [0, 2, 1, 0]


def test_points_are_sorted_onto_their_slices_along_any_axis():
    volume = Image(Grid.regular((120, 6, 75), (0.5, 4, 0.8)), np.repeat(FLOWER[:, None], 6, 1))
    points = np.vstack([np.insert(ring(17, 5), 1, index, 1) for index in (1, 4.2)])
    labels = outlined(volume, [(1, points)])
    assert np.flatnonzero(labels.voxels.any((0, 2))).tolist() == [1, 4]
    assert np.array_equal(labels.voxels[:, 4], outlined(Image(GRID, FLOWER), [(1, ring(17, 5))]).voxels)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (ring(10, 2), "at least three"),
        (np.array([[1.0, 1], [5, 5], [9, 9]]), "enclose nothing"),
        (ring(40, 5), "outside"),
        (ring(10, 6)[[0, 2, 1, 3, 4, 5]], "cross"),
    ],
)
def test_points_that_outline_nothing_are_refused(points, cause):
    with pytest.raises(InputError, match=f"label 3: .*{cause}"):
        outlined(BLANK, [(3, points)])
