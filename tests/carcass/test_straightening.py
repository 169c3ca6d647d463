import numpy as np
import pytest

from shapeprior.carcass.bending import dropped
from shapeprior.carcass.straightening import plan_straightening
from shapeprior.errors import InputError
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.phantoms.middle import make_middle


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module")
def sagging():
    return make_middle(2, slices=8, spacing=(1.1, 1.1, 5), sag=1, board=False)


def test_a_straight_stick_takes_the_curve_of_the_reference():
    angles = 0.04 * np.arange(20)
    reference = np.append(0, np.cumsum(8 * np.exp(1j * angles)))
    np.testing.assert_allclose(dropped(8.0 * np.arange(21) + 5j, reference, 1), angles, atol=1e-6)


@pytest.mark.parametrize(
    ("flips", "order"), [(np.s_[:, :, :], [0, 1, 2]), (np.s_[::-1, ::-1, ::-1], [2, 0, 1])]
)
def test_sag_goes_while_area_stays_and_labels_return(sagging, flips, order):
    grid = sagging.image.grid.cropped(flips).transposed(order)
    voxels, muscles = (
        part[flips].transpose(order) for part in (sagging.image.voxels[0], sagging.muscles.voxels)
    )
    plan, axis = plan_straightening(Image(grid, voxels)), order.index(2)
    before, after = (np.moveaxis(part > -480, axis, 0) for part in (voxels, plan.image.voxels[0]))
    assert plan.reference == (0 if flips[2].step is None else 7)
    np.testing.assert_allclose(after.sum((1, 2)), before.sum((1, 2)), rtol=0.005)
    assert dice(before[0], before[-1]) < 0.7
    assert dice(after[0], after[-1]) > 0.88
    moved = plan.forward(LabelMap(grid, muscles))
    assert np.quantile(plan.image.voxels[0][moved.voxels == 3], 0.05) > 0
    back = plan.back(moved).voxels
    assert dice(back == 1, muscles == 1) > 0.995
    assert dice(back == 3, muscles == 3) > 0.97


def test_the_grid_grows_when_the_flank_needs_room(sagging):
    grid, voxels, muscles = sagging.image.grid, sagging.image.voxels[0], sagging.muscles.voxels
    # Only the first slice curls up, and its tip is outside the picture.
    top = np.flatnonzero((voxels[:120] > -480).any((0, 2)))[0] + 22
    box = np.s_[:, top:, :]
    plan = plan_straightening(Image(grid.cropped(box), voxels[box]), reference=0)
    assert plan.grid.shape[1] > plan.source.shape[1]
    assert (plan.image.voxels > -480).sum() == pytest.approx((voxels[box] > -480).sum(), rel=0.005)
    moved = plan.forward(LabelMap(plan.source, muscles[box]))
    loins = [part.grid.to_world(np.argwhere(part.voxels == 1).mean(0)) for part in (moved, sagging.muscles)]
    np.testing.assert_allclose(*loins, atol=0.5)
    assert dice(plan.back(moved).voxels == 3, muscles[box] == 3) > 0.97
    with pytest.raises(InputError, match="straightened scan is on"):
        plan.back(LabelMap(plan.source, muscles[box]))


def test_a_reference_outside_the_scan_is_refused(sagging):
    with pytest.raises(InputError, match="from 0 to 7"):
        plan_straightening(sagging.image, reference=8)
