from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from shapeprior.api.shapes.correspondence import correspond
from shapeprior.errors import InputError
from shapeprior.geometry.boundary import boundary_mesh
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.mesh_distance import MeshSearch
from shapeprior.geometry.mirroring import mirrored
from shapeprior.geometry.pose import rotation_matrix
from shapeprior.phantoms.bones import Bone
from shapeprior.phantoms.organs import organ_cases
from shapeprior.shapes.correspondence.boundaries import topology

GRID = Grid.regular((60,) * 3, 1.0, -29.5)


def turned(mask, rotation):
    affine = np.eye(4)
    affine[:3, :3] = rotation
    return replace(mask, grid=Grid(mask.grid.shape, affine @ mask.grid.affine))


def drawn(inside, shape, spacing=1.0):
    grid = Grid.regular(shape, spacing, -np.multiply(spacing, shape) / 2)
    return LabelMap(grid, inside(*grid.points().T).reshape(shape).astype(np.uint8))


def farthest_from_surface(result, masks):
    gaps = []
    for points, mask in zip(result.points, masks, strict=True):
        for value in mask.values:
            surface = boundary_mesh(mask.voxels == value, mask.grid)
            gaps.append(MeshSearch(surface).nearest(surface.vertices, points[result.model.labels == value]))
    return max(each.distances.max() for each in gaps)


@pytest.fixture(scope="module")
def bones():
    rng = np.random.default_rng(0)
    truth = [Bone.random(rng) for _ in range(5)]
    masks = [bone.mask(GRID) for bone in truth]
    return truth, masks, correspond(masks[:4], 482)


def test_points_follow_known_warps_and_are_spread_evenly_on_the_surface(bones):
    truth, masks, result = bones
    places = np.array([bone.to_standard(own) for bone, own in zip(truth, result.points, strict=False)])
    assert np.linalg.norm(places - places.mean(axis=0), axis=2).mean() < 0.6
    assert farthest_from_surface(result, masks[:4]) < 0.5
    for case in result.cases:
        lengths = result.mesh(case["case"]).edge_lengths
        assert case["status"] == "ok" and lengths.std() < 0.25 * lengths.mean()


def test_a_new_mask_gets_the_same_places_in_any_orientation(bones):
    truth, masks, result = bones
    rotation = rotation_matrix(np.array([2.0, -1.0, 0.7]))
    placed = correspond([turned(masks[4], rotation)], model=result).points[0] @ rotation
    expected = np.mean([bone.to_standard(own) for bone, own in zip(truth, result.points, strict=False)], 0)
    assert np.linalg.norm(truth[4].to_standard(placed) - expected, axis=1).mean() < 0.8


def test_a_declared_mirror_image_gets_the_mirrored_points(bones):
    _, masks, result = bones
    pair = correspond({"left": masks[0], "right": mirrored(masks[0])}, model=result, mirror="right")
    assert pair.points[1] == pytest.approx(pair.points[0] * [-1, 1, 1])
    assert pair.mesh("right").volume == pytest.approx(pair.mesh("left").volume)


def test_another_shape_is_marked_and_other_labels_are_refused(bones):
    _, masks, result = bones
    cross = drawn(lambda *xyz: np.sort(np.abs(xyz), axis=0)[1] < 3, (30, 30, 30))
    assert correspond([cross], model=result).cases[0]["status"] == "check"
    with pytest.raises(InputError, match="case_1: it has label 7"):
        correspond([replace(masks[0], voxels=7 * masks[0].voxels)], model=result)


def test_storage_order_does_not_move_the_points():
    masks = [case.labels for case in organ_cases(3, ndim=2)]
    stored = [LabelMap(m.grid.transposed((1, 0)).cropped(np.s_[::-1, :]), m.voxels.T[::-1]) for m in masks]
    assert correspond(stored).points == pytest.approx(correspond(masks).points, abs=1e-6)


@pytest.mark.parametrize(
    ("inside", "shape", "spacing", "expected"),
    [
        (lambda r, x, y: np.abs(np.hypot(x, y / r) - 12) < 3, (48, 48), 1.0, (2, 0)),
        (lambda r, x, y: np.hypot(np.abs(x) - 11, y / r) < 7, (48, 48), 1.0, (2, 0)),
        (lambda r, x, y, z: np.hypot(np.hypot(x, y / r) - 10, z) < 4, (36, 40, 12), 1.0, (1, 1)),
        (lambda r, x, y, z: (np.hypot(x, y / r) < 10) & (z == 0), (30, 30, 4), 1.0, (1, 0)),
        (lambda r, x, y, z: np.abs(np.hypot(x, y / r) - 10) < 2, (36, 36, 6), (1, 1, 6), (1, 1)),
    ],
    ids=["ring", "two pieces", "torus", "sheet one voxel thick", "cut tube in thick slices"],
)
def test_holes_pieces_and_thin_parts_are_kept(inside, shape, spacing, expected):
    masks = [drawn(lambda *xyz, r=r: inside(r, *xyz), shape, spacing) for r in (0.85, 1.0, 1.2)]
    result = correspond(masks, 480)
    assert topology(result.model.mesh) == expected
    assert farthest_from_surface(result, masks) < 1
    assert [case["message"] for case in result.cases] == [""] * 3
    for case, mask in zip(result.cases, masks, strict=True):
        volume = np.count_nonzero(mask.voxels) * mask.grid.voxel_volume
        assert result.mesh(case["case"]).volume == pytest.approx(volume, rel=0.25)


def test_a_speck_is_ignored_and_a_label_that_a_case_lacks_is_predicted():
    masks = [case.labels for case in organ_cases(4, ndim=2)]
    spoiled = np.where(masks[0].voxels == 3, 0, masks[0].voxels)
    spoiled[2, 2] = 1
    result = correspond([replace(masks[0], voxels=spoiled), *masks[1:]], 60)
    assert result.points.shape == (4, 60, 2) and set(result.model.labels) == {1, 2, 3}
    assert result.cases[0]["message"] == "it lacks label 3, whose points are only predicted"
    assert np.linalg.norm(result.points[0] - masks[0].grid.to_world(np.array([2, 2])), axis=1).min() > 10
    centre = masks[0].grid.to_world(np.argwhere(masks[0].voxels == 3).mean(axis=0))
    assert np.linalg.norm(result.points[0, result.model.labels == 3].mean(axis=0) - centre) < 6


@pytest.mark.parametrize("shape", [(5, 5), (5, 5, 5)])
def test_one_mask_of_one_voxel_is_enough(shape):
    result = correspond([LabelMap(Grid.regular(shape), np.pad(np.ones((1,) * len(shape), bool), 2))], 20)
    assert 0 < np.linalg.norm(result.points - 2, axis=2).max() < 1


def test_masks_with_nothing_in_common_are_marked_or_refused():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(3, 64, 64)), (0, 2, 2))
    masks = list((noise > 0).astype(np.uint8))
    assert sum(case["status"] == "check" for case in correspond(masks).cases) >= 2
    with pytest.raises(InputError, match="shares no label"):
        correspond([LabelMap(Grid.regular((64, 64)), masks[0] * value) for value in (1, 2)])


def test_too_few_points_for_the_pieces_are_refused():
    with pytest.raises(InputError, match="5 points cannot hold"):
        correspond([organ_cases(1, ndim=2)[0].labels], 5)
