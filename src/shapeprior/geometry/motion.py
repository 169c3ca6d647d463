"""Small changes of pose as a vector: turn (1 or 3), log scale, shift (2 or 3)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from shapeprior.geometry.pose import Pose, rotation_generators, rotation_matrix

_GENERATORS = {ndim: rotation_generators(ndim) for ndim in (2, 3)}


def motion_size(ndim: int) -> int:
    return len(_GENERATORS[ndim]) + 1 + ndim


def pose_of(motion: np.ndarray) -> Pose:
    turns = 1 if len(motion) == motion_size(2) else 3
    return Pose(rotation_matrix(motion[:turns]), float(np.exp(motion[turns])), motion[turns + 1 :].copy())


def motion_of(pose: Pose) -> np.ndarray:
    return np.concatenate([pose.turn, [np.log(pose.scale)], pose.translation])


def undo_motion(
    motion: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """`pose_of(motion).to_model(points)`, and the exact pullback of a gradient there to `motion`."""
    pose = pose_of(motion)
    moved = pose.to_model(points)
    return moved, partial(pull_to_motion, motion, pose, moved)


def pull_to_motion(motion: np.ndarray, pose: Pose, moved: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """From a gradient at points `moved` by undoing a motion, whose `pose` is given, to the motion."""
    moment = gradient.T @ moved
    torque = _GENERATORS[pose.ndim].reshape(-1, moment.size) @ moment.ravel()
    if pose.ndim == 3:
        torque = torque @ _right_jacobian(motion[:3])
    force = pose.rotation @ (np.ones(len(gradient)) @ gradient) / pose.scale
    return -np.concatenate([torque, [moment.trace()], force])


def motion_jacobian(points: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """How a field with these slopes at these points changes with a motion of the field, at no motion."""
    torques = np.stack([((points @ turn.T) * slopes).sum(1) for turn in _GENERATORS[points.shape[1]]], 1)
    return -np.column_stack([torques, (points * slopes).sum(1), slopes])


def _right_jacobian(turn: np.ndarray) -> np.ndarray:
    """From a change of a rotation vector to the turn that it causes in the rotated frame."""
    angle = max(float(np.sqrt(turn @ turn)), 1e-4)
    skew = (turn @ _GENERATORS[3].reshape(3, 9)).reshape(3, 3)
    return (
        np.eye(3) - (1 - np.cos(angle)) / angle**2 * skew + (angle - np.sin(angle)) / angle**3 * skew @ skew
    )
