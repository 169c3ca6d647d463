"""Finding where an object may be, over translation, rotation and scale."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.pyramid import Pyramid
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image
from shapeprior.geometry.pose import Pose, rotation_matrix
from shapeprior.shapes.alignment import AlignedShapes
from shapeprior.storable import storable

_POINTS = 128
_MOST_CENTRES = 200
_MOST_TURNS = 200
_TURN_STEP = np.radians(24)
_SCALE_STEP = 0.2
_RIVAL_SHARE = 0.5
# The classifier is surest at the centre. A root of its probabilities, and a reward for size a little
# above the root that normalised correlation gives, keep the scale from coming out too small.
_ROOT = 0.7
_SIZE_REWARD = 0.55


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

    def locate(self, survey: Image, upright: np.ndarray, count: int = 5) -> list[Candidate]:
        """The best distinct poses in order, by the similarity of Prakash 2017 (6.2), normalised for size."""
        grid = survey.grid
        shape = (survey.channels, *(1,) * (3 - grid.ndim), *grid.shape)
        volume = np.ascontiguousarray(survey.voxels**_ROOT, np.float32).reshape(shape)
        centres, (rotations, scales) = self._centres(survey), self._trials
        scores = self._scores(volume, grid, centres, upright @ rotations, scales)
        places, least = grid.to_world(centres), _RIVAL_SHARE * scores.max()
        candidates: list[Candidate] = []
        for attempt in range(count):
            trial, centre = np.unravel_index(scores.argmax(), scores.shape)
            if scores[trial, centre] < least:
                break
            found = self._polished(
                volume, grid, Pose(upright @ rotations[trial], scales[trial], places[centre])
            )
            if all(
                self._gap(found.pose, each.pose.rotation, each.pose.translation) > 0.6 for each in candidates
            ):
                candidates.append(found)
            # Only the best place is tried in a second orientation.
            turns = upright @ rotations[:, np.newaxis] if attempt == 0 else found.pose.rotation
            scores[np.broadcast_to(self._gap(found.pose, turns, places) < 1, scores.shape)] = -1
            scores[trial, centre] = -1
        return sorted(candidates, key=lambda candidate: -candidate.score)

    def _gap(self, pose: Pose, rotations: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Roughly the squared distance, in radii, that the template moves from one pose to others."""
        moved = ((places - pose.translation) ** 2).sum(-1) / self.frame.radius**2
        return moved + ((rotations - pose.rotation) ** 2).sum((-2, -1)) / 2

    def _polished(self, volume: np.ndarray, grid: Grid, pose: Pose) -> Candidate:
        """Search the neighbouring voxels, turns and scales, in ever smaller steps."""
        neighbours = np.indices((3,) * grid.ndim).reshape(grid.ndim, -1).T - 1
        for rotations, scales in self._nudges:
            centres = grid.to_index(pose.translation).round() + neighbours
            rotations, scales = pose.rotation @ rotations, pose.scale * scales
            scores = self._scores(volume, grid, centres, rotations, scales)
            trial, centre = np.unravel_index(scores.argmax(), scores.shape)
            pose = Pose(rotations[trial], float(scales[trial]), grid.to_world(centres[centre]))
        return Candidate(pose, float(scores.max()))

    def _scores(
        self, volume: np.ndarray, grid: Grid, centres: np.ndarray, rotations: np.ndarray, scales: np.ndarray
    ) -> np.ndarray:
        """The (trials, centres) similarities."""
        lead = 3 - grid.ndim
        to_index, places = np.zeros((len(scales), 3, grid.ndim)), np.zeros((len(centres), 3), np.int32)
        to_index[:, lead:] = np.linalg.inv(grid.axes) @ rotations * scales[:, np.newaxis, np.newaxis]
        places[:, lead:] = centres
        offsets = (self.points @ to_index.mT).round().astype(np.int32)
        sizes = scales ** (self.frame.ndim - self.frame.sliced)
        return _match(volume, places, offsets, self.labels) * sizes[:, np.newaxis] ** _SIZE_REWARD

    def _centres(self, survey: Image) -> np.ndarray:
        """Voxels with much of the object around them; elsewhere no turn or scale can score well."""
        grid, radius = survey.grid, self.frame.radius
        total = Image(grid, survey.voxels.sum(0))
        around = Pyramid.of(total, 4, radius / 4.5, None, dark_outside=False).planes[-1, :-1]
        likely = np.flatnonzero(around >= 0.3 * around.max())
        if len(likely) > _MOST_CENTRES:
            likely = likely[np.argsort(-around[likely], kind="stable")]
            # The summits of all hills, however broad the highest is, and ever fewer of the voxels below.
            strides = np.cumprod([1, *grid.shape[:0:-1]])
            neighbours = around.take(likely[:, np.newaxis] + np.append(strides, -strides), mode="clip")
            summits = likely[around[likely] >= neighbours.max(1)][: _MOST_CENTRES // 4]
            ranks = (
                np.geomspace(_MOST_CENTRES, _MOST_CENTRES + len(likely) - 1, _MOST_CENTRES) - _MOST_CENTRES
            )
            likely = np.union1d(summits, likely[ranks.round().astype(int)])
        return np.column_stack(np.unravel_index(likely, grid.shape)).astype(np.int32)

    @cached_property
    def _trials(self) -> tuple[np.ndarray, np.ndarray]:
        """Rotations and scales that cover the frame's ranges."""
        frame = self.frame
        step = max(_TURN_STEP, frame.turn_range * (4.2 / _MOST_TURNS) ** (1 / frame.free_turns.sum()))
        turns = self._turns(step, int(frame.turn_range / step + 0.5))
        turns = turns[np.linalg.norm(turns, axis=1) <= max(frame.turn_range, 1.01 * step)]
        return _paired(turns, _SCALE_STEP * _around_zero(int(frame.scale_range / _SCALE_STEP)))

    @cached_property
    def _nudges(self) -> list[tuple[np.ndarray, np.ndarray]]:
        turns = self._turns(_TURN_STEP, 1)
        turns = turns[np.count_nonzero(turns, axis=1) <= 1]
        return [_paired(share * turns, share * _SCALE_STEP * _around_zero(1)) for share in (0.55, 0.4, 0.25)]

    def _turns(self, step: float, count: int) -> np.ndarray:
        angles = [step * _around_zero(count * free) for free in self.frame.free_turns]
        return np.array(list(itertools.product(*angles)))


def _around_zero(count: int) -> np.ndarray:
    """0, -1, 1, -2, 2...: where scores tie, the smallest change wins."""
    return np.array(sorted(range(-count, count + 1), key=abs), float)


def _paired(turns: np.ndarray, log_scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.repeat(rotation_matrix(turns), len(log_scales), 0), np.tile(np.exp(log_scales), len(turns))


@kernel
def _match(volume: np.ndarray, centres: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The (trials, centres) mean of each template point's own label; 0 outside the scan."""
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
    return scores / np.float32(len(labels))
