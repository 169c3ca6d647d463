import numpy as np
import pytest

from shapeprior.evidence.evidence import Scene
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.intelligent_region import IntelligentBand
from shapeprior.fitting.placement import Placement
from shapeprior.fitting.region import Band
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image
from shapeprior.geometry.pose import Pose
from shapeprior.shapes.level_set import LevelSetModel

GRID, CENTRE, REACH = Grid.regular((120, 110)), np.array([60.0, 55.0]), 16


def disc_beside_a_wall(contrast=1):
    """A disc of radius 15, and a wall as bright that begins 6 pixels beyond it."""
    own = Grid.regular((63, 63), 1, -31)
    maps = np.minimum(np.linalg.norm(own.points(), axis=1) - 15, REACH).reshape(63, 63, 1, 1)
    placement = Placement.of_mean(LevelSetModel(own, maps.astype(np.float32)), Pose(np.eye(2), 1.0, CENTRE))
    offsets = GRID.points() - CENTRE
    bright = (np.linalg.norm(offsets, axis=1) < 15) | (offsets[:, 0] > 21)
    voxels = 2 + contrast * bright + np.random.default_rng(0).normal(0, 0.05, len(bright))
    frame = Frame(np.ones(2), 10.0, np.zeros((2, 2), bool))
    scan = Scan.of(Image(GRID, voxels.reshape(GRID.shape)))
    return Scene(scan, (slice(0, 120), slice(0, 110)), np.ones(2, int), frame, 1.0), placement


@pytest.mark.parametrize("width", [5, 30])
def test_the_band_reaches_its_level_set_even_beyond_the_models_distances(width):
    voxels = Band(width, samples=20_000, reach=REACH).voxels(*disc_beside_a_wall())
    assert len(np.unique(voxels, axis=0)) == pytest.approx(np.pi * (15 + width) ** 2, rel=0.02)
    assert np.linalg.norm(voxels - CENTRE, axis=1).max() == pytest.approx(15 + width, abs=0.3)


def test_a_large_band_is_thinned_evenly():
    voxels = Band(10, samples=500).voxels(*disc_beside_a_wall())
    assert 450 <= len(voxels) <= 600
    assert (np.linalg.norm(voxels - CENTRE, axis=1) < 15).mean() == pytest.approx((15 / 25) ** 2, abs=0.03)


@pytest.mark.parametrize("slices", range(6, 16))
def test_a_thinned_band_visits_every_slice_whatever_the_size_of_its_box(slices):
    grid = Grid.regular((70 + slices, 64, slices))
    everywhere = LevelSetModel(grid, np.zeros((*grid.shape, 1, 1), np.float32))
    scan = Scan.of(Image(grid, np.random.default_rng(0).random(grid.shape)))
    frame = Frame(np.ones(3), 10.0, np.zeros((3, 2), bool))
    scene = Scene(scan, (slice(None),) * 3, np.ones(3, int), frame, 1.0)
    voxels = Band(1, samples=900).voxels(scene, Placement.of_mean(everywhere, Pose.identity(3)))
    eighths = np.ravel_multi_index(tuple((voxels * [2, 4, slices] // grid.shape).T), (2, 4, slices))
    assert np.bincount(eighths, minlength=8 * slices).min() > 0.4 * 900 / (8 * slices)


@pytest.mark.parametrize("contrast", [1, -1])
def test_the_intelligent_region_stops_short_of_a_neighbour(contrast):
    band = Band(11, samples=20_000)
    plain, clever = (
        region.voxels(*disc_beside_a_wall(contrast))[:, 0] - CENTRE[0]
        for region in (band, IntelligentBand(band))
    )
    assert (plain > 21).sum() > 50
    assert (clever > 22).sum() == 0
    assert clever.min() <= -24
