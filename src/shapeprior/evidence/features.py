"""What the network of the learned evidence sees of a voxel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.evidence import Scene
from shapeprior.evidence.pyramid import Pyramid
from shapeprior.evidence.stencil import Stencil
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import Field
from shapeprior.storable import storable

NEIGHBOURS = (1, 3)
INTERPOLATED = 2
_VICINITY_POINTS = 1500


@storable("features")
@dataclass(frozen=True, eq=False)
class Features:
    """A row holds each channel's stencil, the model coordinates, the mean shape's distances there, and
    whether the pose is only rough. Intensities are normalised at the `vicinity` points of the frame.
    """

    frame: Frame
    stencil: Stencil
    mean_shape: Field
    vicinity: np.ndarray

    @classmethod
    def of(cls, frame: Frame, mean_shape: Field, rng: np.random.Generator) -> Features:
        # Somewhat closer than the levels' own steps: detail generalises better than distant context.
        steps = frame.voxel * (0.65 * 2.0 ** np.arange(frame.levels) + 0.35)
        nearest = mean_shape.values.min(-1)
        near = rng.choice(np.argwhere(nearest < max(nearest.min(), 0) + frame.reach / 3), _VICINITY_POINTS)
        return cls(
            frame,
            Stencil.of(frame, steps, NEIGHBOURS, INTERPOLATED),
            mean_shape,
            mean_shape.grid.to_world(near),
        )

    @property
    def label_count(self) -> int:
        return self.mean_shape.values.shape[-1]

    def width(self, channels: int) -> int:
        return channels * len(self.stencil) + self.frame.ndim + self.label_count + 1

    def contrast(self, scene: Scene, pose: Pose) -> np.ndarray:
        """The (2, channels) mean and spread in and just around the object. Darkness counts little."""
        voxels = scene.grid.to_index(pose.to_world(self.vicinity)).round().astype(int)
        seen, values = scene.grid.contains(voxels), np.zeros((scene.image.channels, len(voxels)))
        values[:, seen] = scene.image.voxels[(slice(None), *voxels[seen].T)]
        weights = np.where(values > 0, 1, 0.05)
        mean = np.average(values, 1, weights)
        spread = np.sqrt(np.average((values - mean[:, np.newaxis]) ** 2, 1, weights))
        return np.array([mean, spread + 0.01], np.float32)

    def fill(
        self,
        rows: np.ndarray,
        pyramid: Pyramid,
        voxels: np.ndarray,
        offsets: np.ndarray,
        contrast: np.ndarray,
        places: np.ndarray,
        rough: np.ndarray | bool,
    ) -> None:
        """Write the rows of these voxels, which are taken to lie at `places` in the model frame."""
        self.stencil.read(pyramid, voxels, offsets, rows)
        _normalise(rows, contrast, len(self.stencil))
        first = pyramid.channels * len(self.stencil)
        rows[:, first : first + self.frame.ndim] = places * (1.5 / self.frame.radius)
        rows[:, first + self.frame.ndim : -1] = 2 * np.tanh(self.mean_shape.at(places) * self._per_distance)
        rows[:, -1] = rough

    @cached_property
    def _per_distance(self) -> np.float32:
        return np.float32(2 / self.frame.reach)


@kernel
def _normalise(rows: np.ndarray, contrast: np.ndarray, points: int) -> None:
    for n in range(len(rows)):
        for channel in range(contrast.shape[1]):
            first, mean, gain = (
                np.uint64(channel * points),
                contrast[0, channel],
                np.float32(1) / contrast[1, channel],
            )
            for point in range(np.uint64(points)):
                value = (rows[n, first + point] - mean) * gain
                value = value if value > -5 else np.float32(-5)
                rows[n, first + point] = value if value < 5 else np.float32(5)
