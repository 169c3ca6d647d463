import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import PchipInterpolator

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.solid_fields import FIELDS, monotone_cubic
from shapeprior.geometry.solids import solid_from_slices

GRID = Grid.regular((56, 40, 25), (1.0, 1.2, 1.5))
X, Y, Z = GRID.points().T.reshape(3, *GRID.shape)


def rod(x, radius):
    return np.hypot(X - x, Y - 24) < radius


def filled(truth, slices, method="cubic"):
    sparse = np.zeros_like(truth)
    sparse[..., slices] = truth[..., slices]
    return solid_from_slices(LabelMap(GRID, sparse), 2, method).voxels


def wrong_share(found, truth):
    return np.count_nonzero(found != truth) / np.count_nonzero(truth)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(2, 6), st.integers(0, 999))
def test_the_cubic_is_scipys(count, seed):
    random = np.random.default_rng(seed)
    knots, values = (
        random.uniform(1, 4, count).cumsum(),
        random.integers(-3, 4, (count, 7)).astype(np.float32),
    )
    wanted = random.uniform(knots[0], knots[-1], 9)
    expected = PchipInterpolator(knots, values)(wanted)
    assert monotone_cubic(values, knots, wanted) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", FIELDS)
def test_five_slices_give_a_ball(method):
    ball = np.sqrt((X - 28) ** 2 + (Y - 24) ** 2 + (Z - 18) ** 2) < 16
    assert wrong_share(filled(ball, [2, 6, 12, 18, 22], method), ball) < 0.04


@pytest.mark.parametrize("method", FIELDS)
def test_a_slanted_rod_stays_whole_though_its_sections_do_not_overlap(method):
    slanted = rod(9 + Z, 5.1)
    assert wrong_share(filled(slanted, [0, 12, 24], method), slanted) < 0.1


def test_a_part_that_ends_does_not_drag_the_other_along():
    found = filled(rod(12, 6) | rod(44, 6) & (Z < 1), [0, 24])
    assert np.array_equal(found[:28], rod(12, 6)[:28])


def test_a_thin_wall_stays_closed_around_its_core():
    found = filled(rod(28, 8 + Z / 3) * np.uint16(2035) - rod(28, 6 + Z / 3) * np.uint16(2027), [0, 12, 24])
    assert set(found[rod(28, 7 + Z / 3)].tolist()) == {8, 2035}
    assert set(found[rod(28, 7.5 + Z / 3) & ~rod(28, 6.8 + Z / 3)].tolist()) == {2035}


def test_one_label_gives_way_to_the_next_halfway_and_without_a_gap():
    truth = rod(28, 9) * np.where(Z < 16, 1, 2)
    found = filled(truth, [0, 7, 14, 24])
    assert np.array_equal(found, truth)


def test_labels_may_have_slices_of_their_own():
    sparse = np.zeros(GRID.shape, np.uint8)
    for value, x, slices in ((1, 14, [0, 10, 24]), (2, 40, [0, 5, 17, 24])):
        sparse[..., slices] += rod(x, 7)[..., slices] * np.uint8(value)
    assert np.array_equal(solid_from_slices(LabelMap(GRID, sparse), 2).voxels, rod(14, 7) + 2 * rod(40, 7))


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 999), st.permutations(range(3)), st.integers(0, 2))
def test_drawn_voxels_stay_and_the_storage_order_does_not_matter(seed, order, flipped):
    random, sparse = np.random.default_rng(seed), np.zeros(GRID.shape, np.uint8)
    slices = np.sort(random.choice(25, 4, replace=False))
    for index in slices:
        for value in random.integers(1, 4, 2):
            sparse[..., index][rod(random.uniform(0, 56), random.uniform(1, 14))[..., index]] = value
    found = solid_from_slices(LabelMap(GRID, sparse), 2).voxels
    assert np.array_equal(found[sparse != 0], sparse[sparse != 0])
    assert not found[..., : slices[0]].any() and not found[..., slices[-1] + 1 :].any()
    stored = LabelMap(GRID.transposed(order), np.flip(sparse, flipped).transpose(order))
    again = solid_from_slices(stored, order.index(2)).voxels
    assert wrong_share(again, np.flip(found, flipped).transpose(order)) < 0.02
