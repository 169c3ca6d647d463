"""Principal components of signed distance maps (Hansen 2005, chapter 11)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.sampling import Field
from shapeprior.shapes.alignment import AlignedShapes, band_weights
from shapeprior.shapes.model import Pullback, ShapeModel
from shapeprior.storable import storable

KEPT_VARIANCE = 0.98
MOST_MODES = 15


@storable("level-set")
@dataclass(frozen=True, eq=False)
class LevelSetModel(ShapeModel):
    """One PCA over all labels. Unlike the thesis, it weights the band around the mean outline.

    `maps` is (*grid.shape, 1 + modes, labels): the mean, then one standard deviation of each mode.
    Modes are kept up to `KEPT_VARIANCE` of the variance, and at most `MOST_MODES`.
    """

    grid: Grid
    maps: np.ndarray

    @classmethod
    def learn(cls, shapes: AlignedShapes, rng: np.random.Generator) -> Self:
        mean = shapes.mean.values
        offsets = (shapes.distances - mean).reshape(len(shapes.distances), -1)
        weights = band_weights(mean, shapes.frame.voxel).ravel()
        variances, mixtures = np.linalg.eigh(((offsets * weights) @ offsets.T).astype(float))
        variances, mixtures = variances[::-1], mixtures[:, ::-1]
        # A mode that moves the outline by a hundredth of a voxel is rounding noise.
        real = variances > (0.01 * shapes.frame.voxel) ** 2 * weights.sum()
        needed = np.cumsum(variances) - variances < KEPT_VARIANCE * variances.sum()
        mixtures = mixtures[:, real & needed][:, :MOST_MODES] / np.sqrt(max(len(offsets) - 1, 1))
        mixtures *= np.sign(mixtures[np.abs(mixtures).argmax(0), np.arange(mixtures.shape[1])])
        modes = (mixtures.T.astype(np.float32) @ offsets).reshape(-1, *mean.shape)
        return cls(shapes.grid, np.stack([mean, *modes], -2))

    @property
    def label_count(self) -> int:
        return self.maps.shape[-1]

    @property
    def mode_count(self) -> int:
        return self.maps.shape[-2] - 1

    def distances(self, coefficients: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Pullback]:
        mixing = self._mixing(coefficients)
        maps = self._field.at(points)

        def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            pulls = gradient.astype(np.float32)
            by_map = (maps.T @ pulls).reshape(-1, self.label_count, self.label_count)
            by_point = self._field.slope(points, pulls @ mixing.T)
            return by_map[1:].trace(axis1=1, axis2=2).astype(float), by_point

        return maps @ mixing, pullback

    def instance(self, coefficients: np.ndarray) -> Field:
        rows = self.maps.reshape(-1, (1 + self.mode_count) * self.label_count)
        return Field(self.grid, (rows @ self._mixing(coefficients)).reshape(*self.grid.shape, -1))

    def project_training(self, shapes: AlignedShapes) -> np.ndarray:
        # The modes are orthogonal under the weights of the PCA, so no search is needed.
        mean, modes = self.maps[..., 0, :], np.moveaxis(self.maps[..., 1:, :], -2, 0)
        modes = modes.reshape(self.mode_count, mean.size)
        weighted = modes * band_weights(mean, shapes.frame.voxel).ravel()
        offsets = shapes.distances.reshape(-1, mean.size) @ weighted.T - weighted @ mean.ravel()
        return (offsets / np.einsum("kv,kv->k", weighted, modes)).astype(float)

    def truncate(self, mode_count: int) -> Self:
        return type(self)(self.grid, self.maps[..., : 1 + mode_count, :])

    def _mixing(self, coefficients: np.ndarray) -> np.ndarray:
        """The matrix from all maps at a point to each label's distance."""
        mixing = np.zeros((1 + len(coefficients), self.label_count**2), np.float32)
        diagonals = mixing[:, :: self.label_count + 1]
        diagonals[0], diagonals[1:] = 1, coefficients[:, np.newaxis]
        return mixing.reshape(-1, self.label_count)

    @cached_property
    def _field(self) -> Field:
        return Field(self.grid, self.maps.reshape(*self.grid.shape, -1))
