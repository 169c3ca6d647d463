"""The meat in a scan, without board, rails and table."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeprior.carcass.board import Board, find_boards
from shapeprior.carcass.levels import HOUNSFIELD, tissue_peaks
from shapeprior.carcass.stack import AIR, SOFT_RANGE, Stack, as_hounsfield
from shapeprior.errors import InputError
from shapeprior.geometry.grid import Box
from shapeprior.geometry.sampling import bounding_box

_COARSE_PIXEL, _THINNEST_MEAT, _QUIET, _FLESH = 2.1, 5.0, 12.0, -350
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


def find_piece(stack: Stack, denoise: bool = True) -> Piece:
    """Isolate the meat. With `denoise`, a noisy scan is blurred until it is as quiet as a smooth one."""
    boards = find_boards(stack)
    down, across = (max(1, int(_COARSE_PIXEL / size)) for size in (stack.step.imag, stack.step.real))
    coarse = np.array([_darkest(_cleared(stack, boards, k), down, across) for k in range(len(stack.voxels))])
    rough = _flesh(coarse, np.array([down * stack.step.imag, across * stack.step.real]))
    keep = _grown(rough, 2)
    small = bounding_box(keep)
    box = (
        small[0],
        *(slice(n * part.start, n * part.stop) for n, part in zip((down, across), small[1:], strict=True)),
    )
    rough, keep = rough[small], keep[small]

    def isolated(index: int) -> np.ndarray:
        pixels = _cleared(stack, boards, box[0].start + index)[box[1:]]
        kept = keep[index].repeat(down, 0).repeat(across, 1)
        result = np.full(np.add(pixels.shape, 2 * MARGIN), AIR, np.float32)
        np.copyto(
            result[MARGIN:-MARGIN, MARGIN:-MARGIN], pixels, where=kept[: len(pixels), : pixels.shape[1]]
        )
        return result

    sample = np.array([isolated(k) for k in np.unique((np.arange(0.5, 5) * len(keep) / 5).astype(int))])
    noise, blur, quiet = _blur_needed(sample, stack.step)
    soft = np.rint(quiet[(quiet > SOFT_RANGE[0]) & (quiet < SOFT_RANGE[1])]).astype(int)
    fat, meat, _ = tissue_peaks(np.bincount(soft - SOFT_RANGE[0], minlength=len(HOUNSFIELD)))
    voxels = np.empty((len(keep), *sample.shape[1:]), np.int16)
    for index in range(len(keep)):
        voxels[index] = np.rint(_blurred(isolated(index), blur * denoise, stack.step))
    return Piece(stack, box, voxels, rough, (down, across), fat, meat, noise, blur * denoise)


def _cleared(stack: Stack, boards: list[Board], index: int) -> np.ndarray:
    pixels = as_hounsfield(stack.voxels[index])
    for board in boards:
        board.remove(pixels, index)
    return pixels


def _darkest(pixels: np.ndarray, down: int, across: int) -> np.ndarray:
    """Each block's lowest value, so that a narrow gap between skin and table stays open."""
    for size in (down, across):
        blocks = pixels[::size].copy(order="K")
        for start in range(1, size):
            part = pixels[start::size]
            np.minimum(blocks[: len(part)], part, out=blocks[: len(part)])
        pixels = blocks.T
    return pixels.astype(np.int16)


def _grown(mask: np.ndarray, times: int) -> np.ndarray:
    """Each slice dilated by a square. Shifts are many times faster than SciPy's general filter."""
    mask = mask.copy()
    for view in (mask, mask.swapaxes(-1, -2)) * times:
        view[..., 1:] |= view[..., :-1]
        view[..., :-1] |= view[..., 1:]
    return mask


def _flesh(coarse: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """The thick solids that hold both fat and meat. Rails and boards are of one material."""
    radius = max(1, round((_THINNEST_MEAT / pixel.mean() - 1) / 2))
    thick = _grown(~_grown(coarse < _FLESH, radius), radius)
    if not thick.any():
        raise InputError("it shows no meat, only air and thin objects; give a CT scan of a cut")
    box = bounding_box(thick)
    parts, count = ndimage.label(thick[box])
    inner = ~_grown(~thick[box], 1)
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


def _blurred(pixels: np.ndarray, width: float, step: complex) -> np.ndarray:
    """Air and bone get only enough blur to calm a sharp kernel's ringing, so that they hardly spread."""
    if not width:
        return pixels
    everywhere = min(width, 0.5 * abs(step) / np.sqrt(2))
    pixels = _gaussian(pixels, everywhere, step)
    if width > 1.01 * everywhere:
        soft, rest = ~_grown((pixels < -400) | (pixels > 350), 1), np.sqrt(width**2 - everywhere**2)
        np.divide(_gaussian(pixels * soft, rest, step), _gaussian(soft, rest, step), out=pixels, where=soft)
    return pixels


def _gaussian(pixels: np.ndarray, width: float, step: complex) -> np.ndarray:
    """A few taps as shifted sums, several times faster than SciPy's filter. Slices have air all round."""
    values = pixels.astype(np.float32).ravel()
    for size, stride in ((step.real, 1), (step.imag, pixels.shape[-1])):
        taps = np.exp(-0.5 * (np.arange(round(2.5 * width / size) + 1) * size / width) ** 2)
        result = values.copy()
        for shift, tap in enumerate((taps[1:] / (2 * taps.sum() - 1)).tolist(), 1):
            change = tap * (values[shift * stride :] - values[: -shift * stride])
            result[: -shift * stride] += change
            result[shift * stride :] -= change
        values = result
    return values.reshape(pixels.shape)


def _blur_needed(sample: np.ndarray, step: complex) -> tuple[float, float, np.ndarray]:
    """The noise in HU, the narrowest Gaussian in mm that quiets it, and the sample after that blur."""
    lag = max(2, round(2 / step.real))
    soft = ~_grown((sample < -350) | (sample > 350), 2)
    pairs = soft[..., 2 * lag :] & soft[..., : -2 * lag]
    noises = []
    for width in np.array([0, 0.4, 0.5, 0.65, 0.75, 0.85, 1.0, 1.2]) * abs(step) / np.sqrt(2):
        quiet = _blurred(sample, width, step)
        changes = np.abs(quiet[..., 2 * lag :] - 2 * quiet[..., lag:-lag] + quiet[..., : -2 * lag])[pairs]
        # The lower quartile, as anatomy adds large differences; for normal noise it is 0.78 deviations.
        noises.append(_lower_quartile(changes) / 0.7805)
        if noises[-1] <= _QUIET or width > 1.0:
            break
    return noises[0], width, quiet


def _lower_quartile(changes: np.ndarray) -> float:
    """Interpolated within whole HU, as most scans hold whole numbers."""
    below = np.cumsum(np.bincount(np.rint(changes).astype(int), minlength=1))
    return float(np.interp(changes.size / 4, [0, *below], [0, *(np.arange(len(below)) + 0.5)]))
