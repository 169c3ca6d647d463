import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from shapeprior import Grid, Image, InputError, Pose
from shapeprior.geometry.distance import signed_distance
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.motion import motion_of, motion_size, pose_of, undo_motion
from shapeprior.geometry.orientation import canonical
from shapeprior.geometry.pose import rotation_matrix, rotation_vector
from shapeprior.geometry.sampling import Field, block_mean, reduced_grid, resampled
from shapeprior.geometry.smoothing import smoothed

seeded = settings(derandomize=True, deadline=None, max_examples=25)
seeds, dimensions = st.integers(0, 2**32 - 1), st.sampled_from([2, 3])


def oblique_grid(ndim, rng):
    affine = np.eye(ndim + 1)
    affine[:-1, :-1] = rotation_matrix(rng.normal(size=2 * ndim - 3)) * rng.uniform(0.5, 4, ndim)
    affine[:-1, -1] = rng.normal(0, 50, ndim)
    return Grid(tuple(rng.integers(3, 8, ndim)), affine)


@seeded
@given(seeds, dimensions)
def test_every_storage_order_has_one_canonical_form(seed, ndim):
    rng = np.random.default_rng(seed)
    grid = oblique_grid(ndim, rng)
    voxels, order = rng.random(grid.shape), rng.permutation(ndim)
    flips = tuple(slice(None, None, step) for step in rng.choice([1, -1], ndim))
    stored = Image(grid.transposed(order).cropped(flips), voxels.transpose(order)[flips])

    (expected, _), (turned, turn) = canonical(Image(grid, voxels)), canonical(stored)

    assert turned.grid.matches(expected.grid, 1e-9)
    assert np.array_equal(turned.voxels, expected.voxels)
    assert np.array_equal(turn.undo(turned.voxels), stored.voxels)
    box = (slice(1, 3), *[slice(0, 2)] * (ndim - 1))
    assert np.array_equal(
        turn.undo(turned.voxels[0][box]), stored.voxels[0][turn.undo_box(box, turned.grid.shape)]
    )


@pytest.mark.parametrize("affine", [np.diag([1, 0, 1]), np.diag([1, np.nan, 1]), np.eye(4)])
def test_a_grid_is_never_invalid(affine):
    with pytest.raises(InputError):
        Grid((4, 4), affine)


@seeded
@given(seeds, st.sampled_from([0, 1e-9, 0.3, 3.14]))
def test_rotation_vectors_agree_with_scipy(seed, angle):
    axis = np.random.default_rng(seed).normal(size=3)
    turn = angle * axis / np.linalg.norm(axis)
    assert np.allclose(rotation_matrix(turn), Rotation.from_rotvec(turn).as_matrix())
    assert np.allclose(rotation_vector(rotation_matrix(turn)), turn, atol=1e-7)


@seeded
@given(seeds, dimensions)
def test_poses_compose_and_invert(seed, ndim):
    rng = np.random.default_rng(seed)
    motion, points = rng.normal(0, 0.5, motion_size(ndim)), rng.normal(size=(5, ndim))
    first, second = pose_of(motion), pose_of(rng.normal(size=motion_size(ndim)))
    assert np.allclose((first @ second).to_world(points), first.to_world(second.to_world(points)))
    assert np.allclose(first.inverse().to_world(first.to_world(points)), points)
    assert np.allclose(motion_of(first @ Pose.identity(ndim)), motion)


@seeded
@given(seeds, dimensions)
def test_motion_gradient_matches_finite_differences(seed, ndim):
    rng = np.random.default_rng(seed)
    motion, (points, weights) = rng.normal(0, 0.6, motion_size(ndim)), rng.normal(size=(2, 6, ndim))
    steps = 1e-6 * np.eye(len(motion))
    numeric = [
        np.vdot(undo_motion(motion + h, points)[0] - undo_motion(motion - h, points)[0], weights)
        for h in steps
    ]
    assert np.allclose(undo_motion(motion, points)[1](weights), np.array(numeric) / 2e-6, atol=1e-5)


@seeded
@given(seeds, dimensions)
def test_fields_interpolate_linearly_and_give_exact_slopes(seed, ndim):
    rng = np.random.default_rng(seed)
    grid = oblique_grid(ndim, rng)
    field, weights = Field(grid, rng.random((*grid.shape, 2))), rng.normal(size=(30, 2))
    indices = rng.integers(-2, 9, (30, ndim)) + rng.uniform(0.1, 0.9, (30, ndim))
    points = grid.to_world(indices)

    expected = ndimage.map_coordinates(field.values[..., 1], indices.T, order=1, mode="nearest")
    assert np.allclose(field.at(points)[:, 1], expected, atol=1e-5)
    numeric = [
        ((field.at(points + h) - field.at(points - h)) * weights).sum(1) / 0.02 for h in 0.01 * np.eye(ndim)
    ]
    assert np.allclose(field.slope(points, weights), np.transpose(numeric), atol=2e-3)


@seeded
@given(seeds, dimensions)
def test_signed_distance_is_to_the_nearest_face(seed, ndim):
    rng = np.random.default_rng(seed)
    mask, spacing = rng.random(rng.integers(2, 7, ndim)) < 0.2, rng.uniform(0.5, 5, ndim)
    mask.flat[:2] = True, False
    indices = np.argwhere(np.ones_like(mask))
    gaps = np.linalg.norm(np.maximum(np.abs(indices[:, None] - indices) - 0.5, 0) * spacing, axis=-1)
    nearest = np.where(mask.ravel()[:, None] != mask.ravel(), gaps, np.inf).min(1).reshape(mask.shape)
    expected = np.where(mask, -nearest, nearest)
    assert np.allclose(signed_distance(mask, spacing), expected, atol=1e-4)
    assert np.allclose(signed_distance(mask, spacing, limit=2), expected.clip(-2, 2), atol=1e-4)


def test_blocks_and_resampling_keep_a_ramp_in_place():
    grid = Grid.regular((12, 9, 4), (1, 2, 3), (5, -7, 1))
    ramp = (grid.points() @ [1, 2, 3]).reshape(grid.shape)
    coarse, blocks = reduced_grid(grid, (2, 3, 1)), block_mean(np.asfortranarray(ramp), (2, 3, 1))
    assert np.allclose(blocks.ravel(), coarse.points() @ [1, 2, 3])
    assert np.allclose(resampled(blocks[None], coarse, grid)[0, 1:-1, 1:-1], ramp[1:-1, 1:-1], atol=1e-4)
    assert np.allclose(block_mean(np.ones((7, 5), "u1"), (3, 2)), np.ones((3, 3)))


@pytest.mark.parametrize(("size", "mode"), list(itertools.product([1, 3, 9], ["nearest", "constant"])))
def test_smoothing_agrees_with_scipy(size, mode):
    array = np.random.default_rng(0).random((size, 7))
    expected = ndimage.correlate(array, np.outer([1, 0, 2, 0, 1], [1, 2, 1]) / 16, mode=mode)
    assert np.allclose(smoothed(array, np.array([2, 1]), mode == "constant"), expected, atol=1e-6)


def test_the_frame_follows_oblique_thick_slices():
    frame = Frame(np.array([1, 1, 8.0]), 20, np.zeros((3, 2), bool), normal=np.array([0, 1.0, 0]))
    affine = np.eye(4)
    affine[:3, :3] = rotation_matrix([0.4, 0, 0.2]) * [1, -8, 1]
    grid = Grid((9, 4, 9), affine)
    assert frame.slice_axis(grid) == 1
    assert np.allclose(frame.upright(grid)[:, 2], -grid.direction[:, 1])
    assert np.isclose(np.linalg.det(frame.upright(grid)), 1)
