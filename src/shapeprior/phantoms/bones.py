"""Shapes with known corresponding points: the ellipses and a small bone (Prakash 2017, chapter 7)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.mesh import unit_vectors

AXIS_RATIOS = np.linspace(0.35, 1.0, 31)
_RADIUS = 20.0
_SEMI_AXES = np.array([18.0, 11.5, 9.0])
# The direction, height and sharpness of a head, two processes and a groove.
_KNOBS = (
    ((1, 0.3, 0.1), 0.16, 9),
    ((-0.6, 0.8, 0.2), 0.3, 10),
    ((-0.4, -0.5, 0.8), 0.25, 12),
    ((0.3, -0.9, -0.3), -0.2, 8),
)


def ellipse_points(ratio: float) -> np.ndarray:
    """36 points at steps of 10° on an ellipse whose long semi-axis is one."""
    angles = np.radians(np.arange(0, 360, 10))
    return np.column_stack([np.cos(angles), ratio * np.sin(angles)])


def ellipse_mask(ratio: float, size: int, rng: np.random.Generator) -> LabelMap:
    """An ellipse with a random place, size and turn, in a square picture."""
    grid, angle = Grid.regular((size, size)), rng.uniform(-0.3, 0.3)
    offsets = (grid.points() / size - rng.uniform(0.42, 0.58, 2)) / rng.uniform(0.22, 0.3)
    turned = (offsets @ [1, 1j]) * np.exp(-1j * angle)
    return LabelMap(grid, (np.hypot(turned.real, turned.imag / ratio) < 1).reshape(grid.shape))


def noisy_scan(labels: LabelMap, rng: np.random.Generator, noise: float = 0.3, blur: float = 0.0) -> Image:
    """One inside and zero outside, blurred by `blur` voxels, plus white Gaussian noise."""
    clean = ndimage.gaussian_filter((labels.voxels > 0).astype(np.float32), blur)
    return Image(labels.grid, clean + np.float32(noise) * rng.standard_normal(clean.shape, np.float32))


@dataclass(frozen=True, eq=False)
class Bone:
    """A knobbly bone about 40 mm long, seen through an affine and a quadratic warp."""

    linear: np.ndarray
    quadratic: np.ndarray
    shift: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator, affine: float = 0.08, bend: float = 0.04) -> Bone:
        linear = np.eye(3) + affine * rng.standard_normal((3, 3))
        return cls(linear, bend / _RADIUS * rng.standard_normal((3, 3, 3)), rng.uniform(-1, 1, 3))

    def to_standard(self, points: np.ndarray) -> np.ndarray:
        """Where world points lie on the unwarped bone. Corresponding points have one such place."""
        points = points - self.shift
        bent = np.einsum("pij,pj->pi", (points @ self.quadratic.reshape(3, 9)).reshape(-1, 3, 3), points)
        return points @ self.linear.T + bent

    def mask(self, grid: Grid | None = None) -> LabelMap:
        """By default in 100³ voxels of 0.5 mm."""
        grid = grid or Grid.regular((100,) * 3, 0.5, -24.75)
        scaled = self.to_standard(grid.points()) / _SEMI_AXES
        directions, reach = unit_vectors(scaled), np.ones(len(scaled))
        for towards, height, sharpness in _KNOBS:
            reach += height * np.exp(sharpness * (directions @ unit_vectors(np.array(towards, float)) - 1))
        return LabelMap(grid, (np.vecdot(scaled, scaled) < reach**2).reshape(grid.shape))
