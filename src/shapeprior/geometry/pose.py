"""Similarity transforms from a model's frame to the world."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.geometry.grid import transformed
from shapeprior.storable import storable


def rotation_generators(ndim: int) -> np.ndarray:
    """The skew matrices of unit turns: one in 2D, and about x, y and z in 3D."""
    if ndim == 2:
        return np.array([[[0.0, -1.0], [1.0, 0.0]]])
    return np.cross(np.eye(3)[np.newaxis], np.eye(3)[:, np.newaxis])


def rotation_matrix(turn: np.ndarray) -> np.ndarray:
    """The rotation by (..., 1) angles in 2D or (..., 3) rotation vectors in 3D, in radians."""
    turn = np.asarray(turn, float)
    ndim = 2 if turn.shape[-1] == 1 else 3
    skew = (turn @ _GENERATORS[ndim].reshape(-1, ndim * ndim)).reshape(*turn.shape[:-1], ndim, ndim)
    angle = np.sqrt(np.vecdot(turn, turn))[..., np.newaxis, np.newaxis] + 1e-20
    return _IDENTITY[ndim] + np.sin(angle) / angle * skew + 2 * (np.sin(angle / 2) / angle) ** 2 * skew @ skew


def rotation_vector(rotation: np.ndarray) -> np.ndarray:
    """The inverse of `rotation_matrix`, for one matrix."""
    if len(rotation) == 2:
        return np.array([np.arctan2(rotation[1, 0], rotation[0, 0])])
    axis = np.linalg.eigh(rotation + rotation.T)[1][:, -1]
    sine = np.tensordot(_GENERATORS[3], rotation) @ axis / 2
    return axis * np.arctan2(sine, (np.trace(rotation) - 1) / 2)


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """The proper rotation closest to each of (..., ndim, ndim) matrices."""
    left, _, right = np.linalg.svd(matrix)
    left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., np.newaxis]
    return left @ right


_GENERATORS = {ndim: rotation_generators(ndim) for ndim in (2, 3)}
_IDENTITY = {ndim: np.eye(ndim) for ndim in (2, 3)}


@storable("pose")
@dataclass(frozen=True, eq=False)
class Pose:
    """world = scale · rotation · model + translation."""

    rotation: np.ndarray
    scale: float
    translation: np.ndarray

    @classmethod
    def identity(cls, ndim: int) -> Pose:
        return cls(np.eye(ndim), 1.0, np.zeros(ndim))

    @property
    def ndim(self) -> int:
        return len(self.translation)

    @property
    def linear(self) -> np.ndarray:
        return self.scale * self.rotation

    @property
    def turn(self) -> np.ndarray:
        """The rotation as an angle (2D) or a rotation vector (3D), in radians."""
        return rotation_vector(self.rotation)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return transformed(points, self.linear, self.translation)

    def to_model(self, points: np.ndarray) -> np.ndarray:
        inverse = self.rotation.T / self.scale
        return transformed(points, inverse, -inverse @ self.translation)

    def inverse(self) -> Pose:
        return Pose(self.rotation.T, 1 / self.scale, self.to_model(np.zeros(self.ndim)))

    def __matmul__(self, inner: Pose) -> Pose:
        """The pose that applies `inner` first."""
        return Pose(
            self.rotation @ inner.rotation, self.scale * inner.scale, self.to_world(inner.translation)
        )

    def __repr__(self) -> str:
        turn, shift = np.degrees(self.turn).round(1).tolist(), self.translation.round(2).tolist()
        return f"Pose(turn {turn}°, scale {self.scale:.3f}, translation {shift})"
