"""Finding an object whose intensities are unknown, by the contrast across its outline."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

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
HABIT = 0.3
"""The share of its score that a pose loses for lying far from where the training masks lay in their scans."""
ODDNESS = 0.2
"""The share that it loses at the end of the range of turns, or of scales."""
_RUN = 2048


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
    usual_place: np.ndarray
    usual_spread: float

    @classmethod
    def of(cls, mean: Field, frame: Frame, thinnest: float, places: np.ndarray) -> ContrastTemplate:
        """`thinnest` is a label's half-thickness, and `places` lead from each scan's middle to its object."""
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
        voxel = max(frame.voxel, min(frame.radius / 7, COARSE * thinnest))
        spread = float(np.sqrt(places.var(0).sum() + frame.radius**2 / (4 * len(places))))
        return cls(frame, voxel, points[kept[order]], normals[kept[order]], ends, places.mean(0), spread)

    def locate(self, scan: Scan, count: int = 3) -> list[Candidate]:
        """The best distinct poses anywhere in the scan, best first."""
        frame, (turns, scales, oddness) = self.frame, self._trials
        rotations = frame.upright(scan.grid) @ turns
        slopes = _Slopes.of(scan, None, self, rotations, scales)
        places = slopes.grid.points()
        away = ((places - (scan.grid.corners().mean(0) + self.usual_place)) ** 2) @ np.ones(frame.ndim)
        habit = 1 - HABIT * away / (away + 4 * self.usual_spread**2)
        swept = slopes.sweep(rotations, scales).ravel() * habit
        best = np.argpartition(-swept, min(PLACES, len(swept) - 1))[:PLACES]
        places, favour = places[best], np.outer(1 - ODDNESS * oddness, habit[best])
        scores = slopes.scores(rotations, scales, places) * favour
        candidates: list[Candidate] = []
        while len(candidates) < count and scores.max() >= 0:
            trial, place = np.unravel_index(scores.argmax(), scores.shape)
            found = self._polished(slopes, Pose(rotations[trial], float(scales[trial]), places[place]))
            candidates.append(Candidate(found.pose, found.score * float(favour[trial, place])))
            moved = ((places - places[place]) ** 2).sum(1) / (frame.radius / 2) ** 2
            turned = ((rotations - rotations[trial]) ** 2).sum((1, 2)) / 2
            scores[turned[:, np.newaxis] + moved < 1] = -1
        return sorted(candidates, key=lambda candidate: -candidate.score)

    def nudged(self, scan: Scan, start: Pose) -> Pose:
        """The best shift of a rough start. Without it, a shape half off its object may settle beside it."""
        reach = START_REACH * self.frame.radius * start.scale
        margin = (reach + 3 * self.voxel * start.scale) / scan.grid.spacing
        trial = start.rotation[np.newaxis], np.array([start.scale])
        slopes = _Slopes.of(scan, box_around(scan.grid, start.to_world(self.points), margin), self, *trial)
        places = slopes.grid.points()
        away = ((places - start.translation) ** 2).sum(1) / reach**2
        scores = slopes.sweep(*trial).ravel() * (1 - away / 8) * (away <= 1)
        return replace(start, translation=places[scores.argmax()]) if scores.any() else start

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

    @cached_property
    def _trials(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rotations and scales that cover the frame's ranges, and how odd each is; the plainest first."""
        frame, free = self.frame, self.frame.free_turns
        step = max(TURN_STEP, frame.turn_range * (4.2 / MOST_TURNS) ** (1 / free.sum()))
        counts = [*(int(frame.turn_range / step) * free), int(frame.scale_range / SCALE_STEP)]
        steps = np.array(list(itertools.product(*[range(-count, count + 1) for count in counts])), float)
        turns, sizes = step * steps[:, :-1], SCALE_STEP * steps[:, -1]
        turned = (turns**2).sum(1) / frame.turn_range**2
        oddness = turned + (sizes / frame.scale_range) ** 2
        order = np.argsort(oddness, kind="stable")
        order = order[turned[order] <= 1 + 1e-6]
        return rotation_matrix(turns[order]), np.exp(sizes[order]), oddness[order]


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
        # In runs that stay in the processor's cache. The last one ends with the array.
        run = min(length, _RUN)
        firsts = np.minimum(np.arange(0, length, run), length - run)
        scores, best = self._runs(rotations[:count], scales[:count], firsts, run).max(0), np.empty(length)
        best[: length - run], best[-run:] = scores[: length - run], scores[-run:]
        return best.reshape(shape)[tuple(map(slice, self.grid.shape))]

    def scores(self, rotations: np.ndarray, scales: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The (trials, places) scores, from 0 to 1."""
        return self._runs(
            rotations, scales, self.grid.to_index(places).round().astype(int) @ self._strides, 1
        )

    def _runs(self, rotations: np.ndarray, scales: np.ndarray, firsts: np.ndarray, length: int) -> np.ndarray:
        template, grid, strides = self.template, self.grid, self._strides
        to_index = np.linalg.inv(grid.axes) @ rotations
        steps = (template.points @ to_index.mT * scales[:, np.newaxis, np.newaxis]).round().astype(int)
        normals = (template.normals @ (grid.direction.T @ rotations).mT).astype(np.float32)
        offsets = steps.clip(-self.margin, self.margin) @ strides
        starts = firsts + (self.margin[0] + 1) * strides[0]
        return _agreement(self.planes, starts, length, offsets, normals, template.ends)

    @cached_property
    def _strides(self) -> np.ndarray:
        return np.cumprod([1, *(self.grid.shape + self.margin)[:0:-1]])[::-1]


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
    total, last = np.empty(length, np.float32), planes.shape[1] - 1
    for trial in range(len(offsets)):
        for run in range(len(starts)):
            result = scores[trial, run * length : (run + 1) * length]
            for channel in range(len(planes)):
                for border in range(len(ends)):
                    total[:] = 0
                    for point in range(ends[border - 1] if border else 0, ends[border]):
                        first = np.uint64(starts[run] + offsets[trial, point])
                        x, y = normals[trial, point, 0], normals[trial, point, 1]
                        z = normals[trial, point, last] if last == 2 else np.float32(0)
                        for i in range(np.uint64(length)):
                            total[i] += (
                                x * planes[channel, 0, first + i]
                                + y * planes[channel, 1, first + i]
                                + z * planes[channel, last, first + i]
                            )
                    for i in range(length):
                        result[i] += abs(total[i])
    return scores / np.float32(offsets.shape[1] * len(planes))
