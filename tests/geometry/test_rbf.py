import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from shapeprior.geometry.rbf import RadialBasis


@pytest.mark.parametrize(
    ("ours", "scipys"), [("thin-plate", "thin_plate_spline"), ("linear",) * 2, ("cubic",) * 2]
)
def test_interpolation_equals_scipys(ours, scipys):
    random = np.random.default_rng(0)
    points, values, others = (
        random.uniform(0, 90, (25, 2)),
        random.normal(size=25),
        random.uniform(0, 90, (9, 2)),
    )
    basis = RadialBasis(points, ours)
    expected = RBFInterpolator(points, values, kernel=scipys, degree=1)(others)
    np.testing.assert_allclose(basis.at(others) @ basis.fit(basis.at(points), values), expected, atol=2e-3)


def test_stiff_fits_become_the_plane_through_the_weighted_points():
    points = np.random.default_rng(1).uniform(0, 50, (200, 2))
    plane = points @ [0.3, -0.2] + 4
    basis, weights = RadialBasis(points[:20]), 1.0 * (np.arange(200) >= 10)
    fitted = basis.at(points) @ basis.fit(basis.at(points), plane + 50 * (1 - weights), 1e6, weights)
    np.testing.assert_allclose(fitted, plane, atol=1e-3)


def test_an_implicit_surface_fills_the_gaps_between_outlined_slices():
    turns = np.exp(2j * np.pi * np.arange(12) / 12)
    rings = [(np.sqrt(400 - z**2) * turn, z) for z in (-18, -12, -4, 4, 12, 18) for turn in turns]
    outlines = np.array([(point.real, point.imag, z) for point, z in rings])
    points, values = np.concatenate([outlines, 0.9 * outlines]), np.repeat([0, -2.0], len(outlines))
    basis = RadialBasis(points, "cubic")
    between = 20 * np.array([[1, 0, 0], [0, 0.917, 0.4], [0.6, 0.3, -0.742]])
    np.testing.assert_allclose(basis.at(between) @ basis.fit(basis.at(points), values), 0, atol=0.15)
