"""What every kind of evidence offers to the fitter."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from shapeprior.evidence.pyramid import Pyramid
from shapeprior.evidence.scan import Scan
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.grid import Box, Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import Field
from shapeprior.progress import Progress


@dataclass(frozen=True, eq=False)
class Scene:
    """The `box` of a scan around an object, in blocks of `factors` voxels: all that a fit looks at.

    `voxel` is the frame's voxel at the size of this object.
    """

    scan: Scan
    box: Box
    factors: np.ndarray
    frame: Frame
    voxel: float

    @cached_property
    def image(self) -> Image:
        return self.scan.part(self.factors, self.box)

    @property
    def grid(self) -> Grid:
        return self.image.grid

    @cached_property
    def slice_axis(self) -> int | None:
        return self.frame.slice_axis(self.scan.grid)

    @cached_property
    def pyramid(self) -> Pyramid:
        return Pyramid.of(self.image, self.frame.levels, self.voxel, self.slice_axis)


@dataclass(frozen=True, eq=False)
class Example:
    """A training case. `labels`, numbered from 1, lie on the scene's grid; `distances` are theirs."""

    scene: Scene
    labels: LabelMap
    distances: Field
    pose: Pose


class Observation(ABC):
    """Evidence frozen for one round of fitting, at some voxels of a scene.

    Occupancies and probabilities are (voxels, 1 + labels), with background first.
    """

    shape_trust: ClassVar[float] = 0.2
    """What a voxel's depth in the fitted shape adds to `log_probabilities` in refining."""

    @abstractmethod
    def energy(self, occupancy: np.ndarray) -> tuple[float, np.ndarray]:
        """The misfit per observed voxel, of order one, and its gradient in the occupancy."""

    @abstractmethod
    def log_probabilities(self, voxels: np.ndarray) -> np.ndarray:
        """What the intensities say of the labels at any voxel indices of the scene."""

    def support(self, voxels: np.ndarray, occupancy: np.ndarray) -> np.ndarray:
        """For each label, a vector that shrinks where the scan does not show it at the observed voxels."""
        agreed = (np.exp(self.log_probabilities(voxels)) * occupancy).sum(0) / (occupancy.sum(0) + 1)
        return agreed[1:, np.newaxis]


class Evidence(ABC):
    """Turns occupancies into an energy. A kind is a `@storable` dataclass, listed in `evidence.registry`."""

    needs_scans: ClassVar[bool] = True
    """Whether training needs intensities, or masks alone will do."""

    shape_weight: ClassVar[float]
    """The weight of the shape's penalty beside the energy."""

    band: ClassVar[float | None] = None
    """For evidence that compares regions, the usual width of the outer one, in half-thicknesses."""

    @classmethod
    @abstractmethod
    def learn(
        cls,
        examples: Sequence[Example],
        frame: Frame,
        mean_shape: Field,
        rng: np.random.Generator,
        progress: Progress,
    ) -> Self:
        """`examples` is empty where there are only masks."""

    def survey(self, scan: Scan) -> Image:
        """A coarse map of the whole scan, with a channel for each label: how likely it is there.

        Only evidence that `needs_scans` knows what the object looks like. Others find it by contrast.
        """
        raise NotImplementedError

    @abstractmethod
    def observe(
        self, scene: Scene, pose: Pose, voxels: np.ndarray, occupancy: np.ndarray, rough: bool
    ) -> Observation:
        """Freeze the frame and the densities, given the current occupancy at these voxel indices.

        `rough` says that the pose is only a first guess.
        """
