"""What is observed of a mask, unordered points on its boundary, and how points are matched to them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from shapeprior.errors import InputError
from shapeprior.geometry.boundary import boundary_mesh
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.mesh import Mesh, unit_vectors
from shapeprior.geometry.orientation import canonical
from shapeprior.geometry.pose import Pose

SPECK = 0.03
"""A piece with less than this share of the area of its label's largest piece is left out."""
_MOST_POINTS = 30_000
_NORMAL_WEIGHT = 0.1
"""In matching, a radian between normals counts as this many radii of the object."""


@dataclass(frozen=True, eq=False)
class Points:
    """(points, ndim) positions and outward normals, and each point's label value."""

    positions: np.ndarray
    normals: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: np.ndarray | slice) -> Points:
        return Points(self.positions[chosen], self.normals[chosen], self.labels[chosen])

    def thinned(self, count: int) -> Points:
        return self[np.arange(min(count, len(self))) * len(self) // min(count, len(self))]

    def in_frame(self, pose: Pose) -> Points:
        """In the model frame of `pose`."""
        return Points(pose.to_model(self.positions), self.normals @ pose.rotation, self.labels)

    def match(self, others: Points) -> np.ndarray:
        """The index of the best partner for each of `others`, in a frame where the radius is about one.

        Partners share their label and face the same way, so the two sides of a thin wall stay apart.
        """
        return self._tree.query(others._features)[1]

    @cached_property
    def gap(self) -> float:
        """The usual distance between neighbouring points."""
        distances = self._tree.query(self.thinned(50)._features, k=[3])[0]
        return float(np.median(distances))

    @cached_property
    def _features(self) -> np.ndarray:
        return np.column_stack([self.positions, _NORMAL_WEIGHT * self.normals, 100.0 * self.labels])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._features, balanced_tree=False, compact_nodes=False)


@dataclass(frozen=True, eq=False)
class Boundary:
    """One case in its own world. `topology` holds each label's number of pieces and of tunnels."""

    points: Points
    topology: dict[int, tuple[int, int]]
    voxel: float

    @classmethod
    def of(cls, labels: LabelMap, wanted: int) -> Boundary:
        """Points dense enough for `wanted` landmarks, and for the voxels."""
        meshes = label_meshes(labels)
        whole, values = joined(meshes)
        count = max(8 * wanted, min(len(whole.cells), _MOST_POINTS))
        # Equal steps through the cells' areas, and an evenly spread sequence within the cells.
        ends = np.cumsum(whole.cell_areas)
        cells = whole.cells[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]
        cuts = np.sort(np.outer(np.arange(count), [0.7548776662, 0.5698402910][: whole.ndim - 1]) % 1)
        weights = np.diff(cuts, prepend=0, append=1)
        positions, normals = (
            np.einsum("pc,pcd->pd", weights, each.take(cells, axis=0))
            for each in (whole.vertices, whole.normals)
        )
        points = Points(positions, unit_vectors(normals), values[cells[:, 0]])
        return cls(
            points, {v: topology(mesh) for v, mesh in meshes.items()}, float(labels.grid.spacing.min())
        )


def label_meshes(labels: LabelMap) -> dict[int, Mesh]:
    """Each label's boundary without specks and pinholes, whatever the order of the stored axes."""
    if not labels.values:
        raise InputError("the mask is empty; outline the object or leave the case out")
    labels = canonical(labels)[0]
    return {v: without_specks(boundary_mesh(labels.voxels == v, labels.grid)) for v in labels.values}


def without_specks(mesh: Mesh) -> Mesh:
    areas = np.bincount(mesh.pieces, mesh.vertex_areas)
    return mesh if len(areas) == 1 else mesh.part((areas >= SPECK * areas.max())[mesh.pieces])


def topology(mesh: Mesh) -> tuple[int, int]:
    """The number of pieces, and of tunnels through them."""
    pieces = int(mesh.pieces.max()) + 1
    return pieces, 0 if mesh.ndim == 2 else pieces - (len(mesh.vertices) - len(mesh.cells) // 2) // 2


def joined(meshes: dict[int, Mesh]) -> tuple[Mesh, np.ndarray]:
    """One mesh, and the label value of each vertex."""
    counts = [len(mesh.vertices) for mesh in meshes.values()]
    return Mesh.joined(list(meshes.values())), np.repeat(list(meshes), counts)
