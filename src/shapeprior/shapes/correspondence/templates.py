"""The mesh that all cases share: a typical case's, warped to the middle of the population."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from shapeprior.geometry.boundary import boundary_mesh
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.mesh import Mesh
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.remeshing import FEWEST_POINTS, remesh
from shapeprior.shapes.correspondence.boundaries import Boundary, joined, topology, without_specks
from shapeprior.shapes.correspondence.warps import WarpBasis

_AVERAGE_VOXELS = 80_000


def usual_topology(boundaries: Sequence[Boundary]) -> dict[int, tuple[int, int] | None]:
    """For each label, the pieces and tunnels that most of its cases have, or None without a majority."""
    usual = {}
    for value in sorted({value for each in boundaries for value in each.topology}):
        counts = Counter(each.topology[value] for each in boundaries if value in each.topology)
        commonest, count = counts.most_common(1)[0]
        usual[value] = commonest if 2 * count > counts.total() else None
    return usual


def typical_case(boundaries: Sequence[Boundary]) -> int:
    """The case with the most labels, then the most usual topologies, then the most usual proportions."""
    usual = usual_topology(boundaries)
    spreads = np.sqrt([np.linalg.eigvalsh(np.cov(each.points.positions.T)) for each in boundaries])
    proportions = spreads / np.linalg.norm(spreads, axis=1, keepdims=True)
    oddness = np.linalg.norm(proportions - np.median(proportions, axis=0), axis=1)

    def rank(case: int) -> tuple[int, int, float]:
        own = boundaries[case].topology
        return -len(own), sum(own[value] != usual[value] for value in own), oddness[case]

    return min(range(len(boundaries)), key=rank)


def even_mesh(meshes: dict[int, Mesh], count: int) -> tuple[Mesh, np.ndarray]:
    """`count` evenly spread vertices, or more if the pieces need them, and the label value of each."""
    whole, values = joined(meshes)
    even = remesh(whole, max(count, fewest_points(whole)))
    return even, values[np.unique(whole.pieces, return_index=True)[1]][even.pieces]


def fewest_points(mesh: Mesh) -> int:
    return FEWEST_POINTS[mesh.ndim] * (int(mesh.pieces.max()) + 1)


def unit_frame(points: np.ndarray) -> Pose:
    """The upright pose in whose frame the points are centred and have an RMS radius of one."""
    return Pose(np.eye(points.shape[1]), float(np.sqrt(points.var(axis=0).sum())), points.mean(axis=0))


def average_mesh(
    value: int, cases: Sequence[tuple[LabelMap, Boundary, Pose, np.ndarray]], basis: WarpBasis
) -> Mesh:
    """A label's boundary in the average of the masks, seen through their poses and warps.

    Tunnels and scraps that only some cases have, as between thick slices, vanish in it.
    """
    extent = np.vstack(
        [pose.to_model(each.points.positions[each.points.labels == value]) for _, each, pose, _ in cases]
    )
    low, high = extent.min(axis=0) - 0.1, extent.max(axis=0) + 0.1
    step = (np.prod(high - low) / _AVERAGE_VOXELS) ** (1 / len(low))
    grid = Grid.regular(np.ceil((high - low) / step).astype(int) + 1, step, low)
    points = grid.points()
    functions, share = basis.at(points), np.zeros(len(points))
    for labels, _, pose, warp in cases:
        indices = labels.grid.to_index(pose.to_world(points + functions @ warp))
        share += ndimage.map_coordinates(labels.voxels == value, indices.T, float, 1, "grid-constant")
    # A threshold that keeps the volume also keeps thin parts, where no voxel has a majority.
    share = ndimage.gaussian_filter(share.reshape(grid.shape), 0.7)
    level = np.quantile(share, max(0.0, 1 - 1.1 * share.mean() / len(cases)))
    return without_specks(boundary_mesh(share >= level, grid))


def simpler(own: Mesh | None, average: Mesh) -> Mesh:
    """The average's mesh, unless it has broken up, as a sheet thinner than its voxels does."""
    if own is None:
        return average
    whole = average.cell_areas.sum() > 0.6 * own.cell_areas.sum()
    return average if whole and sum(topology(average)) <= sum(topology(own)) else own
