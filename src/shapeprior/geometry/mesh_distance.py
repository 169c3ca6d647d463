"""Exact nearest points and signed distances to a contour or mesh, through a tree of boxes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.geometry.mesh import Mesh

_LEAF = 4


@dataclass(frozen=True, eq=False)
class Nearest:
    """For each point: the distance, and the nearest place as a cell and weights of its corners.

    Beyond a search's limit the distance is that limit, the cell is -1 and the weights are zero.
    """

    distances: np.ndarray
    cells: np.ndarray
    weights: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> Nearest:
        return Nearest(self.distances[chosen], self.cells[chosen], self.weights[chosen])

    def interpolate(self, mesh: Mesh, values: np.ndarray) -> np.ndarray:
        """(vertices, columns) values, such as the vertices themselves, at the nearest places."""
        return np.einsum("pc,pcd->pd", self.weights, values[mesh.cells[self.cells]])


class MeshSearch:
    """Sorts a mesh's cells by position once; it then serves any mesh with the same cells."""

    def __init__(self, mesh: Mesh) -> None:
        leaves = 1 << max(0, int(np.ceil(np.log2(len(mesh.cells) / _LEAF))))
        self._order = _halved(mesh.vertices[mesh.cells].mean(axis=1), leaves)
        self._cells = mesh.cells[self._order]
        self._starts = np.arange(leaves + 1) * len(mesh.cells) // leaves

    def nearest(
        self, vertices: np.ndarray, points: np.ndarray, signed: bool = False, limit: float = np.inf
    ) -> Nearest:
        """Search with the mesh on `vertices`. Signed distances are negative inside.

        Inside means a positive winding number, which stays sensible where a mesh crosses itself.
        Points that follow each other in space, as a grid's do, are found fastest.
        """
        ndim = vertices.shape[1]
        corners = np.zeros((len(self._cells), 3, 3))
        corners[:, :ndim, :ndim] = vertices[self._cells]
        corners[:, ndim:] = corners[:, 1:2]  # A segment is a triangle whose last two corners are one.
        distances, cells = np.empty(len(points)), np.full(len(points), -1)
        weights = np.zeros((len(points), ndim))
        boxes = _boxes(corners, self._starts)
        points = np.ascontiguousarray(points, float).view()
        points.flags.writeable = False  # One compiled version serves every caller.
        _search(corners, boxes, self._starts, points, signed, float(limit), distances, cells, weights)
        return Nearest(distances, np.where(cells < 0, -1, self._order[cells]), weights)


def nearest_points(mesh: Mesh, points: np.ndarray, search: MeshSearch | None = None) -> np.ndarray:
    """The point of the mesh that is nearest to each of `points`."""
    return (search or MeshSearch(mesh)).nearest(mesh.vertices, points).interpolate(mesh, mesh.vertices)


def _halved(centres: np.ndarray, leaves: int) -> np.ndarray:
    """An order in which each half, quarter and so on is split across its longest side."""
    order = np.arange(len(centres))
    for level in range(leaves.bit_length() - 1):
        starts = np.arange((1 << level) + 1) * len(centres) >> level
        placed = centres.take(order, axis=0)
        sides = np.maximum.reduceat(placed, starts[:-1]) - np.minimum.reduceat(placed, starts[:-1])
        group = np.repeat(np.arange(1 << level), np.diff(starts))
        along = placed[np.arange(len(order)), sides.argmax(axis=1)[group]]
        order = order[np.argsort(along + group * (2 * np.ptp(along) + 1))]
    return order


def _boxes(corners: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each node's lowest and negated highest corner. Node 1 is the root; n has children 2n and 2n + 1."""
    points = corners.reshape(-1, 3)
    levels = [np.minimum.reduceat(np.hstack([points, -points]), 3 * starts[:-1])]
    while len(levels[-1]) > 1:
        levels.append(np.minimum(levels[-1][::2], levels[-1][1::2]))
    return np.concatenate([levels[-1], *levels[::-1]])


@kernel
def _to_cell(corners: np.ndarray, cell: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """The squared distance to a triangle, and the nearest place's weights of corners 1 and 2."""
    ax, ay, az = corners[cell, 0, 0], corners[cell, 0, 1], corners[cell, 0, 2]
    ux, uy, uz = corners[cell, 1, 0] - ax, corners[cell, 1, 1] - ay, corners[cell, 1, 2] - az
    vx, vy, vz = corners[cell, 2, 0] - ax, corners[cell, 2, 1] - ay, corners[cell, 2, 2] - az
    x, y, z = x - ax, y - ay, z - az
    uu, uv, vv = ux * ux + uy * uy + uz * uz, ux * vx + uy * vy + uz * vz, vx * vx + vy * vy + vz * vz
    up, vp = ux * x + uy * y + uz * z, vx * x + vy * y + vz * z
    area, s, t = uu * vv - uv * uv, up * vv - vp * uv, vp * uu - up * uv
    if area > 1e-10 * uu * vv and s >= 0 and t >= 0 and s + t <= area:
        s, t = s / area, t / area
    else:
        on_u = min(max(up / (uu + 1e-300), 0.0), 1.0)
        on_v = min(max(vp / (vv + 1e-300), 0.0), 1.0)
        ww, wp = max(uu - 2 * uv + vv, 0.0), vp - up + uu - uv
        on_w = min(max(wp / (ww + 1e-300), 0.0), 1.0) if ww > 1e-12 * uu else 0.0
        by_u, by_v = on_u * (on_u * uu - 2 * up), on_v * (on_v * vv - 2 * vp)
        by_w = uu - 2 * up + on_w * (on_w * ww - 2 * wp)
        s, t = (on_u, 0.0) if by_u <= by_v else (0.0, on_v)
        if by_w < min(by_u, by_v):
            s, t = 1 - on_w, on_w
    x, y, z = x - s * ux - t * vx, y - s * uy - t * vy, z - s * uz - t * vz
    return x * x + y * y + z * z, s, t


@kernel
def _to_box(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    x = max(max(boxes[node, 0] - x, boxes[node, 3] + x), 0.0)
    y = max(max(boxes[node, 1] - y, boxes[node, 4] + y), 0.0)
    z = max(max(boxes[node, 2] - z, boxes[node, 5] + z), 0.0)
    return x * x + y * y + z * z


@kernel
def _crossing(corners: np.ndarray, cell: int, x: float, y: float, z: float, flat: bool) -> int:
    """1 where the ray from a point along x leaves through the cell, -1 where it enters, else 0."""
    ax, ay, az = corners[cell, 0, 0] - x, corners[cell, 0, 1] - y, corners[cell, 0, 2] - z
    bx, by, bz = corners[cell, 1, 0] - x, corners[cell, 1, 1] - y, corners[cell, 1, 2] - z
    cx, cy, cz = corners[cell, 2, 0] - x, corners[cell, 2, 1] - y, corners[cell, 2, 2] - z
    a, b, c = (by, -ay, 0.0) if flat else (by * cz - bz * cy, cy * az - cz * ay, ay * bz - az * by)
    ahead = a * ax + b * bx + c * cx
    return int(min(a, b, c) >= 0 and ahead > 0) - int(max(a, b, c) <= 0 and ahead < 0)


@kernel
def _is_inside(
    corners: np.ndarray, boxes: np.ndarray, starts: np.ndarray, x: float, y: float, z: float, flat: bool
) -> bool:
    # Meshes from masks have edges on the grid's own lines, which the ray must miss.
    nudge = -1e-9 * (boxes[1, 1] + boxes[1, 4])
    y, z = y + 0.7548776662 * nudge, z if flat else z + 0.5698402910 * nudge
    leaves, node, winding = len(starts) - 1, 1, 0
    while node:
        if _to_box(boxes, node, max(x, boxes[node, 0]), y, z) == 0:
            if node < leaves:
                node *= 2
                continue
            for cell in range(starts[node - leaves], starts[node - leaves + 1]):
                winding += _crossing(corners, cell, x, y, z, flat)
        while node & 1:
            node >>= 1
        node += node > 0
    return winding > 0


@kernel
def _search(
    corners: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    points: np.ndarray,
    signed: bool,
    limit: float,
    distances: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
) -> None:
    leaves, flat = len(starts) - 1, points.shape[1] == 2
    stack, gaps = np.empty(64, np.int64), np.empty(64)
    last, sign, clear, last_x, last_y, last_z = 0, 1.0, 0.0, 0.0, 0.0, 0.0
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], 0.0 if flat else points[index, 2]
        # The previous point's cell bounds the search.
        best, s, t = _to_cell(corners, last, x, y, z)
        found = last if best < limit * limit else -1
        best = min(best, limit * limit)
        stack[0], gaps[0], depth = 1, _to_box(boxes, 1, x, y, z), 1
        while depth:
            depth -= 1
            node = stack[depth]
            if gaps[depth] >= best:
                continue
            if node >= leaves:
                for cell in range(starts[node - leaves], starts[node - leaves + 1]):
                    squared, cell_s, cell_t = _to_cell(corners, cell, x, y, z)
                    if squared < best:
                        best, s, t, found = squared, cell_s, cell_t, cell
                continue
            left, right = _to_box(boxes, 2 * node, x, y, z), _to_box(boxes, 2 * node + 1, x, y, z)
            stack[depth], gaps[depth] = 2 * node + (left <= right), max(left, right)
            stack[depth + 1], gaps[depth + 1] = 2 * node + (left > right), min(left, right)
            depth += 2
        distance = np.sqrt(best)
        # Two points whose empty balls overlap are on one side.
        step = np.sqrt((x - last_x) ** 2 + (y - last_y) ** 2 + (z - last_z) ** 2)
        if signed and (index == 0 or step >= 0.999 * (clear + distance)):
            sign = -1.0 if _is_inside(corners, boxes, starts, x, y, z, flat) else 1.0
        clear, last_x, last_y, last_z = distance, x, y, z
        distances[index] = sign * distance
        if found >= 0:
            last = cells[index] = found
            weights[index, 0], weights[index, 1] = 1 - s - t, s
            weights[index, -1] += t
