"""The outer surface of the rib cage, as a depth below the skin (Hansen 2005, chapter 5).

The thesis searches from one point in the chest and fits a height. Searching along the skin's normals
and fitting a depth needs no such point, and holds however the middle lies or sags.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from shapeprior.carcass.piece import Piece
from shapeprior.carcass.skin import Skin
from shapeprior.carcass.stack import SOLID
from shapeprior.compiled import kernel
from shapeprior.errors import InputError
from shapeprior.geometry.curves import profiles, running_median
from shapeprior.geometry.rbf import RadialBasis

_RAY_SPACING, _STEP = 2, 0.5
_DEPTHS = np.arange(0, 170, _STEP)
_THICKEST_RIB, _THICKEST_LINING = 20.0, 30.0
_RIB_REACH = 25.0  # a slice further than this from any rib lies outside the rib cage
_WINDOW = 160.0  # the surface is fitted in overlapping stretches, so that time grows only with length
_CENTRES, _SLICE_SCALE, _SMOOTHING = 14.0, 0.6, 1e-3


@dataclass(frozen=True, eq=False)
class RibCage:
    """`depths` is (slices, mm along the skin); `ends` is (slices, 2), where the ribs begin and end.

    Beyond the ends the depth stays the same. `covered` marks the slices with ribs near.
    """

    depths: np.ndarray
    ends: np.ndarray
    covered: np.ndarray


def find_ribs(piece: Piece, skins: Sequence[Skin | None], reach: int) -> RibCage:
    along, pitch = np.arange(0, reach + 1, _RAY_SPACING), piece.stack.pitch
    hits = np.full((3, len(skins), len(along)), np.nan)
    soft = (piece.fat + piece.meat) / 2
    for k, skin in enumerate(skins):
        if skin is not None:
            rays = profiles(piece.voxels[k], piece.step, skin.points[along], skin.inward[along], _DEPTHS)
            hits[:, k] = _innermost_bone(rays, piece.bone, soft)
            hits[0, k] -= skin.wrinkles[along]
            hits[:, k, along > skin.length - 4] = np.nan
    slices, rays = np.nonzero(_rib_like(hits, along, pitch))
    points = np.column_stack([along[rays], slices * pitch, hits[0, slices, rays]])
    points = points[in_large_clusters(points * [1, min(1, 4 / pitch), 1], 8.0, 20.0)]
    if len(points) < 15 or np.ptp(points[:, 0]) < 40:
        raise InputError(
            "it shows no ribs under the skin, so the back cannot be cut out; for a boneless cut use --whole"
        )

    positions = pitch * np.arange(len(skins))
    ends, covered = _ends(points, len(skins), pitch)
    along = along[::2]
    depths = _surface(points[points[:, 0] % (2 * _RAY_SPACING) == 0], along, positions)
    millimetres = np.arange(reach + 1)
    result = np.empty((len(skins), reach + 1))
    for k, skin in enumerate(skins):
        wrinkles = 0 if skin is None else skin.wrinkles
        below_skin = np.interp(millimetres, along, depths[k]) + wrinkles
        result[k] = np.interp(np.clip(millimetres, *ends[k]), millimetres, below_skin)
    return RibCage(np.maximum(result, 1.0), ends, covered)


@kernel
def _innermost_bone(rays: np.ndarray, bone: float, soft: float) -> np.ndarray:
    """Per ray, of the bone next to the cavity: its outer depth, its thickness, and the flesh inside it."""
    found = np.full((3, len(rays)), np.nan)
    for n in range(len(rays)):
        ray, inner = rays[n], int(8 / _STEP)
        while inner < len(ray) - 1 and ray[inner] > SOLID:
            inner += 1
        last = inner
        while last > 0 and ray[last] < bone:
            last -= 1
        first = at = last
        while at > 0 and (first - at) * _STEP < 6:  # across marrow
            if ray[at] >= bone:
                first = at
            at -= 1
        if first * _STEP < 5:
            continue
        peak = first
        for at in range(first, min(first + int(3 / _STEP), inner)):
            if ray[at] > ray[peak]:
                peak = at
        level = (ray[peak] + soft) / 2
        while peak > first - 4 and ray[peak - 1] > level:
            peak -= 1
        found[0, n] = (peak - min((ray[peak] - level) / max(ray[peak] - ray[peak - 1], 1.0), 1.0)) * _STEP
        found[1, n], found[2, n] = (last + 1 - first) * _STEP, (inner - last) * _STEP
    return found


def _rib_like(hits: np.ndarray, along: np.ndarray, pitch: float) -> np.ndarray:
    """Which hits are on the crest of a rib, and not on its flank, the spine or a shoulder blade."""
    depth, thickness, lining = hits[0], np.nan_to_num(hits[1]), hits[2]
    spine = ((thickness > _THICKEST_RIB).mean(0) > 0.3) & (along < 70)
    likely = np.isfinite(depth) & (thickness <= _THICKEST_RIB) & (along > along[spine].max(initial=4) + 4)
    likely &= lining < _THICKEST_LINING
    if not likely.any():
        return likely
    likely &= lining < np.quantile(lining[likely], 0.3) + 8
    # A shoulder blade that lies on a rib makes one thick bone with it.
    likely &= thickness + lining < np.median((thickness + lining)[likely]) + 8
    nearby = ndimage.maximum_filter1d(thickness * likely, 2 * max(1, round(8 / pitch)) + 1, axis=0)
    return likely & (thickness >= 0.7 * nearby)


def in_large_clusters(points: np.ndarray, radius: float, extent: float) -> np.ndarray:
    """Which points belong to a chain of neighbours, within `radius`, that spans `extent` on the first axis.

    The thesis asks for a number of points, which depends on the sampling. A length does not.
    """
    first, second = KDTree(points).query_pairs(radius, output_type="ndarray").T
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(len(points),) * 2)
    count, cluster = sparse.csgraph.connected_components(links, directed=False)
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(low, cluster, points[:, 0])
    np.maximum.at(high, cluster, points[:, 0])
    return (high - low >= extent)[cluster]


def _ends(points: np.ndarray, count: int, pitch: float) -> tuple[np.ndarray, np.ndarray]:
    """The envelope of the first and last rib points along the scan, and the slices that it reaches."""
    slices, reach = np.rint(points[:, 1] / pitch).astype(int), max(1, round(_RIB_REACH / pitch))
    ends = []
    for sign in (1, -1):
        outermost = np.full(count, np.inf)
        np.minimum.at(outermost, slices, sign * points[:, 0])
        outermost = ndimage.minimum_filter1d(outermost, 2 * reach + 1)
        covered = np.isfinite(outermost)
        steady = running_median(outermost[covered], reach)
        ends.append(sign * np.interp(np.arange(count), np.flatnonzero(covered), steady))
    return np.column_stack(ends), covered


def _surface(points: np.ndarray, along: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The (positions, along) depths. Beyond the first and last rib they stay the same."""
    low, high = points[:, 1].min(), points[:, 1].max()
    positions = np.clip(positions, low, high)
    count = max(1, int(np.ceil(2 * (high - low) / _WINDOW)) - 1)
    span = max(2 * (high - low) / (count + 1), 1.0)
    across = np.arange(along[0], along[-1] + _CENTRES, _CENTRES)
    lengthwise = np.linspace(0, span, int(span * _SLICE_SCALE / _CENTRES) + 2)
    basis = RadialBasis(_lattice(across, lengthwise * _SLICE_SCALE))
    total, weight = np.zeros((len(positions), len(along))), np.zeros(len(positions))
    for start in low + span / 2 * np.arange(count):
        inside = points[(points[:, 1] >= start - 1e-6) & (points[:, 1] <= start + span + 1e-6)]
        if len(inside) < 5:
            continue
        coefficients = _envelope(
            basis, basis.at((inside[:, :2] - [0, start]) * [1, _SLICE_SCALE]), inside[:, 2]
        )
        share = np.maximum(span / 2 + 1 - np.abs(positions - start - span / 2), 0)
        near = share > 0
        wanted = np.clip(positions[near], inside[:, 1].min(), inside[:, 1].max()) - start
        fitted = basis.at(_lattice(along, wanted * _SLICE_SCALE)) @ coefficients
        total[near] += share[near, None] * fitted.reshape(-1, len(along))
        weight += share
    return total / np.maximum(weight, 1e-9)[:, None]


def _lattice(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.column_stack([axis.ravel() for axis in np.meshgrid(first, second)])


def _envelope(basis: RadialBasis, values: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """A fit that rests on the outermost points, and ignores the few that lie far off."""
    weights = np.ones(len(depths))
    for stiffness, tolerance in ((30, 4.0), (10, 3.0), (3, 2.5), (1, 2.0), (1, 2.0)):
        coefficients = basis.fit(values, depths, stiffness * _SMOOTHING, weights)
        deeper = depths - values @ coefficients
        weights = np.where(deeper > 0, 0.3, 1.0) / (1 + (deeper / tolerance) ** 2) ** 2
    return coefficients
