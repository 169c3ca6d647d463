"""Exact nearest points and signed distances to a contour or mesh, by way of boxes around its cells.

The loops over boxes and over a box's cells run on vector registers, which beats a deep tree. For that,
rows lie at fixed offsets in flat arrays, and choices are expressions and not branches.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.geometry.mesh import Mesh

_BOX = 32  # cells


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
        count = len(mesh.cells)
        boxes = 1 << max(0, int(np.ceil(np.log2(count / _BOX))))
        order = _halved(mesh.vertices[mesh.cells].mean(axis=1), boxes)
        starts = np.arange(boxes + 1) * count // boxes
        self._counts = np.diff(starts)
        # Each box is filled up with its last cell.
        self._numbers = order[
            np.minimum(starts[:-1, np.newaxis] + np.arange(_BOX), starts[1:, np.newaxis] - 1)
        ]
        # A segment is a triangle whose last two corners are one.
        self._corners = np.ascontiguousarray(mesh.cells[self._numbers][..., [0, 1, -1]].swapaxes(1, 2), int)

    def nearest(
        self, vertices: np.ndarray, points: np.ndarray, signed: bool = False, limit: float = np.inf
    ) -> Nearest:
        """Search with the mesh on `vertices`. Signed distances are negative inside.

        Inside means a positive winding number, which stays sensible where a mesh crosses itself.
        """
        distances, cells = np.empty(len(points)), np.full(len(points), -1)
        weights = np.zeros((len(points), vertices.shape[1]))
        corners, boxes = _laid_out(_frozen(vertices), self._corners)
        points = _frozen(points)
        _search(corners, boxes, self._counts, points, float(limit), distances, cells, weights)
        if signed:
            _negate_inside(corners, boxes, self._counts, points, distances)
        return Nearest(distances, np.where(cells < 0, -1, self._numbers.take(cells)), weights)


def nearest_points(mesh: Mesh, points: np.ndarray, search: MeshSearch | None = None) -> np.ndarray:
    """The point of the mesh that is nearest to each of `points`."""
    return (search or MeshSearch(mesh)).nearest(mesh.vertices, points).interpolate(mesh, mesh.vertices)


def _halved(centres: np.ndarray, boxes: int) -> np.ndarray:
    """An order in which each half, quarter and so on is split across its longest side."""
    order = np.arange(len(centres))
    for level in range(boxes.bit_length() - 1):
        starts = np.arange((1 << level) + 1) * len(centres) >> level
        placed = centres.take(order, axis=0)
        sides = np.maximum.reduceat(placed, starts[:-1]) - np.minimum.reduceat(placed, starts[:-1])
        group = np.repeat(np.arange(1 << level), np.diff(starts))
        along = placed[np.arange(len(order)), sides.argmax(axis=1)[group]]
        order = order[np.argsort(along + group * (2 * np.ptp(along) + 1))]
    return order


def _frozen(points: np.ndarray) -> np.ndarray:
    """So that one compiled version serves every caller."""
    points = np.ascontiguousarray(points, float).view()
    points.flags.writeable = False
    return points


@kernel
def _laid_out(vertices: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each box's rows of x, y and z of three corners, end to end; and the (low and high, boxes) bounds."""
    corners, boxes = np.zeros((len(indices), 9 * _BOX)), np.zeros((6, len(indices)))
    for box in range(len(indices)):
        for axis in range(vertices.shape[1]):
            low, high = np.inf, -np.inf
            for corner in range(3):
                for cell in range(_BOX):
                    value = vertices[indices[box, corner, cell], axis]
                    corners[box, (3 * corner + axis) * _BOX + cell] = value
                    low, high = value if value < low else low, value if value > high else high
            boxes[axis, box], boxes[3 + axis, box] = low, high
    return corners, boxes


@kernel
def _share(along: float, whole: float) -> float:
    share = along / (whole + 1e-300)
    return 0.0 if share < 0 else 1.0 if share > 1 else share


@kernel
def _to_cells(corners: np.ndarray, x: float, y: float, z: float, found: np.ndarray) -> None:
    """Rows over a box's cells: the squared distance, and the nearest place's weights of corners 1 and 2."""
    for cell in range(_BOX):
        ax, ay, az = corners[cell], corners[_BOX + cell], corners[2 * _BOX + cell]
        ux, uy, uz = corners[3 * _BOX + cell], corners[4 * _BOX + cell], corners[5 * _BOX + cell]
        vx, vy, vz = corners[6 * _BOX + cell], corners[7 * _BOX + cell], corners[8 * _BOX + cell]
        ux, uy, uz, vx, vy, vz = ux - ax, uy - ay, uz - az, vx - ax, vy - ay, vz - az
        px, py, pz = x - ax, y - ay, z - az
        uu, uv, vv = ux * ux + uy * uy + uz * uz, ux * vx + uy * vy + uz * vz, vx * vx + vy * vy + vz * vz
        up, vp = ux * px + uy * py + uz * pz, vx * px + vy * py + vz * pz
        ww, wp = uu - 2 * uv + vv, vp - up + uu - uv
        on_u, on_v, on_w = _share(up, uu), _share(vp, vv), _share(wp, ww) if ww > 1e-12 * uu else 0.0
        by_u, by_v = on_u * (on_u * uu - 2 * up), on_v * (on_v * vv - 2 * vp)
        by_w = uu - 2 * up + on_w * (on_w * ww - 2 * wp)
        s, t = (on_u, 0.0) if by_u <= by_v else (0.0, on_v)
        s, t = (1 - on_w, on_w) if (by_w < by_u) & (by_w < by_v) else (s, t)
        area, face_s, face_t = uu * vv - uv * uv, up * vv - vp * uv, vp * uu - up * uv
        over = (area > 1e-10 * uu * vv) & (face_s >= 0) & (face_t >= 0) & (face_s + face_t <= area)
        s, t = (face_s / area, face_t / area) if over else (s, t)
        px, py, pz = px - s * ux - t * vx, py - s * uy - t * vy, pz - s * uz - t * vz
        found[cell], found[_BOX + cell], found[2 * _BOX + cell] = px * px + py * py + pz * pz, s, t


@kernel
def _gap(value: float, low: float, high: float) -> float:
    return low - value if value < low else value - high if value > high else 0.0


@kernel
def _crossings(corners: np.ndarray, count: int, x: float, y: float, z: float, flat: bool) -> int:
    """How many more of a box's cells the ray from a point along x leaves through than it enters."""
    winding = 0
    for cell in range(_BOX):
        ax, ay, az = corners[cell] - x, corners[_BOX + cell] - y, corners[2 * _BOX + cell] - z
        bx, by, bz = corners[3 * _BOX + cell] - x, corners[4 * _BOX + cell] - y, corners[5 * _BOX + cell] - z
        cx, cy, cz = corners[6 * _BOX + cell] - x, corners[7 * _BOX + cell] - y, corners[8 * _BOX + cell] - z
        a, b, c = (by, -ay, 0.0) if flat else (by * cz - bz * cy, cy * az - cz * ay, ay * bz - az * by)
        ahead = a * ax + b * bx + c * cx
        winding += (cell < count) & (a >= 0) & (b >= 0) & (c >= 0) & (ahead > 0)
        winding -= (cell < count) & (a <= 0) & (b <= 0) & (c <= 0) & (ahead < 0)
    return winding


@kernel
def _search(
    corners: np.ndarray,
    boxes: np.ndarray,
    counts: np.ndarray,
    points: np.ndarray,
    limit: float,
    distances: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
) -> None:
    flat, gaps, found = points.shape[1] == 2, np.empty(len(counts)), np.empty(3 * _BOX)
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], 0.0 if flat else points[index, 2]
        within, best = 0, limit * limit
        for box in range(len(gaps)):
            dx, dy = _gap(x, boxes[0, box], boxes[3, box]), _gap(y, boxes[1, box], boxes[4, box])
            gaps[box] = dx * dx + dy * dy + _gap(z, boxes[2, box], boxes[5, box]) ** 2
            within += gaps[box] < best
        first, least = 0, best
        for box in range(len(gaps) if within else 0):
            first, least = (box, gaps[box]) if gaps[box] < least else (first, least)
        for turn in range(len(gaps) if within else 0):
            box = first ^ turn  # Outwards from the nearest box, since neighbours share their high bits.
            if gaps[box] < best:
                _to_cells(corners[box], x, y, z, found)
                nearest = -1
                for cell in range(counts[box]):
                    nearest, best = (cell, found[cell]) if found[cell] < best else (nearest, best)
                if nearest >= 0:
                    s, t = found[_BOX + nearest], found[2 * _BOX + nearest]
                    cells[index], weights[index, -1] = box * _BOX + nearest, t
                    weights[index, 0], weights[index, 1] = 1 - s - t, s + t if flat else s
        distances[index] = np.sqrt(best)


@kernel
def _negate_inside(
    corners: np.ndarray, boxes: np.ndarray, counts: np.ndarray, points: np.ndarray, distances: np.ndarray
) -> None:
    flat, low, high = points.shape[1] == 2, np.empty(3), np.empty(3)
    for axis in range(3):
        low[axis], high[axis] = boxes[axis].min(), boxes[3 + axis].max()
    # Meshes from masks have edges on the grid's own lines, which the ray must miss.
    nudge = 1e-9 * (high[1] - low[1])
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1] + 0.7548776662 * nudge
        z, winding = 0.0 if flat else points[index, 2] + 0.5698402910 * nudge, 0
        if _gap(x, low[0], high[0]) + _gap(y, low[1], high[1]) + _gap(z, low[2], high[2]) > 0:
            continue
        for box in range(len(counts)):
            across = (boxes[1, box] <= y) & (y <= boxes[4, box]) & (boxes[2, box] <= z) & (z <= boxes[5, box])
            if across & (x <= boxes[3, box]):
                winding += _crossings(corners[box], counts[box], x, y, z, flat)
        if winding > 0:
            distances[index] = -distances[index]
