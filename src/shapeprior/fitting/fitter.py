"""The one fitter: the plausible shape and pose that best explain a scan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from shapeprior.evidence.evidence import Evidence, Observation, Scene
from shapeprior.fitting.occupancy import occupancy
from shapeprior.fitting.placement import Placement
from shapeprior.fitting.region import Region
from shapeprior.geometry.motion import pose_of, undo_motion


@dataclass(frozen=True)
class Round:
    """One pass of the outer loop. `softness` is in voxels; without `deform`, only the pose changes.

    `rough` tells the evidence that the pose is only a first guess.
    """

    region: Region
    steps: int = 10
    softness: float = 1.5
    deform: bool = True
    rough: bool = False


@dataclass(frozen=True, eq=False)
class Objective:
    """Energy plus penalty, with the region, the densities and the frame frozen at `start`.

    Its variables are a motion in `Frame.motion_units`, then the coefficients.
    """

    start: Placement
    observation: Observation
    points: np.ndarray
    motion_units: np.ndarray
    softness: float
    shape_weight: float

    def __call__(self, variables: np.ndarray) -> tuple[float, np.ndarray]:
        motion, coefficients = self._split(variables)
        shape, scale_at = self.start.shape, len(motion) - self.points.shape[1] - 1
        points, to_motion = undo_motion(motion, self.points)
        distances, to_shape = shape.distances(coefficients, points)
        growth = np.exp(motion[scale_at])
        shares, to_distances = occupancy(distances, self.softness / growth)
        energy, by_share = self.observation.energy(shares)
        by_distance = to_distances(by_share)
        by_coefficient, by_point = to_shape(by_distance)
        by_motion = to_motion(by_point)
        by_motion[scale_at] += np.vdot(by_distance, distances)
        penalty, penalty_slope = shape.penalty(coefficients)
        gradient = np.concatenate(
            [by_motion * self.motion_units, by_coefficient + self.shape_weight * penalty_slope]
        )
        return energy + self.shape_weight * penalty, gradient

    def placement(self, variables: np.ndarray) -> Placement:
        motion, coefficients = self._split(variables)
        return Placement(self.start.shape, self.start.pose @ pose_of(motion), coefficients)

    def _split(self, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.motion_units)
        return variables[:count] * self.motion_units, variables[count:]


def objective(evidence: Evidence, scene: Scene, start: Placement, plan: Round) -> Objective | None:
    """What one round minimises; None if the shape has left the scan."""
    voxels = plan.region.voxels(scene, start)
    if not len(voxels):
        return None
    points = start.pose.to_model(scene.grid.to_world(voxels))
    softness = plan.softness * scene.frame.voxel
    shares, _ = occupancy(start.shape.distances(start.coefficients, points)[0], softness)
    observation = evidence.observe(scene, start.pose, voxels, shares, plan.rough)
    return Objective(start, observation, points, scene.frame.motion_units, softness, evidence.shape_weight)


def fit(
    evidence: Evidence, scene: Scene, placement: Placement, rounds: Iterable[Round]
) -> Iterator[Placement]:
    """Yield the placement after each round (Prakash 2017, algorithm 2, with L-BFGS-B inside)."""
    from scipy.optimize import minimize

    stride = scene.frame.reach / 2 / scene.frame.voxel
    for plan in rounds:
        if (target := objective(evidence, scene, placement, plan)) is not None:
            held = np.column_stack([placement.coefficients] * 2)
            moves = np.outer(target.motion_units > 0, [-stride, stride])
            bounds = np.concatenate([moves, placement.shape.limits if plan.deform else held])
            start = np.concatenate([np.zeros(len(moves)), placement.coefficients])

            def scaled(variables: np.ndarray, target: Objective = target) -> tuple[float, np.ndarray]:
                # L-BFGS-B's first step is the gradient itself, which should move the outline a voxel or so.
                value, gradient = target(variables)
                return 30 * value, 30 * gradient

            options = {"maxiter": plan.steps, "maxfun": plan.steps + 2, "ftol": 1e-4}
            best = minimize(scaled, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
            placement = target.placement(best.x)
        yield placement
