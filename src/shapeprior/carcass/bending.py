"""How each slice's flank must bend to lie like that of a slice without sag (Hansen 2005, 10.2 and 10.3)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeprior.errors import InputError
from shapeprior.geometry.curves import arc_lengths, evenly_spaced, running_median, savitzky_golay, unit
from shapeprior.geometry.skeleton import chordal_axis, longest_path

_STATION = 8.0  # mm between the mesh's cross lines
_CLEARANCE = 5.0
_SHARPEST = 0.6  # radians; a sharper turn is no sag, and the slice follows its neighbours


@dataclass(frozen=True, eq=False)
class Flank:
    """The central path from the loin's edge to past the tip, and the mesh's half width along it.

    `loin` is the centre of the thick part, which stays where it is.
    """

    path: np.ndarray
    widths: np.ndarray
    loin: complex

    def mesh(self, bend: np.ndarray | None = None) -> np.ndarray:
        """The (triangles, 3) corners of a strip along the path, with each step turned by `bend`.

        Lengths along the path and widths across it are kept, and so is area.
        """
        steps = np.diff(self.path)
        if bend is not None:
            steps = steps * np.exp(1j * bend[: len(steps)])
        path = self.path[0] + np.append(0, np.cumsum(steps))
        across = 1j * unit(np.append(steps[0], steps) + np.append(steps, steps[-1])) * self.widths
        points = path[:, None] + across[:, None] * [-1, 0, 1]
        a, b, c, d = points[:-1, :-1], points[:-1, 1:], points[1:, :-1], points[1:, 1:]
        return np.concatenate([np.stack(corners, -1).reshape(-1, 3) for corners in ((a, b, c), (b, d, c))])


def find_flanks(outlines: Sequence[np.ndarray | None], split: complex) -> list[Flank | None]:
    """Each slice's flank, from about the same place as its neighbours'. None where nothing is long and thin.

    `split` is roughly where the skin meets the split line.
    """
    paths = {
        k: found
        for k, loop in enumerate(outlines)
        if loop is not None and (found := _central_path(loop, split))
    }
    edges = np.full(len(outlines), complex(np.nan, np.nan))
    for k, (path, half) in paths.items():
        loin = half[: len(half) // 2]
        edges[k] = path[np.flatnonzero(loin >= (loin.max() + min(np.median(half), loin.max())) / 2)[-1]]
    edges = running_median(edges.real, 5) + 1j * running_median(edges.imag, 5)
    return [
        _flank(np.asarray(loop), *paths[k], edges[k]) if k in paths else None
        for k, loop in enumerate(outlines)
    ]


def _central_path(outline: np.ndarray, split: complex) -> tuple[np.ndarray, np.ndarray] | None:
    """Points 2 mm apart from the split line, and the shape's half width at each."""
    nodes, halves, links = chordal_axis(evenly_spaced(np.append(outline, outline[0]), 6.0)[:-1])
    order = longest_path(nodes, links)
    if len(order) < 12:
        return None
    along = arc_lengths(nodes[order])
    even = np.arange(0, along[-1], 2.0)
    path, half = np.interp(even, along, nodes[order]), np.interp(even, along, halves[order])
    way = 1 if abs(path[0] - split) < abs(path[-1] - split) else -1
    return path[::way], ndimage.uniform_filter1d(half[::way], 9)


def _flank(outline: np.ndarray, path: np.ndarray, half: np.ndarray, edge: complex) -> Flank | None:
    first = max(1, int(np.abs(path - edge).argmin()))
    # At the tip the path veers into a corner, so it is cut short there and continued straight.
    usual = np.median(half[first:])
    last = len(path) - int(0.9 * usual) - 2
    if last - first < 25:
        return None
    flank = savitzky_golay(savitzky_golay(path[first:last], 31), 21, 1)
    flank = np.append(flank, flank[-1] + unit(flank[-1] - flank[-8]) * (3 * usual + 40))
    along = arc_lengths(flank)
    flank = np.interp(np.arange(0, along[-1], _STATION), along, flank)

    nearest = np.abs(outline[:, None] - flank).argmin(1)
    local = (outline - flank[nearest]) / unit(np.gradient(flank))[nearest]
    own = (nearest > 0) | ((local.real > -_STATION) & (np.abs(local.imag) < 1.5 * half[first]))
    own &= np.abs(outline - flank[nearest]) < np.abs(outline[:, None] - path[:first]).min(1) + 2 * _STATION
    widths = np.zeros(len(flank))
    np.maximum.at(widths, nearest[own], np.abs(local.imag[own]))
    count = nearest.max() + 3
    return Flank(
        flank[:count],
        ndimage.maximum_filter1d(widths, 5)[:count] + _CLEARANCE,
        complex(path[half[:first].argmax()]),
    )


def dropped(path: np.ndarray, reference: np.ndarray, side: float) -> np.ndarray:
    """The turn of each step of a path that falls onto a reference path, from a shared first point.

    The free part turns about the last contact, towards `side` (1 or -1), until it touches again. So it
    takes on the reference's overall curve but bridges its dents and keeps its own.
    """
    reference = reference - reference[0] + path[0]
    reference = np.append(
        reference, reference[-1] + (reference[-1] - reference[-2]) * np.arange(1, len(path) + 1)
    )
    path, turns, contact = path.copy(), np.zeros(len(path) - 1), 0
    while contact < len(path) - 1:
        free = path[contact + 1 :] - path[contact]
        ahead = reference[np.abs(reference - path[contact]).argmin() + 1 :] - path[contact]
        level = np.interp(np.abs(free), np.maximum.accumulate(np.abs(ahead)), ahead)
        angles = np.angle(level / free)
        touch = int((side * angles).argmin())
        path[contact + 1 :] = path[contact] + free * np.exp(1j * angles[touch])
        turns[contact:] += angles[touch]
        contact += touch + 1
    return turns


def find_bends(flanks: Sequence[Flank | None], reference: int | None) -> tuple[np.ndarray, int]:
    """The (slices, steps) turns, and the reference slice: by default the one that curls up the most."""
    found = {k: flank for k, flank in enumerate(flanks) if flank is not None}
    if len(found) < len(flanks) / 2:
        raise InputError(
            "its slices show no loin with a long flank; only a middle or a back can be straightened"
        )
    shared = int(np.median([len(flank.path) for flank in found.values()]) * 0.8)
    loin = unit(np.sum([flank.path[0] - flank.loin for flank in found.values()]))
    curl = np.full(len(flanks), np.nan)
    for k, flank in found.items():
        if len(flank.path) > shared:
            curl[k] = np.angle((flank.path[shared] - flank.path[0]) / loin)
    side = 1.0 if np.nanmedian(curl) >= 0 else -1.0
    if reference is None:
        reference = int(np.nanargmax(side * (running_median(curl, 2) + 0.01 * curl)))
    if reference not in found:
        raise InputError("the reference slice shows no loin with a flank; choose one through the middle")

    bends = np.full((len(flanks), max(len(flank.path) for flank in found.values())), np.nan)
    for k, flank in found.items():
        turns = savitzky_golay(dropped(flank.path, found[reference].path, side), 7, 1)
        if np.abs(np.diff(turns, prepend=0)).max() < _SHARPEST:
            bends[k] = np.pad(turns, (0, bends.shape[1] - len(turns)), "edge")
    steady = np.column_stack([running_median(column, 1) for column in bends.T])
    steady[[0, -1]] = np.where(np.isnan(bends), steady, bends)[[0, -1]]
    return np.nan_to_num(steady) * np.clip(np.arange(bends.shape[1]) / 3, 0, 1), reference
