"""Finding an object whose intensities are unknown, by the contrast across its outline."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.locating import Candidate
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.grid import Box, Grid
from shapeprior.geometry.pose import Pose, rotation_matrix
from shapeprior.geometry.sampling import Field, box_around
from shapeprior.geometry.smoothing import smoothed
from shapeprior.storable import storable

POINTS = 48
"""For each dimension."""
SWEEP_BUDGET = 40_000_000
"""How many products of a normal and a slope the sweep over every position may take."""
MOST_TURNS = 60
PLACES = 40
TURN_STEP = np.radians(15)
SCALE_STEP = 0.12
FAINT = 1.5
"""Slopes below this many times the scan's median count for little."""
START_REACH = 0.5
"""How far from a given start the object may lie, in radii."""
BLUR = 0.7
COARSE = 0.7


@storable("contrast-template")
@dataclass(frozen=True, eq=False)
class ContrastTemplate:
    """Points on the mean shape's outlines, with their normals.

    Those between the same two classes form a border, and `ends` says where each border's points end.
    A pose scores well where the intensity rises, or else falls, across the whole of each border.
    """

    frame: Frame
    voxel: float
    points: np.ndarray
    normals: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, mean: Field, frame: Frame, half_thickness: float) -> ContrastTemplate:
        step = mean.grid.spacing.min()
        near = np.argwhere(np.abs(mean.values) <= max(step / 2, np.abs(mean.values).min()))
        points, labels = mean.grid.to_world(near[:, :-1]), near[:, -1]
        normals = mean.slope(points, np.eye(mean.values.shape[-1])[labels])
        normals[:, -1] *= not frame.sliced
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
        beyond = mean.at(points + 1.5 * step * normals)
        beyond[np.arange(len(labels)), labels] = np.inf
        others = np.where(beyond.min(1) < 0, beyond.argmin(1), -1)
        # Two labels that touch each bring the same border, which is taken once.
        kept = np.flatnonzero(others < labels)
        borders = (labels * (1 + beyond.shape[1]) + others)[kept]
        order = np.argsort(borders, kind="stable")
        order = order[_evenly(len(order), POINTS * frame.ndim)]
        ends = np.cumsum(np.unique(borders[order], return_counts=True)[1])
        voxel = max(frame.voxel, min(frame.radius / 7, COARSE * half_thickness))
        return cls(frame, voxel, points[kept[order]], normals[kept[order]], ends)

    def locate(self, scan: Scan, start: Pose | None = None, count: int = 3) -> list[Candidate]:
        """The best distinct poses, best first: anywhere in the scan, or close to `start`."""
        frame = self.frame
        if start is None:
            base, box = Pose(frame.upright(scan.grid), 1.0, np.zeros(frame.ndim)), None
            turns, scales = self._trials(frame.turn_range, frame.scale_range)
        else:
            margin = (START_REACH * frame.radius + 3 * self.voxel) * start.scale / scan.grid.spacing
            base, box = start, box_around(scan.grid, start.to_world(self.points), margin)
            turns, scales = self._trials(0, 0)
        rotations, scales = base.rotation @ turns, base.scale * scales
        slopes = _Slopes.of(scan, box, self, rotations, scales)
        places = slopes.grid.points()
        swept = slopes.sweep(rotations, scales).ravel()
        if start is not None:
            away = np.linalg.norm(places - start.translation, axis=1) / (frame.radius * start.scale)
            swept *= np.where(away <= max(START_REACH, away.min()), 1 - away**2 / 2, -1)
        best = np.argsort(-swept, kind="stable")[: PLACES if start is None else 1]
        scores, candidates = slopes.scores(rotations, scales, places[best]), []
        while len(candidates) < count and scores.max() >= 0:
            trial, place = np.unravel_index(scores.argmax(), scores.shape)
            pose = Pose(rotations[trial], float(scales[trial]), places[best[place]])
            candidates.append(self._polished(slopes, pose) if start is None else Candidate(pose, np.nan))
            moved = ((places[best] - pose.translation) ** 2).sum(1) / (frame.radius / 2) ** 2
            turned = ((rotations - pose.rotation) ** 2).sum((1, 2)) / 2
            scores[turned[:, np.newaxis] + moved < 1] = -1
        return sorted(candidates, key=lambda candidate: -candidate.score)

    def _polished(self, slopes: _Slopes, pose: Pose) -> Candidate:
        ndim, free = self.frame.ndim, np.diag(1.0 * self.frame.free_turns)[self.frame.free_turns]
        nudges = rotation_matrix(TURN_STEP / 2 * np.vstack([0 * free[0], free, -free]))
        rotations = np.repeat(pose.rotation @ nudges, 3, 0)
        scales = pose.scale * np.tile(np.exp(SCALE_STEP / 2 * np.array([0, -1, 1])), len(nudges))
        places = pose.translation + np.vstack([np.zeros(ndim), slopes.grid.axes.T, -slopes.grid.axes.T])
        places = places[slopes.grid.contains(slopes.grid.to_index(places).round())]
        scores = slopes.scores(rotations, scales, places)
        trial, place = np.unravel_index(scores.argmax(), scores.shape)
        return Candidate(Pose(rotations[trial], float(scales[trial]), places[place]), float(scores.max()))

    def _trials(self, turn_range: float, scale_range: float) -> tuple[np.ndarray, np.ndarray]:
        """Rotations and scales that cover these ranges, the smallest changes first."""
        free = self.frame.free_turns
        step = max(TURN_STEP, turn_range * (4.2 / MOST_TURNS) ** (1 / free.sum()))
        counts = [*(int(turn_range / step) * free), int(scale_range / SCALE_STEP)]
        steps = np.array(list(itertools.product(*[range(-count, count + 1) for count in counts])), float)
        steps = steps[np.linalg.norm(steps[:, :-1], axis=1) <= turn_range / step + 1e-6]
        steps = steps[np.argsort(np.linalg.norm(steps, axis=1), kind="stable")]
        return rotation_matrix(step * steps[:, :-1]), np.exp(SCALE_STEP * steps[:, -1])


def _evenly(total: int, count: int) -> np.ndarray:
    """Ascending indices, spread by the golden ratio so that they do not fall in step with rows of voxels."""
    return np.unique((np.arange(count) * 0.6180339887 % 1 * total).astype(int))


@dataclass(frozen=True, eq=False)
class _Slopes:
    """A coarse scan's slopes, shortened to less than 1, as (channels, ndim, voxels) amid `margin` zeros."""

    template: ContrastTemplate
    grid: Grid
    margin: np.ndarray
    planes: np.ndarray

    @classmethod
    def of(
        cls,
        scan: Scan,
        box: Box | None,
        template: ContrastTemplate,
        rotations: np.ndarray,
        scales: np.ndarray,
    ) -> _Slopes:
        frame, voxel = template.frame, template.voxel * scales[0]
        image = scan.part(frame.reduction(scan.grid.cropped(box) if box else scan.grid, voxel), box)
        grid = image.grid
        in_plane = (np.arange(grid.ndim) != frame.slice_axis(scan.grid)) & (np.array(grid.shape) > 1)
        slopes = np.zeros((image.channels, grid.ndim, *grid.shape), np.float32)
        for channel, slope in zip(image.voxels, slopes, strict=True):
            channel = smoothed(channel, BLUR * in_plane * voxel / grid.spacing)
            for axis in np.flatnonzero(in_plane):
                slope[axis] = np.gradient(channel, np.float32(grid.spacing[axis]), axis=axis)
            squares = (slope**2).sum(0)
            some = squares.ravel()[:: 1 + squares.size // 20_000]
            some = some[some > 1e-4 * some.mean()]
            slope /= np.sqrt(squares + np.float32(FAINT**2 * (np.median(some) if len(some) else 1)))
        reached = np.abs(template.points @ (np.linalg.inv(grid.axes) @ rotations).mT).max((0, 1))
        margin = np.minimum(np.ceil(1.2 * scales.max() * reached).astype(int) + 1, grid.shape)
        # One margin serves two sides, since the flat array runs on from each row's end to the next's start.
        padding = [(0, 0), (0, 0), (margin[0] + 1, margin[0] + 1), *((0, each) for each in margin[1:])]
        return cls(template, grid, margin, np.pad(slopes, padding).reshape(*slopes.shape[:2], -1))

    def sweep(self, rotations: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Each voxel's best score among as many of the first trials as the budget allows."""
        shape = (self.grid.shape[0], *(self.grid.shape + self.margin)[1:])
        length = int(np.prod(shape))
        count = max(1, SWEEP_BUDGET // (length * self.template.points.size * len(self.planes)))
        scores = self._runs(rotations[:count], scales[:count], np.zeros((1, self.grid.ndim), int), length)
        return scores.max(0).reshape(shape)[tuple(map(slice, self.grid.shape))]

    def scores(self, rotations: np.ndarray, scales: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The (trials, places) scores, from 0 to 1."""
        return self._runs(rotations, scales, self.grid.to_index(places).round().astype(int), 1)

    def _runs(self, rotations: np.ndarray, scales: np.ndarray, firsts: np.ndarray, length: int) -> np.ndarray:
        template, grid = self.template, self.grid
        strides = np.cumprod([1, *(grid.shape + self.margin)[:0:-1]])[::-1]
        to_index = np.linalg.inv(grid.axes) @ rotations
        steps = (template.points @ to_index.mT * scales[:, np.newaxis, np.newaxis]).round().astype(int)
        normals = (template.normals @ (grid.direction.T @ rotations).mT).astype(np.float32)
        offsets = steps.clip(-self.margin, self.margin) @ strides
        starts = firsts @ strides + (self.margin[0] + 1) * strides[0]
        return _agreement(self.planes, starts, length, offsets, normals, template.ends)


@kernel
def _agreement(
    planes: np.ndarray,
    starts: np.ndarray,
    length: int,
    offsets: np.ndarray,
    normals: np.ndarray,
    ends: np.ndarray,
) -> np.ndarray:
    """For each trial, and `length` voxels from each start: the mean over points of their border's slope."""
    scores = np.zeros((len(offsets), len(starts) * length), np.float32)
    total = np.empty(length, np.float32)
    for trial in range(len(offsets)):
        for run in range(len(starts)):
            result = scores[trial, run * length : (run + 1) * length]
            for channel in range(len(planes)):
                for border in range(len(ends)):
                    total[:] = 0
                    for point in range(ends[border - 1] if border else 0, ends[border]):
                        first = np.uint64(starts[run] + offsets[trial, point])
                        for axis in range(planes.shape[1]):
                            weight = normals[trial, point, axis]
                            for i in range(np.uint64(length)):
                                total[i] += weight * planes[channel, axis, first + i]
                    for i in range(length):
                        result[i] += abs(total[i])
    return scores / np.float32(offsets.shape[1] * len(planes))
