"""Exchanging left and right, by reflecting a grid in x. No voxel moves."""

from dataclasses import replace

import numpy as np

from shapeprior.geometry.case import Case
from shapeprior.geometry.orientation import Voxels
from shapeprior.geometry.pose import Pose


def mirrored(data: Voxels) -> Voxels:
    return replace(data, grid=replace(data.grid, affine=_reflection(data.grid.ndim + 1) @ data.grid.affine))


def mirrored_case(case: Case) -> Case:
    return Case(case.name, None if case.image is None else mirrored(case.image), mirrored(case.labels))


def mirrored_pose(pose: Pose) -> Pose:
    """The pose that takes the mirrored model to the mirror image of where `pose` takes the model."""
    flip = _reflection(pose.ndim)
    return Pose(flip @ pose.rotation @ flip, pose.scale, flip @ pose.translation)


def _reflection(size: int) -> np.ndarray:
    return np.diag([-1.0] + [1.0] * (size - 1))
