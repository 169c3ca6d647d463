import numpy as np

from shapeprior.geometry.warp import piecewise_affine


def test_an_affine_mesh_gives_that_affine_map_inside_and_nothing_outside():
    target = np.array([[1 + 1j, 8 + 1j, 1 + 6j], [8 + 6j, 8 + 1j, 1 + 6j]])
    origins = piecewise_affine(target, 2j * target + 0.5 * target.conj() + 3, (9, 12))
    pixels = np.arange(12) + 1j * np.arange(9)[:, None]
    expected = np.full(pixels.shape, np.nan, complex)
    expected[1:7, 1:9] = (2j * pixels + 0.5 * pixels.conj() + 3)[1:7, 1:9]
    np.testing.assert_allclose(origins, expected)
