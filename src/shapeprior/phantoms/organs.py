"""Synthetic scans of a kidney-like organ, for the demonstration and for tests."""

import numpy as np
from scipy import ndimage

from shapeprior.geometry.case import Case
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.pose import Pose, rotation_matrix

NAMES = {1: "cortex", 2: "core", 3: "gland"}

_GRIDS = {2: Grid.regular((128, 144), 0.75), 3: Grid.regular((56, 64, 36), (1.5, 1.5, 2.0))}
_BODY, _TISSUES = 0.35, (0.7, 1.0, 0.1)


def organ_cases(count: int, ndim: int = 3, seed: int = 0, noise: float = 0.06) -> list[Case]:
    """Outlined scans that differ in pose, shape, contrast and surroundings.

    Each shows a bean-shaped cortex around a core, with a gland on top, and decoys as bright as the
    cortex. The nth case is the same whatever the count.
    """
    return [
        _case(f"organ_{index:02d}", _GRIDS[ndim], np.random.default_rng([seed, index]), noise)
        for index in range(count)
    ]


def _case(name: str, grid: Grid, random: np.random.Generator, noise: float) -> Case:
    world = grid.points().reshape(*grid.shape, grid.ndim) - grid.corners().mean(0)
    turn = rotation_matrix(random.uniform(-0.2, 0.2, 1 if grid.ndim == 2 else 3))
    pose = Pose(turn, random.uniform(0.9, 1.1), random.uniform(-6, 6, grid.ndim))
    points = pose.to_model(world)
    labels = _organ(points, random)

    tissue = _BODY + 0.06 * _clouds(grid, 3.0, random)
    for angle in random.uniform(0, 2 * np.pi) + np.arange(4) * np.pi / 2:
        centre = 34 * np.cos(angle), 42 * np.sin(angle), random.uniform(-12, 12)
        tissue[_inside(points, centre, random.uniform(4, 9, 3))] = _TISSUES[0]
    for value, brightness in zip(NAMES, _TISSUES, strict=True):
        tissue[labels == value] = brightness + random.normal(0, 0.03)
    shaded = ndimage.gaussian_filter(tissue, 0.6) * np.exp(world @ random.normal(0, 0.002, grid.ndim))
    voxels = random.uniform(600, 1400) * (shaded + random.normal(0, noise, grid.shape))
    return Case(name, Image(grid, voxels.round().astype(np.int16)), LabelMap(grid, labels, NAMES))


def _organ(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    stretch, bend, taper = random.uniform(0.9, 1.1, 3), random.uniform(3, 8), random.uniform(-0.15, 0.15)
    core, gland = random.uniform(0.85, 1.15, 2)
    straight = points / stretch[: points.shape[-1]]
    along = straight[..., 1] / 24
    straight[..., 0] = (straight[..., 0] - bend * along**2) * np.exp(taper * along)

    labels = np.zeros(points.shape[:-1], np.uint8)
    labels[_inside(straight, (-1, -23, 1), gland * np.array([10, 9, 10]))] = 3
    labels[_inside(straight, (0, 3, 0), (14, 24, 16))] = 1
    labels[_inside(straight, (4, 4, 0), core * np.array([6.5, 12, 8]))] = 2
    return labels


def _inside(
    points: np.ndarray, centre: tuple[float, ...], radii: np.ndarray | tuple[float, ...]
) -> np.ndarray:
    ndim = points.shape[-1]
    return (((points - centre[:ndim]) / radii[:ndim]) ** 2).sum(-1) < 1


def _clouds(grid: Grid, width: float, random: np.random.Generator) -> np.ndarray:
    field = ndimage.gaussian_filter(random.normal(size=grid.shape), width / grid.spacing, mode="wrap")
    return field / field.std()
