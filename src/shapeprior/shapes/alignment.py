"""Bringing outlined objects into one frame (Hansen 2005, 11.4, on distance maps as in 18.2)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapeprior.compiled import in_threads
from shapeprior.geometry.distance import signed_distance
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.motion import motion_jacobian, pose_of
from shapeprior.geometry.pose import Pose, nearest_rotation, rotation_matrix
from shapeprior.geometry.sampling import Field, bounding_box

MOST_GRID_VOXELS = 80_000
# Another orientation must match this much better than upright: round objects match any.
TURN_ADVANTAGE = 0.7


def band_weights(distances: np.ndarray, voxel: float) -> np.ndarray:
    """How much a signed distance matters: most at the outline, little beyond a few voxels."""
    return 1 / (1 + (distances / np.float32(3 * voxel)) ** 2) ** 2


@dataclass(frozen=True, eq=False)
class Outline:
    """One case's signed distances, with points in and around it for matching it to others."""

    labels: LabelMap
    field: Field
    points: np.ndarray
    centroid: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, labels: LabelMap, label_count: int, frame: Frame) -> Outline:
        """`labels` are numbered from 1. An object ends where they do, except at the frame's open sides."""
        extra = np.ceil(frame.reach / labels.grid.spacing).astype(int)
        low, high = np.array([(part.start, part.stop) for part in bounding_box(labels.voxels)]).T
        padding = (
            np.maximum(extra[:, None] - np.column_stack([low, labels.grid.shape - high]), 0)
            * ~frame.open_sides
        )
        voxels = np.pad(labels.voxels, padding)
        grid = labels.grid.padded(padding)
        limit = 1.5 * frame.reach
        distances = np.array(
            [signed_distance(voxels == 1 + label, grid.spacing, limit) for label in range(label_count)]
        )
        rng = np.random.default_rng(0)

        def some(mask: np.ndarray, count: int) -> np.ndarray:
            chosen = np.flatnonzero(mask)
            chosen = rng.choice(chosen, count, replace=False) if len(chosen) > count else chosen
            return grid.to_world(np.column_stack(np.unravel_index(chosen, grid.shape)))

        inside = some(voxels > 0, 20_000)
        offsets = inside - inside.mean(0)
        covariance = offsets.T @ offsets / len(inside) + grid.axes @ grid.axes.T / 12
        near = some(distances.min(0) < frame.reach / 2, 1000)
        return cls(labels, Field(grid, np.moveaxis(distances, 0, -1)), near, inside.mean(0), covariance)

    @property
    def size(self) -> float:
        return float(np.sqrt(np.trace(self.covariance)))

    @cached_property
    def present(self) -> np.ndarray:
        return np.isin(1 + np.arange(self.field.values.shape[-1]), self.labels.values)

    @cached_property
    def targets(self) -> np.ndarray:
        return self.field.at(self.points)


@dataclass(frozen=True, eq=False)
class AlignedShapes:
    """Training shapes in the model frame; `poses` take that frame to each case's world.

    `distances` is (cases, *grid.shape, labels). Where a case lacks a label, it holds the
    mean of the others. `outlines` keep each case in its own world.
    """

    frame: Frame
    grid: Grid
    distances: np.ndarray
    poses: tuple[Pose, ...]
    outlines: tuple[Outline, ...]

    @cached_property
    def mean(self) -> Field:
        return Field(self.grid, self.distances.mean(0))


def align(outlines: Sequence[Outline], frame: Frame) -> AlignedShapes:
    """Align by moments, then jointly to the emerging mean, from coarse to fine."""
    size = float(np.exp(np.mean([np.log(outline.size) for outline in outlines])))
    frame = replace(frame, radius=size)
    upright = [Pose(frame.upright(each.labels.grid), each.size / size, each.centroid) for each in outlines]
    typical = min(
        range(len(outlines)), key=lambda i: (-outlines[i].present.sum(), abs(np.log(upright[i].scale)))
    )
    shapes = _resampled([outlines[typical]], [upright[typical]], frame, coarseness=2)
    poses = [pose_onto(outline, shapes.mean, frame) for outline in outlines]
    for _ in range(2):
        mean = _resampled(outlines, poses := _centred(poses, upright), frame, coarseness=2).mean
        poses = [
            _refined(outline, pose, mean, frame)[0] for outline, pose in zip(outlines, poses, strict=True)
        ]
    return _resampled(outlines, _centred(poses, upright), frame, coarseness=1)


def pose_onto(outline: Outline, mean: Field, frame: Frame) -> Pose:
    """The pose that lays a mean shape on an outline.

    Upright is tried first, then other orientations within the frame's range: all round in a plane,
    and by principal axes in space.
    """
    inside = mean.grid.to_world(np.argwhere(mean.values.min(-1) <= max(0, mean.values.min())))
    covariance = np.cov(inside.T, ddof=0) + mean.grid.axes**2 / 12
    upright = Pose(frame.upright(outline.labels.grid), outline.size / frame.radius, outline.centroid)
    if frame.free_turns.sum() == 1:
        turns = upright.rotation @ rotation_matrix(np.outer(np.arange(1, 6) * np.pi / 3, frame.free_turns))
    else:
        own, theirs = np.linalg.eigh([outline.covariance, covariance])[1]
        turns = np.array([own * signs @ theirs.T for signs in itertools.product([1, -1], repeat=3)])
        turns = turns[np.linalg.det(turns) > 0]
    cosines = (np.trace(upright.rotation.T @ turns, axis1=1, axis2=2) - (frame.ndim - 2)) / 2
    trials = [_refined(outline, upright, mean, frame)]
    for turn in turns[cosines >= np.cos(frame.turn_range) - 1e-9]:
        pose, misfit = _refined(outline, replace(upright, rotation=turn), mean, frame, steps=3)
        # The addend is the misfit of mere pixelation, which must not decide.
        trials.append((pose, (misfit + 0.01) / TURN_ADVANTAGE))
    return min(trials, key=lambda trial: trial[1])[0]


def _refined(outline: Outline, pose: Pose, mean: Field, frame: Frame, steps: int = 5) -> tuple[Pose, float]:
    """Gauss-Newton on the difference between a case's distances and the mean's, and what remains."""
    near = np.nonzero((outline.targets < frame.reach / 2 * pose.scale) & outline.present)
    world, labels, targets = outline.points[near[0]], near[1], outline.targets[near]
    selection = np.eye(len(outline.present), dtype=np.float32)[labels]
    units, tolerance = frame.motion_units, max(0.2 * frame.radius, 2 * frame.voxel) * pose.scale
    scale_column = len(frame.free_turns)
    # Damping leaves alone what the shape does not decide, such as a disc's turn.
    damping = 0.01 * len(targets) * frame.voxel**2 * np.eye(len(units))
    for _ in range(steps):
        points = pose.to_model(world)
        distances = mean.at(points)[np.arange(len(points)), labels]
        jacobian = motion_jacobian(points, mean.slope(points, selection))
        jacobian[:, scale_column] += distances
        jacobian *= pose.scale * units
        error = pose.scale * distances - targets
        weighted = jacobian.T / (1 + (error / tolerance) ** 2)
        pose = pose @ pose_of(-units * np.linalg.solve(weighted @ jacobian + damping, weighted @ error))
    return pose, float(np.log1p((error / tolerance) ** 2).mean())


def _centred(poses: Sequence[Pose], upright: Sequence[Pose]) -> list[Pose]:
    """Move the frame so that the average case is upright, of scale 1, and centred on its centroid."""
    pairs = list(zip(poses, upright, strict=True))
    change = Pose(
        nearest_rotation(
            np.mean([pose.rotation.T @ start.rotation for pose, start in pairs], 0) + _nudge(poses[0])
        ),
        float(np.exp(-np.mean([np.log(pose.scale) for pose in poses]))),
        np.mean([pose.to_model(start.translation) for pose, start in pairs], 0),
    )
    return [pose @ change for pose in poses]


def _nudge(pose: Pose) -> np.ndarray:
    """Keeps the mean rotation defined where turns cancel."""
    return 1e-6 * np.eye(pose.ndim)


def _resampled(
    outlines: Sequence[Outline], poses: Sequence[Pose], frame: Frame, coarseness: int
) -> AlignedShapes:
    inner = np.concatenate(
        [
            pose.to_model(each.points[each.targets.min(1) < frame.voxel])
            for each, pose in zip(outlines, poses, strict=True)
        ]
    )
    low, high = inner.min(0) - frame.reach, inner.max(0) + frame.reach
    spacing = np.maximum(frame.spacing, coarseness * frame.voxel)
    while np.prod((high - low) / spacing + 1) * coarseness**frame.ndim > MOST_GRID_VOXELS:
        spacing = np.maximum(spacing, 1.1 * spacing.min())
    grid = Grid.regular(np.ceil((high - low) / spacing).astype(int) + 1, spacing, low)
    points = grid.points()

    distances = np.array(
        in_threads(lambda pair: pair[0].field.at(pair[1].to_world(points)), zip(outlines, poses, strict=True))
    )
    distances /= np.array([pose.scale for pose in poses], np.float32)[:, None, None]
    np.minimum(distances, frame.reach, out=distances)
    for label, present in enumerate(np.transpose([outline.present for outline in outlines])):
        if present.any() and not present.all():
            distances[~present, :, label] = distances[present, :, label].mean(0)
    return AlignedShapes(
        frame, grid, distances.reshape(len(outlines), *grid.shape, -1), tuple(poses), tuple(outlines)
    )
