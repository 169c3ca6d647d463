"""A shape, placed in a scan."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shapeprior.evidence.evidence import Scene
from shapeprior.evidence.scan import Scan
from shapeprior.geometry.distance import signed_distance
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import Field, box_around
from shapeprior.shapes.coupled import CoupledModel
from shapeprior.shapes.model import Pullback, ShapeModel


@dataclass(frozen=True, eq=False)
class Placement:
    """`absent` numbers, from 0, the labels left out: those that have ended, or are yet to be found."""

    shape: ShapeModel
    pose: Pose
    coefficients: np.ndarray
    absent: tuple[int, ...] = ()

    @classmethod
    def of_mean(cls, shape: ShapeModel, pose: Pose) -> Placement:
        return cls(shape, pose, np.zeros(shape.mode_count))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Each label's signed distance at world points, in world units."""
        return self.pose.scale * self.model_distances(self.coefficients, self.pose.to_model(points))[0]

    def model_distances(self, coefficients: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """`ShapeModel.distances`, with the absent labels too far away to have any gradient."""
        distances, pullback = self.shape.distances(coefficients, points)
        if self.absent:
            distances[:, self.absent] = self.shape.grid.spacing @ self.shape.grid.shape
        return distances, pullback

    def part(self, number: int) -> Placement:
        """One object of a coupled model, placed by itself."""
        assert isinstance(self.shape, CoupledModel)
        part, (pose, coefficients) = self.shape.parts[number], self.shape.placed(number, self.coefficients)
        absent = tuple(own for own, label in enumerate(part.labels) if label in self.absent)
        return Placement(part.shape, self.pose @ pose, coefficients, absent)

    def corners(self) -> np.ndarray:
        """World points around everything that the shape model can express in this pose."""
        return self.pose.to_world(self.shape.grid.corners())

    def reinitialised(self, reach: float) -> Placement:
        """With the coefficients that best match the true distances to this outline (Hansen 2005, 11.5.2).

        A sum of distance maps is no distance map. This is the thesis's partial fit, near the outline.
        """
        generated = self.shape.instance(self.coefficients)
        maps = np.moveaxis(generated.values, -1, 0)
        true = np.stack([signed_distance(each < 0, generated.grid.spacing, reach) for each in maps], -1)
        return replace(self, coefficients=self.shape.project(Field(generated.grid, true)))


def scene_around(scan: Scan, frame: Frame, points: np.ndarray, scale: float, margin: float = 0.0) -> Scene:
    """The part of a scan that holds these world points and the surroundings that evidence reads.

    Those reach at least `margin` model units further.
    """
    voxel = frame.voxel * scale
    box = box_around(
        scan.grid, points, max(2 ** (frame.levels - 1) * voxel, margin * scale) / scan.grid.spacing
    )
    return Scene(scan, box, frame.reduction(scan.grid.cropped(box), voxel), frame, voxel)
