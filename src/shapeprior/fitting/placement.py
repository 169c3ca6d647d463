"""A shape, placed in a scan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.evidence.evidence import Scene
from shapeprior.evidence.scan import Scan
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import box_around
from shapeprior.shapes.model import ShapeModel


@dataclass(frozen=True, eq=False)
class Placement:
    shape: ShapeModel
    pose: Pose
    coefficients: np.ndarray

    @classmethod
    def of_mean(cls, shape: ShapeModel, pose: Pose) -> Placement:
        return cls(shape, pose, np.zeros(shape.mode_count))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Each label's signed distance at world points, in world units."""
        return self.pose.scale * self.shape.distances(self.coefficients, self.pose.to_model(points))[0]

    def corners(self) -> np.ndarray:
        """World points around everything that the shape model can express in this pose."""
        return self.pose.to_world(self.shape.grid.corners())


def scene_around(scan: Scan, frame: Frame, points: np.ndarray, scale: float) -> Scene:
    """The part of a scan that holds these world points and the surroundings that evidence reads."""
    voxel = frame.voxel * scale
    box = box_around(scan.grid, points, 2 ** (frame.levels - 1) * voxel / scan.grid.spacing)
    return Scene(scan, box, frame.reduction(scan.grid.cropped(box), voxel), frame, voxel)
