"""The same surface with a chosen number of evenly spread vertices.

Meshes follow isotropic remeshing (Botsch and Kobbelt 2004): collapse short edges, flip edges, and
slide vertices along the surface. No step changes the number of pieces or holes.
"""

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.geometry.boundary import closed_contour
from shapeprior.geometry.mesh import Mesh
from shapeprior.geometry.mesh_distance import MeshSearch, nearest_points

FEWEST_POINTS = {2: 4, 3: 12}
"""What each piece needs to keep some volume."""


def remesh(mesh: Mesh, count: int) -> Mesh:
    """`count` vertices on `mesh`, shared among its pieces by area and ordered by piece.

    `count` is at least FEWEST_POINTS for each piece. The result has more vertices only where so few
    cannot hold the surface's tunnels.
    """
    areas = np.bincount(mesh.pieces, mesh.vertex_areas)
    fewest = FEWEST_POINTS[mesh.ndim]
    shares = np.maximum(areas / areas.sum() * count - fewest, 1e-9)
    ends = np.rint(np.cumsum(shares) / shares.sum() * (count - fewest * len(areas)))
    counts = np.diff(ends, prepend=0).astype(int) + fewest
    spread = _even_contour if mesh.ndim == 2 else _even_surface
    return Mesh.joined([spread(mesh.part(mesh.pieces == piece), n) for piece, n in enumerate(counts)])


def _even_contour(contour: Mesh, count: int) -> Mesh:
    following = dict(contour.cells.tolist())
    order = [int(contour.vertices[:, 0].argmax())]
    for _ in following:
        order.append(following[order[-1]])
    loop = contour.vertices[order]
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(loop, axis=0), axis=1))])
    places = np.arange(count) / count * along[-1]
    return closed_contour(np.stack([np.interp(places, along, axis) for axis in loop.T], axis=1))


def _even_surface(surface: Mesh, count: int) -> Mesh:
    search, mesh = MeshSearch(surface), surface
    while len(mesh.vertices) < 3 * count:
        mesh = _subdivided(mesh)
    for goal, rounds in ((2 * count, 1), (count * 5 // 4, 2), (count, 6)):
        mesh = _collapsed(mesh, goal)
        for _ in range(rounds):
            cells = mesh.cells.copy()
            _flip_edges(mesh.vertices, cells, *_cells_around(mesh))
            mesh = Mesh(mesh.vertices, cells)
            mesh = mesh.moved(nearest_points(surface, _slid(_slid(mesh)).vertices, search))
    return mesh


def _subdivided(mesh: Mesh) -> Mesh:
    sides = np.sort(np.stack([mesh.cells, np.roll(mesh.cells, -1, axis=1)], axis=2).reshape(-1, 2))
    edges, numbers = np.unique(sides, axis=0, return_inverse=True)
    middles = numbers.reshape(-1, 3) + len(mesh.vertices)
    tips = np.stack([mesh.cells, middles, np.roll(middles, 1, axis=1)], axis=2).reshape(-1, 3)
    return Mesh(np.vstack([mesh.vertices, mesh.vertices[edges].mean(axis=1)]), np.vstack([tips, middles]))


def _slid(mesh: Mesh) -> Mesh:
    """Each vertex moved, in its tangent plane, to the centre of the triangles around it."""
    areas = mesh.cell_areas[:, np.newaxis] + 1e-12
    moments = np.hstack([mesh.vertices[mesh.cells].mean(axis=1) * areas, areas])
    sums = mesh.sum_at_vertices(moments)
    shift = sums[:, :3] / sums[:, 3:] - mesh.vertices
    return mesh.moved(mesh.vertices + shift - (shift * mesh.normals).sum(1, keepdims=True) * mesh.normals)


def _cells_around(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The corners (3 · cell + place) at vertex v are corners[starts[v] : starts[v + 1]]."""
    flat = mesh.cells.ravel()
    return np.argsort(flat), np.concatenate([[0], np.cumsum(np.bincount(flat))])


def _collapsed(mesh: Mesh, goal: int) -> Mesh:
    least_cosine = 0.3
    while (excess := len(mesh.vertices) - goal) > 0:
        edges = mesh.edges[np.argsort(mesh.edge_lengths)]
        vertices, targets = mesh.vertices.copy(), np.arange(len(mesh.vertices))
        around = _cells_around(mesh)
        if not _collapse_edges(vertices, mesh.cells, *around, edges, excess, least_cosine, targets):
            if least_cosine < -1:
                break
            least_cosine -= 0.7
        cells = targets[mesh.cells]
        cells = cells[(cells != np.roll(cells, 1, axis=1)).all(axis=1)]
        mesh = Mesh(vertices, cells).part(targets == np.arange(len(targets)))
    return mesh


@kernel
def _others(cells: np.ndarray, corner: int) -> tuple[int, int]:
    """The two vertices that follow a corner around its triangle."""
    return cells[corner // 3, (corner + 1) % 3], cells[corner // 3, (corner + 2) % 3]


@kernel
def _normal(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[float, float, float]:
    ux, uy, uz, vx, vy, vz = b[0] - a[0], b[1] - a[1], b[2] - a[2], c[0] - a[0], c[1] - a[1], c[2] - a[2]
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


@kernel
def _cosine(u: tuple[float, float, float], v: tuple[float, float, float]) -> float:
    lengths = (u[0] ** 2 + u[1] ** 2 + u[2] ** 2) * (v[0] ** 2 + v[1] ** 2 + v[2] ** 2)
    return (u[0] * v[0] + u[1] * v[1] + u[2] * v[2]) / np.sqrt(lengths) if lengths > 0 else 1.0


@kernel
def _cosine_at(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> float:
    return _cosine((b[0] - a[0], b[1] - a[1], b[2] - a[2]), (c[0] - a[0], c[1] - a[1], c[2] - a[2]))


@kernel
def _collapse_edges(
    vertices: np.ndarray,
    cells: np.ndarray,
    corners: np.ndarray,
    starts: np.ndarray,
    edges: np.ndarray,
    most: int,
    least_cosine: float,
    targets: np.ndarray,
) -> int:
    """Merge the ends of the first edges that lie apart, keep the topology and turn no triangle over."""
    busy, seen = np.zeros(len(vertices), np.bool_), np.full(len(vertices), -1)
    middle, done = np.empty(3), 0
    for edge in range(len(edges)):
        if done == most or (done > 0 and edge > len(edges) // 4):
            break
        a, b = edges[edge, 0], edges[edge, 1]
        if busy[a] or busy[b]:
            continue
        for axis in range(3):
            middle[axis] = (vertices[a, axis] + vertices[b, axis]) / 2
        shared, upright = 0, True
        for end in (a, b):
            for place in range(starts[end], starts[end + 1]):
                p, q = _others(cells, corners[place])
                shared += seen[p] == edge
                seen[p] = edge
                if p != a + b - end and q != a + b - end:
                    before = _normal(vertices[end], vertices[p], vertices[q])
                    upright &= _cosine(before, _normal(middle, vertices[p], vertices[q])) > least_cosine
        if shared == 2 and upright:
            for end in (a, b):
                for place in range(starts[end], starts[end + 1]):
                    busy[_others(cells, corners[place])[0]] = True
            for axis in range(3):
                vertices[a, axis] = middle[axis]
            targets[b] = a
            done += 1
    return done


@kernel
def _flip_edges(vertices: np.ndarray, cells: np.ndarray, corners: np.ndarray, starts: np.ndarray) -> None:
    """Flip edges that lie apart and whose two opposite angles exceed a half turn."""
    busy = np.zeros(len(vertices), np.bool_)
    for corner in range(3 * len(cells)):
        c = cells[corner // 3, corner % 3]
        a, b = _others(cells, corner)
        if busy[a] or busy[b] or busy[c]:
            continue
        d, twin, joined = -1, -1, False
        for place in range(starts[b], starts[b + 1]):
            p, q = _others(cells, corners[place])
            if p == a:
                d, twin = q, corners[place] // 3
        if d < 0 or busy[d]:
            continue
        for place in range(starts[c], starts[c + 1]):
            joined |= _others(cells, corners[place])[0] == d
        pa, pb, pc, pd = vertices[a], vertices[b], vertices[c], vertices[d]
        if joined or c == d or _cosine_at(pc, pa, pb) + _cosine_at(pd, pa, pb) > -0.01:
            continue
        bend = _cosine(_normal(pc, pa, pb), _normal(pd, pb, pa))
        if _cosine(_normal(pc, pa, pd), _normal(pd, pb, pc)) > min(bend, 0.5):
            cells[corner // 3, (corner + 2) % 3] = d
            cells[twin, 0], cells[twin, 1], cells[twin, 2] = d, b, c
            busy[a] = busy[b] = busy[c] = busy[d] = True
