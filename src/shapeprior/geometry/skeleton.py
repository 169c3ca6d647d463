"""The central path of a plane shape, by the chordal axis (Hansen 2005, section 10.1)."""

import numpy as np
import shapely
from scipy import sparse


def chordal_axis(loop: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tree through a polygon: complex nodes, the shape's half width at each, and (links, 2) indices.

    Nodes are the midpoints of the chords of a constrained Delaunay triangulation, and a point in each
    triangle that ends a branch or joins three. That point is the centroid: the thesis's circumcentre
    can lie outside the shape.
    """
    valid = shapely.make_valid(shapely.polygons(np.column_stack([loop.real, loop.imag])), method="structure")
    polygon = max(shapely.get_parts(valid), key=shapely.area)
    triangles = shapely.get_coordinates(shapely.constrained_delaunay_triangles(polygon)) @ [1, 1j]
    vertices, corners = np.unique(triangles.reshape(-1, 4)[:, :3].ravel(), return_inverse=True)
    corners = corners.reshape(-1, 3)
    following = np.roll(corners, 1, axis=1)
    keys = np.minimum(corners, following) * len(vertices) + np.maximum(corners, following)
    edges, sides, uses = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
    sides = sides.reshape(-1, 3)
    first, second = vertices[edges // len(vertices)], vertices[edges % len(vertices)]
    is_chord = uses[sides] == 2
    sleeve = is_chord.sum(1) == 2
    owner, side = np.nonzero(is_chord & ~sleeve[:, None])
    spokes = np.column_stack([len(edges) + owner, sides[owner, side]])
    links = np.concatenate([sides[sleeve][is_chord[sleeve]].reshape(-1, 2), spokes])
    half = np.abs(first - second) / 2
    nodes = np.concatenate([(first + second) / 2, vertices[corners].mean(1)])
    return nodes, np.concatenate([half, half[sides].max(1)]), links


def longest_path(nodes: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The indices along a tree's longest path: the node farthest from any other is one of its ends."""
    if not len(links):
        return np.zeros(0, int)
    lengths = np.abs(nodes[links[:, 0]] - nodes[links[:, 1]]) + 1e-9
    tree = sparse.csr_array((lengths, links.T.astype(np.int32)), shape=(len(nodes),) * 2)
    end = links[0, 0]
    for _ in range(2):
        distances, previous = sparse.csgraph.dijkstra(tree, False, end, return_predecessors=True)
        end = np.where(np.isfinite(distances), distances, -1).argmax()
    path = [end]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return np.array(path)
