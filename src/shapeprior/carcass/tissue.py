"""What each voxel of the piece is: air, soft tissue, bone or rind; and soft tissue's own HU.

Blur mixes air, bone and rind into the voxels beside them, so that meat next to air looks like fat, and
fat next to bone like meat. Those voxels are corrected from the nearest that are clear of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeprior.carcass.levels import HOUNSFIELD
from shapeprior.carcass.piece import Piece
from shapeprior.carcass.stack import SOFT_RANGE, SOLID
from shapeprior.carcass.surface import SPACING, Outline, measure_edge
from shapeprior.compiled import kernel
from shapeprior.geometry.sampling import bounding_box

EMPTY, SOFT, BONE, RIND = 0, 1, 3, 4
_DARKENED, _BRIGHTENED = 1, 2
_LOWEST, _HIGHEST = SOFT_RANGE


@dataclass(frozen=True, eq=False)
class Tissues:
    """`kinds` and `bins` are like the piece's voxels; `bins` index `HOUNSFIELD`.

    `counts` is each slice's histogram of soft voxels. `blur` is the scan's, in mm.
    """

    kinds: np.ndarray
    bins: np.ndarray
    counts: np.ndarray
    blur: float


def find_tissues(piece: Piece, slices: Sequence[Sequence[Outline]]) -> Tissues:
    everywhere = [(k, loops[0]) for k, loops in enumerate(slices) if loops]
    with_rind = [
        (k, loop.points[loop.rind], loop.inward[loop.rind]) for k, loop in everywhere if loop.rind.sum() > 10
    ]
    rind, blur = measure_edge(piece, with_rind or [(k, loop.points, loop.inward) for k, loop in everywhere])
    pixel = abs(piece.step) / np.sqrt(2)
    # The measured blur includes that of reading between pixels.
    reach = float(
        np.clip(1.9 * np.sqrt(max(blur**2 - pixel**2 / 6, 0)) + 0.3 * pixel, 1.05 * pixel, 4 * pixel)
    )
    around = _offsets(piece.step, reach + 2.5 * pixel)
    beside = _offsets(piece.step, reach)
    kinds, bins = np.empty(piece.voxels.shape, np.uint8), np.zeros(piece.voxels.shape, np.uint16)
    counts = np.zeros((len(slices), len(HOUNSFIELD)), np.int64)
    for k, loops in enumerate(slices):
        pixels, disturbed = piece.voxels[k], np.zeros(piece.voxels.shape[1:], np.uint8)
        _threshold(pixels, piece.bone, kinds[k])
        _fill_marrow(kinds[k])
        for loop in loops:
            points, inward = loop.points[loop.rind], loop.inward[loop.rind]
            # The scan's mean thickness is the more precise, unless the rind is clearly thicker here.
            thickness = np.maximum(rind, loop.rind_depth[loop.rind] - 0.5)
            _stamp_rind(
                points, inward, piece.step, thickness, 0.6 * reach + piece.smoothing, kinds[k], disturbed
            )
        _mark_edges(kinds[k], beside, disturbed)
        _correct(pixels, disturbed, around, kinds[k], bins[k], counts[k])
    return Tissues(kinds, bins, counts, blur)


def _offsets(step: complex, radius: float) -> np.ndarray:
    """The (row, column, ring) of the pixels within a radius, nearest first. A ring is half a pixel wide."""
    most = int(radius / min(step.real, step.imag))
    rows, columns = np.mgrid[-most : most + 1, -most : most + 1].reshape(2, -1)
    distances = np.hypot(rows * step.imag, columns * step.real)
    order = np.argsort(distances, kind="stable")[1 : np.count_nonzero(distances <= radius)]
    return np.column_stack([rows, columns, (distances / abs(step) * 2.7).astype(int)])[order]


@kernel
def _threshold(pixels: np.ndarray, bone: float, kinds: np.ndarray) -> None:
    """Dense bone ends at half its height, so that its glow is not taken for more bone."""
    for row in range(pixels.shape[0]):
        for column in range(pixels.shape[1]):
            value = pixels[row, column]
            kinds[row, column] = SOFT if value > SOLID else EMPTY
            if value > bone and 0 < row < pixels.shape[0] - 1 and 0 < column < pixels.shape[1] - 1:
                above = max(pixels[row - 1, column], pixels[row + 1, column])
                if value > 0.4 * max(above, pixels[row, column - 1], pixels[row, column + 1]):
                    kinds[row, column] = BONE


def _fill_marrow(kinds: np.ndarray) -> None:
    if not (bone := kinds == BONE).any():
        return
    box = tuple(slice(part.start - 1, part.stop + 1) for part in bounding_box(bone))
    parts, count = ndimage.label(~bone[box])
    if count > 1:
        kinds[box][(parts > 1) & (kinds[box] == SOFT)] = BONE  # The first part is the one around all bone.


@kernel
def _stamp_rind(
    points: np.ndarray,
    inward: np.ndarray,
    step: complex,
    thicknesses: np.ndarray,
    glow: float,
    kinds: np.ndarray,
    disturbed: np.ndarray,
) -> None:
    for n in range(len(points)):
        x, y, thickness = points[n].real, points[n].imag, thicknesses[n]
        size = thickness + glow + SPACING
        for row in range(
            max(int((y - size) / step.imag), 0), min(int((y + size) / step.imag) + 1, len(kinds))
        ):
            for column in range(
                max(int((x - size) / step.real), 0), min(int((x + size) / step.real) + 1, kinds.shape[1])
            ):
                local = complex(column * step.real - x, row * step.imag - y) * inward[n].conjugate()
                if abs(local.imag) < 0.8 * SPACING and -1.5 < local.real < thickness + glow:
                    disturbed[row, column] |= _BRIGHTENED
                    if local.real < thickness and kinds[row, column] != EMPTY:
                        kinds[row, column] = RIND


@kernel
def _mark_edges(kinds: np.ndarray, offsets: np.ndarray, disturbed: np.ndarray) -> None:
    rows, columns = kinds.shape
    for row in range(1, rows - 1):
        for column in range(1, columns - 1):
            kind = kinds[row, column]
            if kind != EMPTY and kind != BONE:
                continue
            beside = kinds[row, column - 1] != kind or kinds[row, column + 1] != kind
            if beside or kinds[row - 1, column] != kind or kinds[row + 1, column] != kind:
                for n in range(len(offsets)):
                    y, x = row + offsets[n, 0], column + offsets[n, 1]
                    if 0 <= y < rows and 0 <= x < columns:
                        disturbed[y, x] |= _DARKENED if kind == EMPTY else _BRIGHTENED


@kernel
def _correct(
    pixels: np.ndarray,
    disturbed: np.ndarray,
    around: np.ndarray,
    kinds: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill `bins` and `counts`. Slivers with no clear voxel near are a bone's edge, or not meat at all."""
    rows, columns = kinds.shape
    for row in range(rows):
        for column in range(columns):
            if kinds[row, column] != SOFT:
                continue
            value, cause = float(pixels[row, column]), disturbed[row, column]
            if cause:
                total, found, ring = 0.0, 0, 0
                for n in range(len(around)):
                    if found and around[n, 2] > ring:
                        break
                    y, x = row + around[n, 0], column + around[n, 1]
                    if 0 <= y < rows and 0 <= x < columns and kinds[y, x] == SOFT and not disturbed[y, x]:
                        total, found, ring = total + pixels[y, x], found + 1, around[n, 2]
                if not found and cause & _DARKENED:
                    kinds[row, column] = EMPTY if cause == _DARKENED else BONE
                    continue
                clear = total / found if found else value
                value = min(value, clear) if cause == _BRIGHTENED else clear
            bins[row, column] = int(min(max(value, _LOWEST), _HIGHEST) - _LOWEST + 0.5)
            counts[bins[row, column]] += 1
