"""Finding where an object may be, over translation, rotation and scale."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.pyramid import Pyramid
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.image import Image
from shapeprior.geometry.pose import Pose, rotation_matrix
from shapeprior.shapes.alignment import AlignedShapes
from shapeprior.storable import storable

POWER = 1.0
EXPO = 0.5
_POINTS = 160
_MOST_CENTRES = 600
_MOST_TURNS = 400
_TURN_STEP = np.radians(14)
_SCALE_STEP = 0.14


@dataclass(frozen=True, eq=False)
class Candidate:
    """A pose, and the mean probability of the right label under the template there."""

    pose: Pose
    score: float


@storable("template")
@dataclass(frozen=True, eq=False)
class Template:
    """Model-frame points drawn from within the training shapes, and the label of each, from 0."""

    frame: Frame
    points: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, shapes: AlignedShapes, frame: Frame, rng: np.random.Generator) -> Template:
        counts = (
            (shapes.distances < shapes.grid.spacing.min() / 4).sum(0).reshape(-1, shapes.distances.shape[-1])
        )
        # Small labels tell most about the turn, so they get more than their share.
        weights = np.cumsum((counts / np.sqrt(counts.sum(0) + 1)).T)
        chosen = np.searchsorted(weights, (np.arange(_POINTS) + rng.random(_POINTS)) * weights[-1] / _POINTS)
        labels, voxels = np.divmod(chosen, len(counts))
        return cls(
            frame, shapes.grid.to_world(np.column_stack(np.unravel_index(voxels, shapes.grid.shape))), labels
        )

    def locate(self, survey: Image, upright: np.ndarray, count: int = 3) -> list[Candidate]:
        """The best distinct poses, by the similarity of Prakash 2017 (6.2), normalised for size."""
        grid, frame, lead = survey.grid, self.frame, 3 - survey.grid.ndim
        centres = self._centres(survey)
        rotations, scales = self._trials
        to_index = np.linalg.inv(grid.axes) @ upright @ rotations * scales[:, None, None]
        offsets = np.pad((self.points @ to_index.mT).round().astype(np.int32), [(0, 0), (0, 0), (lead, 0)])
        volume = np.ascontiguousarray(survey.voxels**POWER, np.float32).reshape(
            survey.channels, *(1,) * lead, *grid.shape
        )
        means = _match(volume, np.pad(centres, [(0, 0), (lead, 0)]), offsets, self.labels)
        scores = means * scales ** ((frame.ndim - frame.sliced) * EXPO)
        places, candidates = grid.to_world(centres), []
        for _ in range(count):
            trial, centre = divmod(int(scores.T.argmax()), len(centres))
            if candidates and scores[centre, trial] <= 0:
                break
            pose = Pose(upright @ rotations[trial], float(scales[trial]), places[centre])
            candidates.append(Candidate(pose, float(scores[centre, trial])))
            apart = ((places - places[centre]) ** 2).sum(1)[:, None] / frame.radius**2
            scores[apart + ((rotations - rotations[trial]) ** 2).sum((1, 2)) / 2 < 1] = 0
        return candidates

    def _centres(self, survey: Image) -> np.ndarray:
        """Voxels with much of the object around them; elsewhere no turn or scale can score well."""
        grid, radius = survey.grid, self.frame.radius
        total = Image(grid, survey.voxels.sum(0))
        around = Pyramid.of(total, 4, radius / 4.5, None).planes[-1, :-1]
        likely = np.flatnonzero(around >= 0.4 * around.max())
        if len(likely) > _MOST_CENTRES:
            likely = likely[np.argsort(-around[likely], kind="stable")]
            ranks = (
                np.geomspace(_MOST_CENTRES, _MOST_CENTRES + len(likely) - 1, _MOST_CENTRES) - _MOST_CENTRES
            )
            likely = likely[np.unique(ranks.round().astype(int))]
        return np.column_stack(np.unravel_index(likely, grid.shape)).astype(np.int32)

    @cached_property
    def _trials(self) -> tuple[np.ndarray, np.ndarray]:
        frame = self.frame
        step = max(_TURN_STEP, frame.turn_range * (4.2 / _MOST_TURNS) ** (1 / frame.free_turns.sum()))
        angles = np.arange(-int(frame.turn_range / step + 0.5), int(frame.turn_range / step + 0.5) + 1) * step
        turns = np.array(list(itertools.product(*[angles if free else [0.0] for free in frame.free_turns])))
        turns = turns[np.linalg.norm(turns, axis=1) <= frame.turn_range + step / 2]
        steps = int(frame.scale_range / _SCALE_STEP + 0.5)
        scales = np.exp(np.arange(-steps, steps + 1) * _SCALE_STEP)
        return np.repeat(rotation_matrix(turns), len(scales), 0), np.tile(scales, len(turns))


@kernel
def _match(volume: np.ndarray, centres: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The (centres, trials) mean of each template point's own label; 0 outside the scan."""
    scores = np.zeros((len(offsets), len(centres)), np.float32)
    size_x, size_y, size_z = (
        np.uint32(volume.shape[1]),
        np.uint32(volume.shape[2]),
        np.uint32(volume.shape[3]),
    )
    for trial in range(len(offsets)):
        for point in range(len(labels)):
            plane = volume[labels[point]]
            dx, dy, dz = offsets[trial, point, 0], offsets[trial, point, 1], offsets[trial, point, 2]
            for n in range(len(centres)):
                x, y, z = (
                    np.uint32(centres[n, 0] + dx),
                    np.uint32(centres[n, 1] + dy),
                    np.uint32(centres[n, 2] + dz),
                )
                if x < size_x and y < size_y and z < size_z:
                    scores[trial, n] += plane[x, y, z]
    return scores.T / np.float32(len(labels))
