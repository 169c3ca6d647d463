"""Putting fitted points on the boundary itself, without folding their mesh."""

import numpy as np

from shapeprior.geometry.mesh import Mesh, unit_vectors
from shapeprior.shapes.correspondence.boundaries import Points

_SHARP = -0.707
"""The cosine between the normals of cells that meet at 45°."""


def settle(mesh: Mesh, labels: np.ndarray, observed: Points) -> np.ndarray:
    """The vertices on the boundary. Those of a label that was not observed stay where they are.

    Folds are first spread out along the boundary, then shaken out by trial moves on it. Only one that
    survives both, as where the mask's holes differ from the mesh's, is smoothed off the boundary.
    """
    vertices, facing = _on_boundary(Points(mesh.vertices, mesh.normals, labels), observed)
    for attempt in range(20):
        normals = unit_vectors(mesh.moved(vertices).area_vectors)
        awry = np.vecdot(normals, facing[mesh.cells].sum(axis=1)) <= 0
        awry[mesh.touching_cells[_creases(mesh, vertices)[0] < _SHARP]] = True
        if not awry.any():
            return vertices
        loose = _around(mesh, awry, rings=attempt // 10)
        spread = Points(
            _smoothed(mesh, vertices), unit_vectors(mesh.neighbour_mean @ facing + facing), labels
        )
        vertices[loose], facing[loose] = _on_boundary(spread[loose], observed)
    _shake_out(mesh, vertices, labels, observed)
    for attempt in range(30):
        loose = _around(mesh, folded_cells(mesh, vertices), rings=attempt // 10)
        if not loose.any():
            break
        vertices[loose] = _smoothed(mesh, vertices)[loose]
    return vertices


def folded_cells(mesh: Mesh, vertices: np.ndarray) -> np.ndarray:
    """Which cells lie back over a neighbour, in a groove sharper than 45°. Every pleat has one."""
    cosines, grooves = _creases(mesh, vertices)
    folded = np.zeros(len(mesh.cells), bool)
    folded[mesh.touching_cells[grooves & (cosines < _SHARP)]] = True
    return folded


def _creases(mesh: Mesh, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of touching cells: the cosine between their normals, and whether they form a groove."""
    normals = unit_vectors(mesh.moved(vertices).area_vectors)
    centres, pairs = sum(vertices.take(corner, axis=0) for corner in mesh.cells.T), mesh.touching_cells.T
    first, second = np.take(normals, pairs, axis=0)
    step = np.diff(np.take(centres, pairs, axis=0), axis=0)[0]
    return np.einsum("pd,pd->p", first, second), np.einsum("pd,pd->p", first, step) > -1e-12


def _on_boundary(points: Points, observed: Points) -> tuple[np.ndarray, np.ndarray]:
    """Each point's place on its partner's tangent plane, and the normal there."""
    partners = observed[observed.match(points)]
    offsets = points.positions - partners.positions
    offsets -= np.vecdot(offsets, partners.normals)[:, np.newaxis] * partners.normals
    # The plane stands for the boundary only close to its point.
    offsets *= np.minimum(1, observed.gap / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-12))
    seen = (partners.labels == points.labels)[:, np.newaxis]
    return np.where(seen, partners.positions + offsets, points.positions), np.where(
        seen, partners.normals, points.normals
    )


def _around(mesh: Mesh, cells: np.ndarray, rings: int) -> np.ndarray:
    """Which vertices belong to these cells, or lie within so many edges of one."""
    near = np.zeros(len(mesh.vertices), bool)
    near[mesh.cells[cells]] = True
    for _ in range(rings):
        near |= mesh.neighbour_mean @ near > 0
    return near


def _smoothed(mesh: Mesh, vertices: np.ndarray) -> np.ndarray:
    return 0.4 * vertices + 0.6 * (mesh.neighbour_mean @ vertices)


def _shake_out(mesh: Mesh, vertices: np.ndarray, labels: np.ndarray, observed: Points) -> None:
    """Move vertices near folds to random places on the boundary, wherever that blunts their creases."""
    rng, edge, count = np.random.default_rng(0), float(np.median(mesh.edge_lengths)), len(vertices)

    def sharpness(positions: np.ndarray) -> np.ndarray:
        cosines, grooves = _creases(mesh, positions)
        costs = np.repeat(np.where(grooves, 3, 1) * np.maximum(0.2 - cosines, 0) ** 4, 2)
        return mesh.sum_at_vertices(np.bincount(mesh.touching_cells.ravel(), costs)[:, np.newaxis])[:, 0]

    for attempt in range(300):
        if not (folded := folded_cells(mesh, vertices)).any():
            return
        # Neighbours never move together, so that each move can be judged by itself.
        turns = rng.random(count) * _around(mesh, folded, rings=attempt % 2)
        moving = turns > 0
        moving[np.where(np.less(*turns[mesh.edges].T), *mesh.edges.T)] = False
        jitter = rng.uniform(0.1, 0.5) * edge * rng.standard_normal(vertices.shape)
        aims = Points(_smoothed(mesh, vertices) + jitter, mesh.moved(vertices).normals, labels)
        trial = vertices.copy()
        trial[moving] = _on_boundary(aims[moving], observed)[0]
        better = moving & (sharpness(trial) < sharpness(vertices))
        vertices[better] = trial[better]
