"""Closed contours in 2D and closed triangle meshes in 3D, as one type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shapeprior.storable import storable

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """Vectors along the last axis scaled to length one; zero stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-300)[..., np.newaxis]


def sum_by_index(indices: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """(count, columns) sums of the `rows` that share an index."""
    return np.stack([np.bincount(indices, column, count) for column in rows.T], axis=1)


@storable("mesh")
@dataclass(frozen=True, eq=False)
class Mesh:
    """`vertices` is (points, ndim). `cells` is (cells, ndim) indices: segments in 2D, triangles in 3D.

    Cells run anticlockwise, so that normals point outwards. There may be several pieces and holes.
    """

    vertices: np.ndarray
    cells: np.ndarray

    @classmethod
    def joined(cls, meshes: Sequence[Mesh]) -> Mesh:
        starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
        cells = [mesh.cells + start for mesh, start in zip(meshes, starts, strict=True)]
        return cls(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(cells))

    @property
    def ndim(self) -> int:
        return self.vertices.shape[1]

    def moved(self, vertices: np.ndarray) -> Mesh:
        """The same cells on other vertices."""
        return Mesh(vertices, self.cells)

    def part(self, keep: np.ndarray) -> Mesh:
        """The vertices where `keep` is true, and the cells among them."""
        return Mesh(self.vertices[keep], (np.cumsum(keep) - 1)[self.cells[keep[self.cells].all(axis=1)]])

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """Each cell's outward normal times its area, or its length in 2D."""
        first, *others = (self.vertices.take(corner, axis=0) for corner in self.cells.T)
        if self.ndim == 2:
            return (others[0] - first)[:, ::-1] * [1.0, -1.0]
        return np.cross(others[0] - first, others[1] - first) / 2

    @cached_property
    def cell_areas(self) -> np.ndarray:
        return np.linalg.norm(self.area_vectors, axis=1)

    @property
    def vertex_areas(self) -> np.ndarray:
        """Each vertex's share of the surface."""
        return self.sum_at_vertices(self.cell_areas[:, np.newaxis])[:, 0] / self.ndim

    @cached_property
    def normals(self) -> np.ndarray:
        """The outward unit normal at each vertex."""
        return unit_vectors(self.sum_at_vertices(self.area_vectors))

    @property
    def volume(self) -> float:
        """The enclosed volume, or area in 2D. It is negative for a mesh turned inside out."""
        return float((self.vertices[self.cells[:, 0]] * self.area_vectors).sum() / self.ndim)

    def sum_at_vertices(self, rows: np.ndarray) -> np.ndarray:
        """Add up one row per cell at each of the cell's vertices."""
        return sum_by_index(self.cells.ravel(), np.repeat(rows, self.ndim, axis=0), len(self.vertices))

    @cached_property
    def edges(self) -> np.ndarray:
        """Each pair of neighbouring vertices, once."""
        if self.ndim == 2:
            return self.cells
        directed = np.stack([self.cells.ravel(), np.roll(self.cells, -1, axis=1).ravel()], axis=1)
        return directed[directed[:, 0] < directed[:, 1]]

    @property
    def edge_lengths(self) -> np.ndarray:
        return np.linalg.norm(self.vertices[self.edges[:, 0]] - self.vertices[self.edges[:, 1]], axis=1)

    @cached_property
    def neighbour_mean(self) -> csr_array:
        """The matrix that averages values over each vertex's neighbours."""
        from scipy.sparse import csr_array

        rows, columns = np.concatenate([self.edges, self.edges[:, ::-1]]).T
        count = len(self.vertices)
        return csr_array((1 / np.bincount(rows)[rows], (rows, columns)), shape=(count, count))

    @cached_property
    def pieces(self) -> np.ndarray:
        """The number of each vertex's connected piece."""
        from scipy.sparse.csgraph import connected_components

        return connected_components(self.neighbour_mean, directed=False)[1]

    @cached_property
    def touching_cells(self) -> np.ndarray:
        """Each pair of cells that share an edge, or a vertex in 2D."""
        if self.ndim == 2:
            keys = self.cells.ravel()
        else:
            following = np.roll(self.cells, -1, axis=1).astype(np.int64)
            low, high = np.minimum(self.cells, following), np.maximum(self.cells, following)
            keys = (low * len(self.vertices) + high).ravel()
        return np.argsort(keys, kind="stable").reshape(-1, 2) // self.ndim

    def __repr__(self) -> str:
        return (
            f"Mesh({len(self.vertices)} points, {len(self.cells)} {('segments', 'triangles')[self.ndim - 2]})"
        )
