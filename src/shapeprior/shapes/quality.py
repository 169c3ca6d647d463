"""Compactness, generalisation and specificity of any shape model (after Styner et al. 2003)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.optimize import minimize

from shapeprior.geometry.motion import motion_size, pose_of, undo_motion
from shapeprior.geometry.pose import Pose
from shapeprior.progress import Progress, silent
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.correspondence.boundaries import Points
from shapeprior.shapes.model import ShapeModel
from shapeprior.shapes.sparse_coding import Dictionary
from shapeprior.shapes.tangent_pca import TangentPCA

_MODE_COUNTS = (0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 30, 50)
_SAMPLES = 100


class Shapes(Protocol):
    """Real shapes, and their distances to those of a model that has `truncate` and `sample`."""

    def __len__(self) -> int: ...

    def spread(self, model: Any) -> np.ndarray:
        """Each shape's distance to the mean shape."""

    def errors(self, model: Any, chosen: Sequence[int]) -> np.ndarray:
        """The chosen shapes' distances to the closest that the model can express."""

    def distances(self, model: Any, coefficients: np.ndarray) -> np.ndarray:
        """Each shape's distance to one shape of the model."""


def quality_curves(
    model: Any,
    folds: Sequence[tuple[Any, Sequence[int]]],
    shapes: Shapes,
    seed: int,
    progress: Progress = silent,
) -> list[dict[str, float]]:
    """The three measures as modes are added. Each fold is a model and the shapes that it never saw.

    Compactness is the percentage of the squared distance to the mean that the modes explain.
    Generalisation is the mean error on unseen shapes, and specificity the mean distance from a random
    shape of the model to the nearest real one.
    """
    most = min(model.mode_count, _MODE_COUNTS[-1])
    counts, rows = sorted({min(count, most) for count in _MODE_COUNTS}), []
    total = max(float((shapes.spread(model) ** 2).sum()), 1e-18)
    for count in counts:
        short, rng = model.truncate(count), np.random.default_rng(seed)
        unseen = np.concatenate([shapes.errors(other.truncate(count), held) for other, held in folds])
        nearest = [shapes.distances(short, short.sample(rng)).min() for _ in range(_SAMPLES)]
        rows.append(
            {
                "modes": count,
                "compactness": 100
                * (1 - float((shapes.errors(short, range(len(shapes))) ** 2).sum()) / total),
                "generalisation": float(unseen.mean()),
                "specificity": float(np.mean(nearest)),
            }
        )
        progress("Measuring", len(rows), len(counts))
    return rows


@dataclass(frozen=True, eq=False)
class LandmarkShapes:
    """Preshapes, compared by Kendall's distance."""

    preshapes: np.ndarray

    def __len__(self) -> int:
        return len(self.preshapes)

    def spread(self, model: TangentPCA | Dictionary) -> np.ndarray:
        return space.distance(space.frechet_mean(self.preshapes), self.preshapes)

    def errors(self, model: TangentPCA | Dictionary, chosen: Sequence[int]) -> np.ndarray:
        shapes = self.preshapes[list(chosen)]
        return space.distance(shapes, model.instance(model.project(shapes)))

    def distances(self, model: TangentPCA | Dictionary, coefficients: np.ndarray) -> np.ndarray:
        return space.distance(model.instance(coefficients), self.preshapes)


@dataclass(frozen=True, eq=False)
class OutlinedShapes:
    """Boundary points of numbered labels in each case's world, and rough poses of `model` there.

    The distance is the RMS from those points to the model's outline, in the world's units.
    """

    boundaries: Sequence[Points]
    rough_poses: Sequence[Pose]
    model: ShapeModel

    def __len__(self) -> int:
        return len(self.boundaries)

    def spread(self, model: ShapeModel) -> np.ndarray:
        return self.errors(model.truncate(0), range(len(self)))

    def errors(self, model: ShapeModel, chosen: Sequence[int]) -> np.ndarray:
        return np.array([_closest(model, self.boundaries[case], self._poses[case])[0] for case in chosen])

    def distances(self, model: ShapeModel, coefficients: np.ndarray) -> np.ndarray:
        few = [
            each.thinned(100).in_frame(pose) for each, pose in zip(self.boundaries, self._poses, strict=True)
        ]
        found = model.distances(coefficients, np.vstack([each.positions for each in few]))[0]
        own = np.take_along_axis(
            found, np.concatenate([each.labels for each in few])[:, np.newaxis] - 1, axis=1
        )
        return np.sqrt((own.reshape(len(few), -1) ** 2).mean(axis=1)) * [pose.scale for pose in self._poses]

    @cached_property
    def _poses(self) -> list[Pose]:
        return [
            _closest(self.model, *pair)[1] for pair in zip(self.boundaries, self.rough_poses, strict=True)
        ]


def _closest(model: ShapeModel, boundary: Points, start: Pose) -> tuple[float, Pose]:
    """The least RMS distance over pose and coefficients, and the pose that gives it."""
    points, ndim, size = start.to_model(boundary.positions), start.ndim, motion_size(start.ndim)
    own = boundary.labels[:, np.newaxis] - 1 == np.arange(model.label_count)
    radius = np.sqrt(points.var(axis=0).sum())
    # One unit of any variable moves the outline by about a twentieth of the radius.
    units, scale_at = np.repeat([0.05, 0.05 * radius], [size - ndim, ndim]), size - ndim - 1
    weight = 1 / (len(points) * (0.05 * radius) ** 2)

    def misfit(variables: np.ndarray) -> tuple[float, np.ndarray]:
        motion = variables[:size] * units
        moved, to_motion = undo_motion(motion, points)
        distances, pullback = model.distances(variables[size:], moved)
        pulls = 2 * weight * np.exp(2 * motion[scale_at]) * distances * own
        by_coefficient, by_point = pullback(pulls)
        value, by_motion = float(np.vdot(pulls, distances) / 2), to_motion(by_point)
        by_motion[scale_at] += 2 * value
        return value, np.concatenate([by_motion * units, by_coefficient])

    bounds = [(-8.0, 8.0)] * size + model.limits.tolist()
    best = minimize(misfit, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-4)
    return start.scale * np.sqrt(best.fun / weight / len(points)), start @ pose_of(best.x[:size] * units)
