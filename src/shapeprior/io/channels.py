"""What a file's extra axis and missing spacing mean for a scan."""

from collections.abc import Sequence

import numpy as np

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.io.formats.stored import Stored

Spacing = float | Sequence[float] | np.ndarray | None

# Without a word from the file or the user, a longer fourth axis is taken for time.
MAX_UNDECLARED_CONTRASTS = 4
# JPEG's rounding can part the channels of a grey picture by this much.
_GREY_TOLERANCE = 2


def intensities(stored: Stored, expected: int | None) -> np.ndarray:
    """A scan's (channels, ...) voxels: palettes applied, alpha dropped, grey once, time series refused."""
    many = stored.channels > (expected or MAX_UNDECLARED_CONTRASTS)
    if stored.channels != expected and (stored.meaning == "time" or (stored.meaning == "volumes" and many)):
        raise InputError(
            f"it is a time series of {stored.channels} volumes; save the one to segment as a 3D file "
            "(or, if they are contrasts, each as CASE_0000, CASE_0001 and so on)"
        )
    voxels = stored.load()
    if stored.palette is not None:
        voxels = stored.palette.T[:, voxels[0]]
    return picture_channels(voxels, expected) if stored.meaning == "colour" else voxels


def picture_channels(voxels: np.ndarray, expected: int | None) -> np.ndarray:
    """Grey, grey and alpha, RGB or RGBA as one or three channels. Grey is repeated if colour is expected."""
    voxels = voxels[: 3 if len(voxels) >= 3 else 1]
    if len(voxels) == 3 and _is_grey(voxels):
        voxels = voxels[1:2].copy(order="K")
    return np.broadcast_to(voxels, (3, *voxels.shape[1:])) if expected == 3 else voxels


def _is_grey(colours: np.ndarray) -> bool:
    red, green, blue = colours
    if np.array_equal(red, green) and np.array_equal(green, blue):
        return True
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return colours.dtype == np.uint8 and spread.max() <= _GREY_TOLERANCE


def checked_spacing(spacing: Spacing, ndim: int) -> np.ndarray:
    """One positive step for each axis."""
    steps = np.atleast_1d(np.asarray(spacing, float))
    if steps.shape not in ((1,), (ndim,)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(
            f"the spacing {steps.tolist()} does not suit a {ndim}D scan; give one positive number, or {ndim}"
        )
    return np.broadcast_to(steps, ndim)


def with_spacing(grid: Grid, spacing: Spacing) -> Grid:
    """Calibrate a grid that is in pixels. A spacing that contradicts the file's own is refused."""
    if spacing is None:
        return grid
    steps = checked_spacing(spacing, grid.ndim)
    if not grid.calibrated:
        return Grid.regular(grid.shape, steps)
    if not np.allclose(steps, grid.spacing, rtol=1e-3):
        raise InputError(
            f"it states its own spacing, {grid.spacing.round(4).tolist()} mm, not {steps.tolist()}; "
            "leave out the spacing, which is for files that have none"
        )
    return grid
