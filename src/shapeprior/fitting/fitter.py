"""The one fitter: the plausible shape and pose that best explain a scan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shapeprior.evidence.evidence import Evidence, Observation, Scene
from shapeprior.fitting.occupancy import occupancy
from shapeprior.fitting.placement import Placement
from shapeprior.fitting.region import Region
from shapeprior.fitting.restraint import Restraint
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.motion import pose_of, undo_motion

# L-BFGS-B's first step is the gradient itself, which this makes move the outline a voxel or so.
GAIN = 30
SETTLED = 0.5
"""In voxels: an outline that moves less than this in a round has settled."""


@dataclass(frozen=True, eq=False)
class Round:
    """One pass of the outer loop. `softness` is in voxels.

    `move` lets the pose change, and `deform` all coefficients or those that it marks. `rough` tells the
    evidence that the pose is only a first guess. `reinitialise` follows the round with that of the shape.
    The descent starts from the best of `trials`, which are changes to the coefficients. The
    round is run up to `repeats` times, until the outline settles. The log scale goes no further beyond
    `scale_range` than it already is.
    """

    region: Region
    steps: int = 10
    softness: float = 1.5
    move: bool = True
    deform: bool | np.ndarray = True
    rough: bool = False
    restraint: Restraint = field(default_factory=Restraint)
    reinitialise: bool = False
    repeats: int = 1
    scale_range: float = np.inf
    trials: Sequence[np.ndarray] = ()


@dataclass(frozen=True, eq=False)
class Objective:
    """Energy plus penalty, with the region, the densities and the frame frozen at `start`.

    Its variables are a motion in `Frame.motion_units`, then those of the restraint.
    """

    start: Placement
    observation: Observation
    points: np.ndarray
    motion_units: np.ndarray
    softness: float
    shape_weight: float
    restraint: Restraint

    def variables(self, coefficients: np.ndarray) -> np.ndarray:
        """Those that give these coefficients in the starting pose."""
        return np.concatenate([0 * self.motion_units, self.restraint.variables(coefficients)])

    def __call__(self, variables: np.ndarray) -> tuple[float, np.ndarray]:
        motion, own = self._split(variables)
        coefficients, penalty, to_own = self.restraint.apply(self.start.shape, own)
        scale_at = len(motion) - self.points.shape[1] - 1
        points, to_motion = undo_motion(motion, self.points)
        distances, to_shape = self.start.model_distances(coefficients, points)
        shares, to_distances = occupancy(distances, self.softness / np.exp(motion[scale_at]))
        energy, by_share = self.observation.energy(shares)
        by_distance = to_distances(by_share)
        by_coefficient, by_point = to_shape(by_distance)
        by_motion = to_motion(by_point)
        by_motion[scale_at] += np.vdot(by_distance, distances)
        gradient = np.concatenate([by_motion * self.motion_units, to_own(by_coefficient, self.shape_weight)])
        return energy + self.shape_weight * penalty, gradient

    def placement(self, variables: np.ndarray) -> Placement:
        motion, own = self._split(variables)
        coefficients = self.restraint.apply(self.start.shape, own)[0]
        return replace(self.start, pose=self.start.pose @ pose_of(motion), coefficients=coefficients)

    def travel(self, end: Placement) -> float:
        """How far the outline has moved from `start`, as a root mean square in model units."""
        before = self.start.model_distances(self.start.coefficients, self.points)[0]
        after = end.distances(self.start.pose.to_world(self.points)) / self.start.pose.scale
        changes = (after - before)[np.abs(before) < self.softness]
        return float(np.sqrt(changes @ changes / max(len(changes), 1)))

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
    shares, _ = occupancy(start.model_distances(start.coefficients, points)[0], softness)
    observation = evidence.observe(scene, start.pose, voxels, shares, plan.rough)
    units = scene.frame.motion_units
    return Objective(start, observation, points, units, softness, evidence.shape_weight, plan.restraint)


def fit(
    evidence: Evidence, scene: Scene, placement: Placement, rounds: Iterable[Round]
) -> Iterator[Placement]:
    """Yield the placement after each round (Prakash 2017, algorithm 2, with L-BFGS-B inside)."""
    for plan in rounds:
        for repeats_left in reversed(range(plan.repeats)):
            if (target := objective(evidence, scene, placement, plan)) is None:
                break
            placement = _descend(target, plan, scene.frame)
            if repeats_left and target.travel(placement) < SETTLED * scene.frame.voxel:
                break
        if plan.reinitialise:
            placement = placement.reinitialised(scene.frame.reach)
        yield placement


def _descend(target: Objective, plan: Round, frame: Frame) -> Placement:
    # The frozen region says nothing of what lies further away.
    stride, coefficients = frame.reach / 2 / frame.voxel, target.start.coefficients
    moves = np.outer((target.motion_units > 0) & plan.move, [-stride, stride])
    scale_at = -1 - frame.ndim
    room = (plan.scale_range * np.array([-1, 1]) - np.log(target.start.pose.scale)) / frame.motion_units[
        scale_at
    ]
    moves[scale_at] = moves[scale_at].clip(min(room[0], 0), max(room[1], 0))
    bounds = np.concatenate([moves, plan.restraint.bounds(target.start.shape, coefficients, plan.deform)])
    starts = [target.variables(coefficients + change) for change in (0, *plan.trials)]
    start = min(starts, key=lambda trial: target(trial)[0]) if plan.trials else starts[0]
    return target.placement(_minimum(target, start, bounds, plan.steps))


def _minimum(target: Objective, start: np.ndarray, bounds: np.ndarray, steps: int) -> np.ndarray:
    from scipy.optimize import minimize

    def scaled(variables: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = target(variables)
        return GAIN * value, GAIN * gradient

    options = {"maxiter": steps, "maxfun": steps + 2, "ftol": 1e-4}
    return minimize(scaled, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
