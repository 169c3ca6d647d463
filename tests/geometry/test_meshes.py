import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from shapeprior.geometry.boundary import boundary_mesh, closed_contour, contour_lines
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.mesh_distance import MeshSearch
from shapeprior.geometry.remeshing import remesh


def ball(ndim, spacing=1.0, radius=9.0):
    spacing = np.broadcast_to(spacing, ndim)
    shape = (26 / np.abs(spacing)).astype(int)
    grid = Grid.regular(shape, spacing, -spacing * (shape - 1) / 2)
    return (np.linalg.norm(grid.points(), axis=1) < radius).reshape(grid.shape), grid


def is_closed(mesh):
    if mesh.ndim == 2:
        return sorted(mesh.cells[:, 0]) == sorted(mesh.cells[:, 1]) == list(range(len(mesh.vertices)))
    sides = [(a, b) for cell in mesh.cells.tolist() for a, b in zip(cell, cell[1:] + cell[:1], strict=True)]
    return len(set(sides)) == len(sides) and set(sides) == {(b, a) for a, b in sides}


@pytest.mark.parametrize("spacing", [(1, 1), (-1, 0.5), (1, 1, 1), (0.7, -0.7, 2)])
def test_a_ball_keeps_its_volume_and_faces_outwards(spacing):
    mask, grid = ball(len(spacing), spacing)
    mesh = boundary_mesh(mask, grid)
    assert abs(mesh.volume - mask.sum() * grid.voxel_volume) / mesh.cell_areas.sum() < 0.12
    assert np.vecdot(mesh.normals, mesh.vertices).min() > 7


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([2, 3]), st.sampled_from([0.0, 0.7, 1.5]))
def test_any_mask_has_a_closed_boundary_that_encloses_exactly_its_voxels(seed, ndim, smoothness):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(8,) * ndim), smoothness)
    mask, grid = noise > np.median(noise), Grid.regular(noise.shape, (1.0, 0.8, 2.5)[:ndim])
    mesh = boundary_mesh(mask, grid)
    assert is_closed(mesh)
    inside = MeshSearch(mesh).nearest(mesh.vertices, grid.points(), signed=True).distances < 0
    assert np.array_equal(inside, mask.ravel())
    assert is_closed(remesh(mesh, 40 * (mesh.pieces.max() + 1)))


def test_contour_lines_are_closed_even_at_the_pictures_edge():
    (line,) = contour_lines(np.ones((3, 4), bool))
    assert np.array_equal(line[0], line[-1])
    assert line.min(axis=0).tolist() == [-0.5, -0.5] and line.max(axis=0).tolist() == [2.5, 3.5]


def test_distances_to_a_square_are_exact_and_cut_off_at_the_limit():
    square = closed_contour(np.array([[0.0, 0], [4, 0], [4, 4], [0, 4]]))
    points = np.array([[1.0, 2], [7, 8], [2, -1], [2, 2], [-9, 0]])
    search = MeshSearch(square)
    assert search.nearest(square.vertices, points, True).distances == pytest.approx([-1, 5, 1, -2, 9])
    limited = search.nearest(square.vertices, points, True, 1.5)
    assert limited.distances == pytest.approx([-1, 1.5, 1, -1.5, 1.5])
    assert (limited.cells < 0).tolist() == [False, True, False, True, True]


def test_nearest_points_agree_with_trimesh_after_the_mesh_has_moved():
    from trimesh.triangles import closest_point

    rng = np.random.default_rng(0)
    mesh = remesh(boundary_mesh(*ball(3)), 60)
    moved, points = mesh.vertices * [1.5, 1, 0.6] + rng.normal(size=(60, 3)), rng.normal(0, 9, (40, 3))
    nearest = MeshSearch(mesh).nearest(moved, points)
    for point, found in zip(points, nearest.interpolate(mesh, moved), strict=True):
        candidates = closest_point(moved[mesh.cells], np.tile(point, (len(mesh.cells), 1)))
        assert found == pytest.approx(candidates[np.linalg.norm(candidates - point, axis=1).argmin()])


@pytest.mark.parametrize("count", [150, 2500])
def test_remeshing_spreads_the_asked_number_evenly_and_keeps_the_hole(count):
    _, grid = ball(3)
    x, y, z = grid.points().T
    torus = boundary_mesh((np.hypot(np.hypot(x, y) - 8, z) < 3.5).reshape(grid.shape), grid)
    mesh = remesh(torus, count)
    assert len(mesh.vertices) == count and len(mesh.cells) == 2 * count and is_closed(mesh)
    assert mesh.edge_lengths.std() < 0.2 * mesh.edge_lengths.mean()
    assert MeshSearch(torus).nearest(torus.vertices, mesh.vertices).distances.max() < 1e-9
