import numpy as np
from scipy.interpolate import RBFInterpolator

from shapeprior.geometry.rbf import RadialBasis


def test_interpolation_equals_scipys():
    random = np.random.default_rng(0)
    points, values, others = (
        random.uniform(0, 90, (25, 2)),
        random.normal(size=25),
        random.uniform(0, 90, (9, 2)),
    )
    basis = RadialBasis(points)
    expected = RBFInterpolator(points, values, degree=1)(others)
    np.testing.assert_allclose(basis.at(others) @ basis.fit(basis.at(points), values), expected, atol=2e-3)


def test_stiff_fits_become_the_plane_through_the_weighted_points():
    points = np.random.default_rng(1).uniform(0, 50, (200, 2))
    plane = points @ [0.3, -0.2] + 4
    basis, weights = RadialBasis(points[:20]), 1.0 * (np.arange(200) >= 10)
    fitted = basis.at(points) @ basis.fit(basis.at(points), plane + 50 * (1 - weights), 1e6, weights)
    np.testing.assert_allclose(fitted, plane, atol=1e-3)
