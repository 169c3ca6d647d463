"""What the shape models made of corresponding points share (Prakash 2017, chapter 6).

The thesis binarises the contour, which makes its objective ragged. The exact signed distance to the
contour or mesh takes that place, and has a gradient in every vertex.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapeprior.geometry.case import Case
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.mesh import Mesh, sum_by_index, unit_vectors
from shapeprior.geometry.mesh_distance import MeshSearch
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.alignment import AlignedShapes
from shapeprior.shapes.model import Pullback, ShapeModel
from shapeprior.storable import storable

KEPT_VARIANCE = 0.99
MOST_MODES = 15


@dataclass(frozen=True, eq=False)
class TrainingPoints:
    """(cases, points, ndim) corresponding points in the model frame, their mean mesh and label numbers."""

    points: np.ndarray
    mesh: Mesh
    labels: np.ndarray

    @classmethod
    def of(cls, shapes: AlignedShapes) -> TrainingPoints:
        from shapeprior.shapes.correspondence.model import DEFAULT_POINTS, learn_correspondence

        cases = [Case(f"case {n}", None, each.labels) for n, each in enumerate(shapes.outlines, 1)]
        count = DEFAULT_POINTS[shapes.grid.ndim] * min(max(2, shapes.distances.shape[-1]), 12) // 2
        model, placements = learn_correspondence(cases, count, shapes.poses)
        points = np.array(
            [
                pose.to_model(_with_volumes(model.mesh.moved(each.points), model.labels, case.labels))
                for case, each, pose in zip(cases, placements, shapes.poses, strict=True)
            ]
        )
        return cls(points, model.mesh.moved(points.mean(axis=0)), model.labels)

    @cached_property
    def mean(self) -> np.ndarray:
        """The Fréchet mean, turned to lie in the model frame."""
        return space.align(
            space.frechet_mean(space.preshape(self.points)), space.preshape(self.mesh.vertices)
        )


def _with_volumes(mesh: Mesh, labels: np.ndarray, mask: LabelMap) -> np.ndarray:
    """Vertices moved out until each label has its mask's volume, which flat cells would cut short."""
    offsets = np.zeros(len(labels))
    for value in mask.values:
        part = mesh.part(labels == value)
        lacking = np.count_nonzero(mask.voxels == value) * mask.grid.voxel_volume - part.volume
        offsets[labels == value] = lacking / part.cell_areas.sum()
    most = mask.grid.spacing.min() / 2
    return mesh.vertices + np.clip(offsets, -most, most)[:, np.newaxis] * mesh.normals


@storable("explicit-surface")
@dataclass(frozen=True, eq=False)
class Surface:
    """How preshapes lie in the model frame. `mesh` is the mean, and distances are cut off at `reach`.

    The frame aligns volumes and may not tilt thick slices, while Kendall's space aligns points freely.
    `drift`, of shape (modes, points, ndim), is the small change of pose that each mode therefore brings.
    """

    mesh: Mesh
    labels: np.ndarray
    size: float
    drift: np.ndarray
    reach: float
    training_coefficients: np.ndarray

    @classmethod
    def of(cls, training: TrainingPoints, directions: np.ndarray, reach: float) -> Surface:
        """`directions` are the (modes, points, ndim) tangents that one unit of each coefficient adds."""
        size, preshapes = float(space.centroid_size(training.mesh.vertices)), space.preshape(training.points)
        flat = directions.reshape(len(directions), training.mean.size)
        tangents = space.log(training.mean, preshapes).reshape(len(preshapes), -1)
        leftover = training.points - size * space.align(preshapes, training.mean)
        coefficients = tangents @ np.linalg.pinv(flat, 1e-6)
        drift = np.tensordot(np.linalg.pinv(coefficients, 1e-6), leftover - leftover.mean(axis=0), 1)
        return cls(training.mesh, training.labels, size, drift, reach, coefficients)

    def truncate(self, mode_count: int) -> Surface:
        coefficients = self.training_coefficients[:, :mode_count]
        return replace(self, drift=self.drift[:mode_count], training_coefficients=coefficients)

    @cached_property
    def parts(self) -> list[tuple[Mesh, MeshSearch]]:
        """Each label's cells, on all vertices, and their search."""
        owners = self.labels[self.mesh.cells[:, 0]]
        meshes = [Mesh(self.mesh.vertices, self.mesh.cells[owners == n]) for n in np.unique(self.labels)]
        return [(mesh, MeshSearch(mesh)) for mesh in meshes]


@dataclass(frozen=True, eq=False)
class ExplicitModel(ShapeModel):
    """A model whose coefficients move the vertices of one contour or mesh."""

    grid: Grid
    surface: Surface

    @abstractmethod
    def departure(self, coefficients: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The preshape minus the mean, and the pullback of a gradient in it to the coefficients."""

    @property
    def label_count(self) -> int:
        return int(self.surface.labels.max())

    @property
    def mode_count(self) -> int:
        return len(self.surface.drift)

    def project_training(self, shapes: AlignedShapes) -> np.ndarray:
        return self.surface.training_coefficients

    def distances(self, coefficients: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Pullback]:
        surface = self.surface
        departure, to_coefficients = self.departure(coefficients)
        vertices = (
            surface.mesh.vertices + surface.size * departure + np.tensordot(coefficients, surface.drift, 1)
        )
        found = [search.nearest(vertices, points, True, surface.reach) for _, search in surface.parts]

        def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_vertex, by_point = np.zeros(vertices.shape), np.zeros(points.shape)
            for pulls, nearest, (part, _) in zip(gradient.T, found, surface.parts, strict=True):
                active = np.flatnonzero((pulls != 0) & (nearest.cells >= 0))
                near = nearest[active]
                away = unit_vectors(points[active] - near.interpolate(part, vertices))
                away *= (pulls[active] * np.sign(near.distances))[:, np.newaxis]
                by_point[active] += away
                shares = (near.weights[:, :, np.newaxis] * away[:, np.newaxis]).reshape(-1, part.ndim)
                by_vertex -= sum_by_index(part.cells[near.cells].ravel(), shares, len(vertices))
            return surface.size * to_coefficients(by_vertex) + np.tensordot(
                surface.drift, by_vertex
            ), by_point

        return np.column_stack([nearest.distances for nearest in found]), pullback
