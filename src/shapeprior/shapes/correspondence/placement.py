"""One case's corresponding points, and how far to trust them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.geometry.mesh import Mesh
from shapeprior.geometry.mesh_distance import MeshSearch
from shapeprior.shapes.correspondence.boundaries import Boundary
from shapeprior.shapes.correspondence.settling import folded_cells

_DOUBTFUL_MISFIT = (0.02, 0.06)
"""A misfit below the first is never doubted, and one above the second always."""


@dataclass(frozen=True, eq=False)
class Placement:
    """(points, ndim) world positions. Those of `absent` labels are only predicted.

    `misfit` is the RMS distance that the smooth warp left, in radii of the object. `uncovered` is the
    share of the boundary that lies far from the mesh.
    """

    points: np.ndarray
    misfit: float
    absent: tuple[int, ...]
    folds: int
    uncovered: float

    @classmethod
    def of(cls, mesh: Mesh, labels: np.ndarray, boundary: Boundary, misfit: float) -> Placement:
        absent = tuple(sorted(set(labels.tolist()) - set(boundary.topology)))
        gaps = MeshSearch(mesh).nearest(mesh.vertices, boundary.points.thinned(300).positions).distances
        far = gaps > max(2 * boundary.voxel, mesh.edge_lengths.mean() / 2)
        return cls(
            mesh.vertices, misfit, absent, int(folded_cells(mesh, mesh.vertices).sum()), float(far.mean())
        )

    def doubts(self, usual_misfit: float) -> list[str]:
        """Reasons in plain words to look at the case."""
        doubts = [f"it lacks label {value}, whose points are only predicted" for value in self.absent]
        if self.misfit > np.clip(2.5 * usual_misfit, *_DOUBTFUL_MISFIT):
            doubts.append("its shape is far from any warp of the mean, so its points may not correspond")
        if self.uncovered > 0.05:
            doubts.append(f"{self.uncovered:.0%} of its boundary has no points nearby")
        if self.folds:
            doubts.append(f"{self.folds} cells of its mesh are folded; more points may help")
        return doubts
