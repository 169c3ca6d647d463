import json

import numpy as np
import pytest

from shapeprior.api.shapes.landmarks import read_landmarks
from shapeprior.api.shapes.pca import shape_pca
from shapeprior.geometry.pose import rotation_matrix
from shapeprior.phantoms.bones import AXIS_RATIOS, ellipse_points
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.sparse_coding import Dictionary
from shapeprior.shapes.tangent_pca import TangentPCA

both_dimensions = pytest.mark.parametrize("ndim", [2, 3])


def population(ndim, count=20, points=7, spread=0.15, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(points, ndim)) + spread * rng.normal(size=(count, points, ndim))


def posed(points, seed=1):
    rng, (count, _, ndim) = np.random.default_rng(seed), points.shape
    turns = rotation_matrix(3 * rng.normal(size=(count, 2 * ndim - 3)))
    return points @ turns * rng.lognormal(0, 2, (count, 1, 1)) + rng.normal(0, 50, (count, 1, ndim))


def test_an_equilateral_triangle_is_as_far_as_can_be_from_its_mirror_image():
    angles = np.radians([0, 120, 240])
    triangle = space.preshape(np.column_stack([np.cos(angles), np.sin(angles)]))
    line = space.preshape(np.array([[0.0, 0], [1, 0], [3, 0]]))
    assert space.distance(triangle, triangle * [1, -1]) == pytest.approx(np.pi / 2)
    assert space.distance(triangle, line) == pytest.approx(np.pi / 4)


@both_dimensions
def test_pose_changes_no_distance_even_a_tiny_one(ndim):
    points = population(ndim)
    assert space.distance(space.preshape(points), space.preshape(posed(points))).max() < 1e-11


def test_a_planar_configuration_in_space_gets_a_proper_rotation():
    flat = space.preshape(np.pad(population(2), ((0, 0), (0, 0), (0, 1))))
    turned = space.preshape(posed(flat))
    assert np.linalg.det(space.best_rotation(turned, flat)) == pytest.approx(1)
    assert space.align(turned, flat) == pytest.approx(flat, abs=1e-9)


@both_dimensions
def test_exp_undoes_log_along_a_geodesic_of_even_speed(ndim):
    start, *others = space.preshape(posed(population(ndim, spread=0.6)))
    ends, times = np.array(others), np.array([0, 0.25, 1])
    lengths, path = space.distance(start, ends), space.geodesic(start, ends, times)
    assert np.linalg.norm(space.log(start, ends), axis=(1, 2)) == pytest.approx(lengths)
    assert space.distance(start, path) == pytest.approx(np.outer(times, lengths), abs=1e-9)
    assert space.distance(ends, path) == pytest.approx(np.outer(1 - times, lengths), abs=1e-9)


@both_dimensions
def test_weighted_means_of_two_shapes_lie_on_their_geodesic(ndim):
    pair, times = space.preshape(posed(population(ndim, 2))), np.array([0.3, 0.5, 1.4])
    means = space.frechet_mean(pair, np.column_stack([1 - times, times]))
    assert space.distance(means, space.geodesic(*pair, times)).max() < 1e-9


@both_dimensions
def test_the_logs_at_the_mean_cancel(ndim):
    shapes = space.preshape(posed(population(ndim, spread=0.4)))
    assert np.abs(space.log(space.frechet_mean(shapes), shapes).mean(axis=0)).max() < 1e-10


@pytest.mark.parametrize(("ndim", "count", "modes"), [(2, 30, 10), (3, 30, 14), (3, 6, 5), (2, 1, 0)])
def test_pca_has_the_shape_spaces_dimension_and_rebuilds_its_shapes_in_any_pose(ndim, count, modes):
    points = population(ndim, count)
    pca, again = TangentPCA.fit(points), TangentPCA.fit(posed(points))
    coefficients = pca.project(posed(points, seed=2))
    assert pca.mode_count == modes
    assert again.project(points) == pytest.approx(coefficients, abs=1e-6)
    assert coefficients.T @ coefficients == pytest.approx((count - 1) * np.eye(modes), abs=1e-6)
    assert space.distance(pca.instance(coefficients), space.preshape(points)).max() < 1e-9


def test_the_ellipses_vary_along_one_geodesic():
    pca = TangentPCA.fit(posed(np.array([ellipse_points(ratio) for ratio in AXIS_RATIOS])))
    assert pca.deviations == pytest.approx([np.arctan(AXIS_RATIOS).std(ddof=1)])


def test_percent_variance_matches_the_r_package_shapes(public_data):
    for name, known in json.loads((public_data / "landmarks/reference.json").read_text())["sets"].items():
        result = shape_pca(posed(read_landmarks(public_data / f"landmarks/{name}.csv").points))
        assert result.percent_variance[:5] == pytest.approx(known["percent_variance"]["expomap"], abs=0.05)
        assert result.distance_to_mean == pytest.approx(known["rho_to_mean"], abs=0.01)


@both_dimensions
def test_a_code_recovers_the_weights_of_a_blend_of_atoms(ndim):
    atoms = space.preshape(population(ndim, 6, points=12))
    dictionary, code = Dictionary(atoms, np.array([[0, 1, 2]])), np.array([0, 0.5, 0, 0.2, 0.3, 0])
    assert dictionary.project(posed(dictionary.instance(code)[None]))[0] == pytest.approx(code, abs=0.01)


def test_learning_finds_sparse_codes_that_beat_pca_with_as_many_weights():
    rng, corners = np.random.default_rng(0), population(3, 6, points=12, spread=0.3)
    shares = rng.uniform(size=(90, 1, 1))
    points = posed(shares * corners[np.arange(90) % 3] + (1 - shares) * corners[3 + np.arange(90) % 3])
    dictionary, pca = Dictionary.fit(points[:60], 6, 2), TangentPCA.fit(points[:60]).truncate(1)
    codes = dictionary.project(points[60:])
    assert codes.sum(axis=1) == pytest.approx(1) and np.count_nonzero(codes, axis=1).max() == 2
    ours, linear = (
        space.distance(model.instance(model.project(points[60:])), space.preshape(points[60:])).mean()
        for model in (dictionary, pca)
    )
    assert ours < 0.1 * linear
