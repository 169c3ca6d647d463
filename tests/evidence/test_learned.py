import numpy as np
import pytest
from scipy import ndimage

from shapeprior import Grid, Image, InputError
from shapeprior.evidence import locator
from shapeprior.evidence.descent import gradients, train_network
from shapeprior.evidence.network import Network, softmax
from shapeprior.evidence.pyramid import Pyramid
from shapeprior.evidence.scan import Scan
from shapeprior.evidence.stencil import Stencil
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.pose import rotation_matrix


def read(stencil, pyramid, voxels, linear):
    rows = np.empty((len(voxels), pyramid.channels * len(stencil)), np.float32)
    stencil.read(pyramid, voxels, (stencil.offsets @ linear.T)[None], rows)
    return rows.reshape(len(voxels), pyramid.channels, -1)


@pytest.mark.parametrize("dark", [True, False])
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_turned_stencil_reads_the_scan_linearly(ndim, dark):
    rng = np.random.default_rng(0)
    image = Image(
        Grid.regular((9,) * ndim, (1.0, 1.3, 0.8)[:ndim]), rng.random((2, *(9,) * ndim), np.float32)
    )
    stencil = Stencil.of(Frame(np.ones(ndim), 9, np.zeros((ndim, 2), bool)), np.ones(1), (), interpolated=1)
    voxels, linear = rng.integers(0, 9, (40, ndim)), 1.2 * rotation_matrix(rng.normal(size=2 * ndim - 3))

    rows = read(stencil, Pyramid.of(image, 1, 1.0, None, dark), voxels, linear)

    places = np.moveaxis(voxels[:, None] + stencil.offsets @ linear.T / image.grid.spacing, -1, 0)
    expected = ndimage.map_coordinates(
        image.voxels[1], places, order=1, mode="grid-constant" if dark else "nearest"
    )
    assert np.allclose(rows[:, 1], expected, atol=1e-5)


def test_thick_slices_are_never_mixed():
    image = Image(
        Grid.regular((40, 40, 5), (1, 1, 7.0)), np.broadcast_to(np.arange(5, dtype="f4") ** 2, (40, 40, 5))
    )
    frame = Frame(np.array([1, 1, 10.0]), 9, np.zeros((3, 2), bool), normal=np.array([0, 0, 1.0]))
    stencil = Stencil.of(frame, 2.0 ** np.arange(3), (1,), interpolated=2)
    rows = read(
        stencil, Pyramid.of(image, 3, 1.0, 2), np.array([[20, 20, 2]]), 0.9 * rotation_matrix([0, 0, 1.0])
    )
    assert np.allclose(rows[0, 0], (2 + np.sign(stencil.offsets[:, 2])) ** 2, atol=1e-5)


def test_normalisation_ignores_scale_offset_and_padding():
    voxels = np.random.default_rng(0).gamma(4, size=(60, 50))
    voxels[:, :5] = 0

    def normalised(array):
        return Scan.of(Image(Grid.regular(array.shape), array)).part((1, 1)).voxels[0, :60, :50]

    clean = normalised(voxels)
    assert np.allclose(normalised(voxels * 1e4 - 300), clean, atol=1e-4)
    for filler in (0, np.nan):
        assert np.allclose(normalised(np.pad(voxels, (0, 40), constant_values=filler)), clean, atol=1e-4)


@pytest.mark.parametrize("value", [7, np.nan])
def test_a_blank_scan_is_refused(value):
    with pytest.raises(InputError, match="same value"):
        Scan.of(Image(Grid.regular((9, 9)), np.full((9, 9), value)))


def test_backpropagation_matches_finite_differences():
    rng = np.random.default_rng(0)
    layers = tuple(rng.normal(0, 0.5, shape).astype("f4") for shape in [(5, 6), (7, 3)])
    rows, classes = rng.normal(size=(8, 4)).astype("f4"), rng.integers(3, size=8)

    def loss():
        return -np.log(softmax(Network(layers).logits(rows))[np.arange(8), classes], dtype=float).mean()

    for layer, (_, gradient) in zip(layers, gradients(Network(layers), rows, classes), strict=True):
        for index in np.ndindex(layer.shape):
            layer[index] += 1e-3
            higher = loss()
            layer[index] -= 2e-3
            assert gradient[index] == pytest.approx((higher - loss()) / 2e-3, abs=2e-3)
            layer[index] += 1e-3


def test_a_network_learns_what_no_line_separates():
    rng = np.random.default_rng(0)

    def draw():
        rows = rng.normal(size=(4096, 2)).astype("f4")
        return rows, (rows.prod(1) > 0).astype(int)

    network = train_network(draw, (16, 8), 2, 20, np.random.default_rng(1))
    rows, classes = draw()
    assert (network.logits(rows).argmax(1) == classes).mean() > 0.97


def test_a_large_scan_is_surveyed_in_slabs_with_the_same_result(monkeypatch):
    rng, frame = np.random.default_rng(0), Frame(np.ones(2), 5, np.zeros((2, 2), bool))
    stencil = Stencil.of(frame, 2.0 ** np.arange(locator.LEVELS), (), interpolated=0)
    finder = locator.Locator(
        frame, 1.0, stencil, Network((rng.normal(size=(len(stencil) + 3, 2)).astype("f4"),))
    )
    scan = Scan.of(Image(Grid.regular((101, 30)), rng.random((101, 30))))
    dense = finder.survey(scan)

    monkeypatch.setattr(locator, "_DENSE_VOXELS", 100)
    monkeypatch.setattr(locator, "_SLAB_VOXELS", 100)
    assert np.allclose(finder.survey(scan).voxels, dense.voxels[:, ::2, ::2], atol=1e-4)
