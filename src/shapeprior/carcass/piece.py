"""The meat in a scan, without board, rails and table."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeprior.carcass.filters import blur_needed, blurred, grown, sharpened
from shapeprior.carcass.levels import HOUNSFIELD, tissue_peaks
from shapeprior.carcass.stack import AIR, SOFT_RANGE, Stack, spread_slices
from shapeprior.carcass.support import cleared, find_supports
from shapeprior.errors import InputError
from shapeprior.geometry.grid import Box
from shapeprior.geometry.sampling import bounding_box

_COARSE_PIXEL, _THINNEST_MEAT, _FLESH = 2.1, 5.0, -350
MARGIN = 3
"""The pixels of air around each slice of a piece."""


@dataclass(frozen=True, eq=False)
class Piece:
    """`voxels` is `stack.voxels[box]` in HU, with all but the meat turned to air and a `MARGIN` added.

    `rough` marks the blocks of `strides` pixels that lie in the meat. `fat` and `meat` are typical HU,
    `noise` is the scan's own in HU, and `smoothing` the width in mm of the Gaussian that quieted it.
    """

    stack: Stack
    box: Box
    voxels: np.ndarray
    rough: np.ndarray
    strides: tuple[int, int]
    fat: float
    meat: float
    noise: float
    smoothing: float

    @property
    def step(self) -> complex:
        return self.stack.step

    @property
    def bone(self) -> float:
        """The HU above which there is bone."""
        return max(self.meat + 85, 130)

    @property
    def positions(self) -> np.ndarray:
        return self.stack.positions[self.box[0]]

    def on_scan_grid(self, labels: np.ndarray, empty: float = 0) -> np.ndarray:
        """An array like `voxels`, put where it belongs in the scan as it was given."""
        whole = np.full(self.stack.grid.shape, empty, labels.dtype)
        whole[self.box] = labels[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
        return self.stack.turn.undo(whole)

    def from_scan_grid(self, labels: np.ndarray) -> np.ndarray:
        return np.pad(self.stack.turn.apply(labels)[self.box], [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)])

    def was_scanned(self, index: int, points: np.ndarray) -> np.ndarray:
        """Whether points of a slice lie in the field of view, not beyond the picture or in its padding."""
        pixels = self.stack.voxels[self.box[0].start + index]
        rows = np.rint(points.imag / self.step.imag).astype(int) + self.box[1].start - MARGIN
        columns = np.rint(points.real / self.step.real).astype(int) + self.box[2].start - MARGIN
        inside = (rows >= 0) & (rows < pixels.shape[0]) & (columns >= 0) & (columns < pixels.shape[1])
        return inside & (pixels[rows * inside, columns * inside] > -1900)


def find_piece(stack: Stack, restore: bool = True) -> Piece:
    """Isolate the meat. With `restore`, a coarse scan is sharpened and a noisy one blurred."""
    supports = find_supports(stack)
    down, across = (max(1, int(_COARSE_PIXEL / size)) for size in (stack.step.imag, stack.step.real))
    coarse = np.array([_darkest(cleared(stack, supports, k), down, across) for k in range(len(stack.voxels))])
    rough = _flesh(coarse, np.array([down * stack.step.imag, across * stack.step.real]))
    keep = grown(rough, 2)
    small = bounding_box(keep)
    box = (
        small[0],
        *(slice(n * part.start, n * part.stop) for n, part in zip((down, across), small[1:], strict=True)),
    )
    rough, keep = rough[small], keep[small]

    def isolated(index: int) -> np.ndarray:
        pixels = cleared(stack, supports, box[0].start + index)[box[1:]]
        kept = keep[index].repeat(down, 0).repeat(across, 1)
        result = np.full(np.add(pixels.shape, 2 * MARGIN), AIR, np.float32)
        np.copyto(
            result[MARGIN:-MARGIN, MARGIN:-MARGIN], pixels, where=kept[: len(pixels), : pixels.shape[1]]
        )
        return result

    sample = np.array([isolated(k) for k in spread_slices(len(keep))])
    noise, blur, quiet = blur_needed(sample, stack.step)
    soft = np.rint(quiet[(quiet > SOFT_RANGE[0]) & (quiet < SOFT_RANGE[1])]).astype(int)
    fat, meat, _ = tissue_peaks(np.bincount(soft - SOFT_RANGE[0], minlength=len(HOUNSFIELD)))
    voxels = np.empty((len(keep), *sample.shape[1:]), np.int16)
    for index in range(len(keep)):
        pixels = isolated(index)
        voxels[index] = np.rint(
            blurred(sharpened(pixels, stack.step), blur, stack.step) if restore else pixels
        )
    return Piece(stack, box, voxels, rough, (down, across), fat, meat, noise, blur * restore)


def _darkest(pixels: np.ndarray, down: int, across: int) -> np.ndarray:
    """Each block's lowest value, so that a narrow gap between skin and table stays open."""
    for size in (down, across):
        blocks = pixels[::size].copy(order="K")
        for start in range(1, size):
            part = pixels[start::size]
            np.minimum(blocks[: len(part)], part, out=blocks[: len(part)])
        pixels = blocks.T
    return pixels.astype(np.int16)


def _flesh(coarse: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """The thick solids that hold both fat and meat. Rails and boards are of one material."""
    radius = max(1, round((_THINNEST_MEAT / pixel.mean() - 1) / 2))
    thick = grown(~grown(coarse < _FLESH, radius), radius)
    if not thick.any():
        raise InputError("it shows no meat, only air and thin objects; give a CT scan of a cut")
    box = bounding_box(thick)
    parts, count = ndimage.label(thick[box])
    inner = ~grown(~thick[box], 1)
    owners, values = parts[inner], coarse[box][inner]
    fat = np.bincount(owners[(values > -200) & (values < -35)], minlength=count + 1)
    meat = np.bincount(owners[(values > 0) & (values < 120)], minlength=count + 1)
    score = np.minimum(fat, meat) + 0.02 * meat + 0.001 * fat
    if not score.any():
        raise InputError("nothing in it is as dense as fat or meat; give a CT scan in Hounsfield units")
    # Further pieces count if they are sizeable and about as mixed as the first.
    mixed = score / np.maximum(np.bincount(owners, minlength=count + 1), 1)
    thick[box] = ((score > 0.1 * score.max()) & (mixed > 0.5 * mixed[score.argmax()]))[parts]
    return thick
