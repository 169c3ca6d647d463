"""What the theses' kinds of evidence share: all that they know of intensities comes from the scan at hand."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from shapeprior.evidence.evidence import Evidence, Example, Observation, Scene
from shapeprior.evidence.network import softmax
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import Field
from shapeprior.progress import Progress

GAP_MARGIN = 0.3
NOISE_MARGIN = 2.0
FOREIGN = 0.5
LEAST_VARIANCE = 0.01
"""No class is taken to be more even than this share of the region's variance."""


class RegionStatistics(Observation):
    """A region's intensities, as (voxels, channels) `values` of mean 0 and variance 1.

    Unlike in the theses, values far beyond every class's median are clipped first, since a little bone
    or air would outweigh the object's own contrast. Those further still, if they lie mostly outside the
    shape, are given the background's median, as Hansen (15.2) did for air.
    """

    shape_trust: ClassVar[float] = 0.8

    def __init__(self, scene: Scene, voxels: np.ndarray, occupancy: np.ndarray) -> None:
        self.scene, self.occupancy, self.classes = scene, occupancy, occupancy.argmax(1)
        raw = self._raw(voxels).astype(float)
        medians = np.zeros((occupancy.shape[1], raw.shape[1]))
        for number in (present := np.unique(self.classes)):
            medians[number] = _median(raw[self.classes == number])
        low, high = medians[present].min(0), medians[present].max(0)
        errors = np.abs(raw - medians[self.classes])
        # The second term keeps some contrast in a drawing without noise, where most errors are zero.
        noise = np.maximum(_median(errors), 0.1 * errors.mean(0))
        margin = GAP_MARGIN * (high - low) + NOISE_MARGIN * noise
        self._range = low - margin, high + margin
        beyond = margin + FOREIGN * (high - low)
        self._native, self._background = np.array([low - beyond, high + beyond]), medians[0]
        inside = self.classes > 0
        weights = inside / max(inside.sum(), 1) - ~inside / max((~inside).sum(), 1)
        self._native[0, weights @ (raw < self._native[0]) > 0] = -np.inf
        self._native[1, weights @ (raw > self._native[1]) > 0] = np.inf
        clipped = self._tamed(raw)
        self._mean, self._spread = clipped.mean(0), clipped.std(0) + 1e-6
        self.values = (clipped - self._mean) / self._spread

    @abstractmethod
    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """The (voxels, 1 + labels) log densities of standardised values, up to a constant for each voxel."""

    def log_probabilities(self, voxels: np.ndarray) -> np.ndarray:
        return np.log(softmax(np.ascontiguousarray(self.log_densities(self.values_at(voxels)), np.float32)))

    def support(self, voxels: np.ndarray, occupancy: np.ndarray) -> np.ndarray:
        """Each label's contrast with the background; next to none where it is empty."""
        means, sizes = self.means(occupancy)
        return ((means - means[0]) * self._spread * (1 - 1 / sizes[:, np.newaxis]))[1:]

    def values_at(self, voxels: np.ndarray) -> np.ndarray:
        return (self._tamed(self._raw(voxels)) - self._mean) / self._spread

    def means(self, occupancy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each class's mean, and its size. One voxel of average value keeps an empty class defined."""
        sizes = np.ones(len(occupancy)) @ occupancy + 1
        return occupancy.T @ self.values / sizes[:, np.newaxis], sizes

    def _tamed(self, raw: np.ndarray) -> np.ndarray:
        foreign = (raw < self._native[0]) | (raw > self._native[1])
        return np.where(foreign, self._background, raw.clip(*self._range))

    def _raw(self, voxels: np.ndarray) -> np.ndarray:
        return self.scene.image.voxels[(slice(None), *voxels.T)].T


def _median(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=0)[len(values) // 2]


class RegionEvidence(Evidence):
    """Evidence that learns nothing, so that masks alone train it and any contrast suits it."""

    needs_scans: ClassVar[bool] = False
    statistics: ClassVar[type[RegionStatistics]]

    @classmethod
    def learn(
        cls,
        examples: Sequence[Example],
        frame: Frame,
        mean_shape: Field,
        rng: np.random.Generator,
        progress: Progress,
    ) -> Self:
        return cls()

    def observe(
        self, scene: Scene, pose: Pose, voxels: np.ndarray, occupancy: np.ndarray, rough: bool = False
    ) -> RegionStatistics:
        return self.statistics(scene, voxels, occupancy)
