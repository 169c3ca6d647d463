"""Filters that make the slices of any scan resemble those of an ordinary one, in noise and in blur."""

import numpy as np
from scipy import ndimage

_QUIET = 12.0  # HU
FINE_PIXEL = 1.2
"""In mm. Larger pixels no longer resolve the rind and the seams."""


def sharpened(pixels: np.ndarray, step: complex) -> np.ndarray:
    """Undo, to second order, the blur by which coarse pixels exceed fine ones.

    Left in, it fills the seams of fat between muscles and beside bone, and hides the rind.
    """
    for axis, size in enumerate((step.imag, step.real)):
        if size > FINE_PIXEL:
            gain = 0.2 * (1 - (FINE_PIXEL / size) ** 2)
            pixels = ndimage.correlate1d(pixels, [-gain, 1 + 2 * gain, -gain], axis)
    return pixels


def blurred(pixels: np.ndarray, width: float, step: complex) -> np.ndarray:
    """Air and bone get only enough blur to calm a sharp kernel's ringing, so that they hardly spread."""
    if not width:
        return pixels
    everywhere = min(width, 0.5 * abs(step) / np.sqrt(2))
    pixels = _gaussian(pixels, everywhere, step)
    if width > 1.01 * everywhere:
        soft, rest = ~grown((pixels < -400) | (pixels > 350), 1), np.sqrt(width**2 - everywhere**2)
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


def blur_needed(sample: np.ndarray, step: complex) -> tuple[float, float, np.ndarray]:
    """The noise in HU, the narrowest Gaussian in mm that quiets it, and the sample after that blur."""
    lag = max(2, round(2 / step.real))
    soft = ~grown((sample < -350) | (sample > 350), 2)
    pairs = soft[..., 2 * lag :] & soft[..., : -2 * lag]
    noises = []
    for width in np.array([0, 0.4, 0.5, 0.65, 0.75, 0.85, 1.0, 1.2]) * abs(step) / np.sqrt(2):
        quiet = blurred(sample, width, step)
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


def grown(mask: np.ndarray, times: int) -> np.ndarray:
    """Each slice dilated by a square. Shifts are many times faster than SciPy's general filter."""
    mask = mask.copy()
    for view in (mask, mask.swapaxes(-1, -2)) * times:
        view[..., 1:] |= view[..., :-1]
        view[..., :-1] |= view[..., 1:]
    return mask
