"""Objects that each have a shape and a pose of their own, under a prior on poses (Hansen 2005, 13.2)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from shapeprior.compiled import in_threads, kernel
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.motion import motion_of, pose_of, pull_to_motion
from shapeprior.geometry.pose import Pose, nearest_rotation
from shapeprior.geometry.sampling import bounding_box, box_around
from shapeprior.shapes.alignment import AlignedShapes, Outline, align
from shapeprior.shapes.level_set import LevelSetModel
from shapeprior.shapes.model import Pullback, ShapeModel
from shapeprior.storable import storable

LEAST_PLAY = 1.0
"""However alike the training poses are, each component may move an outline by this many voxels."""


@storable("coupled-part")
@dataclass(frozen=True, eq=False)
class Part:
    """One object: the model of its `labels`, numbered from 0, and its usual pose in the common frame."""

    shape: ShapeModel
    labels: tuple[int, ...]
    frame: Frame
    pose: Pose

    @cached_property
    def motion_basis(self) -> np.ndarray:
        """As rows, the motions that it is free to make, each by about a voxel. Shifts come first."""
        basis = np.roll(np.diag(self.frame.motion_units), self.frame.ndim, 0)
        return basis[basis.any(1)]

    def distances(
        self, motion: np.ndarray, coefficients: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Pullback]:
        """Which points of the common frame lie on its grid, their distances, and a pullback.

        That returns the gradients in the motion and coefficients together, and in those points.
        """
        change = pose_of(motion)
        pose, (low, high) = self.pose @ change, self._bounds
        moved = pose.to_model(points)
        near = _within(moved, low, high)
        if not len(near):
            nothing = np.zeros(len(motion) + len(coefficients)), points[near]
            return near, np.zeros((0, len(self.labels))), lambda gradient: nothing
        moved = moved.take(near, 0)
        own, to_shape = self.shape.distances(coefficients, moved)

        def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_coefficient, by_moved = to_shape(pose.scale * gradient)
            by_motion = pull_to_motion(motion, change, moved, by_moved)
            by_motion[-1 - pose.ndim] += pose.scale * np.vdot(gradient, own)
            return np.concatenate([by_motion, by_coefficient]), by_moved @ (pose.rotation.T / pose.scale)

        return near, pose.scale * own, pullback

    @cached_property
    def _bounds(self) -> np.ndarray:
        return self.shape.grid.corners()[[0, -1]]


@storable("coupled")
@dataclass(frozen=True, eq=False)
class CoupledModel(ShapeModel):
    """A part's coefficients are those of its pose, then those of its shape. Parts follow each other.

    `mixing` is the Cholesky factor of the poses' covariance. So a part's pose coefficients are its departure
    from what the parts before it predict, and zeros are the conditional mean of the thesis's 13.1.
    Unlike there, poses are transforms relative to the frame of all objects together, and the covariance is
    shrunk. Beyond a part's own grid its distance is `reach`. Only the first `kept` coefficients vary.
    """

    grid: Grid
    parts: tuple[Part, ...]
    mixing: np.ndarray
    reach: float
    kept: int
    training_coefficients: np.ndarray

    @classmethod
    def learn(
        cls,
        shapes: AlignedShapes,
        rng: np.random.Generator,
        kind: type[ShapeModel] = LevelSetModel,
        groups: Sequence[tuple[int, ...]] = (),
    ) -> Self:
        """Each of `groups` shares one model of this `kind` (13.1), and every other label has its own."""
        alone = set(range(shapes.distances.shape[-1])).difference(*groups)
        groups = [*groups, *((label,) for label in sorted(alone))]
        learned = in_threads(
            lambda job: _learn_part(shapes, kind, *job), zip(groups, rng.spawn(len(groups)), strict=True)
        )
        sizes = [np.count_nonzero(shapes.mean.values[..., group] < 0) for group in groups]
        order = _search_order([motions for _, motions, _ in learned], int(np.argmax(sizes)), shapes.grid.ndim)
        parts, motions, codes = zip(*(learned[number] for number in order), strict=True)
        mixing = np.linalg.cholesky(_covariance(motions))
        whitened = np.linalg.solve(mixing, np.hstack(motions).T).T
        poses = np.split(whitened, np.cumsum([each.shape[1] for each in motions])[:-1], axis=1)
        coefficients = np.hstack([block for pair in zip(poses, codes, strict=True) for block in pair])
        return cls(shapes.grid, parts, mixing, shapes.frame.reach, coefficients.shape[1], coefficients)

    @property
    def label_count(self) -> int:
        return sum(len(part.labels) for part in self.parts)

    @property
    def mode_count(self) -> int:
        return self.kept

    @cached_property
    def owners(self) -> np.ndarray:
        """The number of the part that each coefficient belongs to."""
        counts = [len(part.motion_basis) + part.shape.mode_count for part in self.parts]
        return np.repeat(np.arange(len(counts)), counts)

    def placed(self, number: int, coefficients: np.ndarray) -> tuple[Pose, np.ndarray]:
        """A part's pose in the common frame, and its own coefficients."""
        motion, own = self._parameters(number, coefficients)
        return self.parts[number].pose @ pose_of(motion), own

    def distances(self, coefficients: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Pullback]:
        distances, found = np.full((self.label_count, len(points)), self.reach, np.float32), []
        for number, part in enumerate(self.parts):
            near, own, to_part = part.distances(*self._parameters(number, coefficients), points)
            for label, column in zip(part.labels, own.T, strict=True):
                distances[label, near] = column
            found.append((near, to_part))

        def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_coefficient, by_point = np.zeros(self.kept), np.zeros(points.shape)
            for part, selection, (near, to_part) in zip(self.parts, self._selections, found, strict=True):
                by_parameter, by_near = to_part(gradient.take(near, 0)[:, part.labels])
                by_coefficient += by_parameter @ selection
                _add_rows(by_point, near, by_near)
            return by_coefficient, by_point

        return np.ascontiguousarray(distances.T), pullback

    def penalty(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        of_pose = coefficients * self._of_pose[: self.kept]
        total, slope = float(of_pose @ of_pose / 2), of_pose
        for part, selection in zip(self.parts, self._selections, strict=True):
            of_shape = selection[len(part.frame.motion_units) :]
            penalty, own_slope = part.shape.penalty(of_shape @ coefficients)
            total, slope = total + penalty, slope + own_slope @ of_shape
        return total, slope

    @property
    def limits(self) -> np.ndarray:
        limits = np.tile([-3.0, 3.0], (len(self.owners), 1))
        limits[~self._of_pose] = np.vstack([part.shape.limits for part in self.parts])
        return limits[: self.kept]

    def project_training(self, shapes: AlignedShapes) -> np.ndarray:
        return self.training_coefficients[:, : self.kept]

    def truncate(self, mode_count: int) -> Self:
        return replace(self, kept=min(mode_count, self.kept))

    def _parameters(self, number: int, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parameters, count = self._selections[number] @ coefficients, len(self.parts[0].frame.motion_units)
        return parameters[:count], parameters[count:]

    @cached_property
    def _of_pose(self) -> np.ndarray:
        counts = [(len(part.motion_basis), part.shape.mode_count) for part in self.parts]
        return np.concatenate([np.repeat([True, False], pair) for pair in counts])

    @cached_property
    def _selections(self) -> list[np.ndarray]:
        """For each part, the matrix from all coefficients to its motion and its own coefficients."""
        mixing = np.eye(len(self.owners))
        mixing[np.ix_(self._of_pose, self._of_pose)] = self.mixing
        selections = []
        for number, part in enumerate(self.parts):
            rows, count = mixing[self.owners == number, : self.kept], len(part.motion_basis)
            selections.append(np.vstack([part.motion_basis.T @ rows[:count], rows[count:]]))
        return selections


@kernel
def _within(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    found, count = np.empty(len(points) + 1, np.intp), 0
    for n in range(len(points)):
        inside = True
        for axis in range(points.shape[1]):
            inside &= (points[n, axis] >= low[axis]) & (points[n, axis] <= high[axis])
        found[count] = n
        count += inside
    return found[:count]


@kernel
def _add_rows(total: np.ndarray, rows: np.ndarray, amounts: np.ndarray) -> None:
    for n in range(len(rows)):
        for axis in range(total.shape[1]):
            total[rows[n], axis] += amounts[n, axis]


def _learn_part(
    shapes: AlignedShapes, kind: type[ShapeModel], labels: tuple[int, ...], rng: np.random.Generator
) -> tuple[Part, np.ndarray, np.ndarray]:
    """A part, with each case's motion in its `motion_basis` and coefficients: zeros where it is missing."""
    numbers = np.zeros(1 + shapes.distances.shape[-1], np.uint8)
    numbers[1 + np.array(labels)] = 1 + np.arange(len(labels))
    cases = np.flatnonzero([outline.present[list(labels)].any() for outline in shapes.outlines])
    masks = [
        _in_frame(shapes.outlines[case].labels, numbers, shapes.poses[case], shapes.frame) for case in cases
    ]
    inside = masks[0].grid.to_world(np.argwhere(masks[0].voxels))
    frame = replace(
        shapes.frame,
        radius=max(float(np.sqrt(inside.var(0).sum())), shapes.frame.voxel),
        normal=np.eye(3)[2] if shapes.frame.sliced else None,
        turn_range=0.0,
    )
    own = align([Outline.of(mask, len(labels), frame) for mask in masks], frame)
    usual = Pose(
        nearest_rotation(np.mean([pose.rotation for pose in own.poses], 0)),
        1.0,
        np.mean([pose.translation for pose in own.poses], 0),
    )
    part = Part(kind.learn(own, rng), labels, own.frame, usual)
    motions = np.zeros((len(shapes.poses), len(part.motion_basis)))
    motions[cases] = [motion_of(usual.inverse() @ pose) for pose in own.poses] @ np.linalg.pinv(
        part.motion_basis
    )
    codes = np.zeros((len(shapes.poses), part.shape.mode_count))
    codes[cases] = part.shape.project_training(own)
    return part, motions, codes


def _in_frame(labels: LabelMap, numbers: np.ndarray, pose: Pose, frame: Frame) -> LabelMap:
    """Some labels of a case, renumbered and cropped, on a grid whose world is the common frame."""
    voxels = numbers[labels.voxels]
    corners = labels.grid.cropped(bounding_box(voxels)).corners()
    box = box_around(labels.grid, corners, frame.reach / 2 / labels.grid.spacing)
    grid = labels.grid.cropped(box)
    affine = np.array(grid.affine)
    affine[:-1] = np.column_stack([pose.inverse().linear @ grid.axes, pose.to_model(grid.origin)])
    return LabelMap(Grid(grid.shape, affine), voxels[box])


def _covariance(motions: Sequence[np.ndarray]) -> np.ndarray:
    """Of all parts' poses. The fewer the cases beside the components, the less its correlations count."""
    cases, size = (table := np.hstack(motions)).shape
    sample = table.T @ table / max(cases - 1, 1)
    trust = cases / (cases + size)
    return trust * sample + np.diag((1 - trust) * np.diag(sample) + LEAST_PLAY**2)


def _search_order(motions: Sequence[np.ndarray], first: int, ndim: int) -> list[int]:
    """After the first, always the part whose place those before it predict best (Hansen 2005, 15)."""
    order, size = [first], motions[0].shape[1]

    def doubt(number: int) -> float:
        factor = np.linalg.cholesky(_covariance([motions[each] for each in (*order, number)]))
        return float(np.diag(factor)[-size:][:ndim].prod())

    while len(order) < len(motions):
        order.append(min(set(range(len(motions))).difference(order), key=doubt))
    return order
