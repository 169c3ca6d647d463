"""From the numbers in a mask file to whole-number labels."""

import numpy as np

from shapeprior.errors import InputError
from shapeprior.geometry.image import nonzero_values
from shapeprior.io.limits import check_label_count
from shapeprior.io.masks.colours import as_colours, has_colours

# Scaled storage leaves labels this far from whole numbers.
_ROUNDING = 0.25


def whole_labels(voxels: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Labels in the smallest unsigned type. NaN is background.

    A mask with soft edges is refused, unless `threshold` says from which value on it is the object.
    """
    if voxels.dtype == bool:
        return voxels.astype(np.uint8)
    if voxels.dtype.kind not in "uif":
        raise InputError(f"its values are {voxels.dtype}; save labels as whole numbers")
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
    values = nonzero_values(voxels)
    whole = np.rint(values.astype(float))
    # Rounding may mend values, but many values that round to one are a soft edge or probabilities.
    fractional = np.abs(values - whole).max(initial=0) > _ROUNDING
    if threshold is not None and (fractional or len(values) > 1):
        return _thresholded(voxels, threshold)
    if fractional or _has_soft_edges(voxels, np.unique(whole[whole != 0])):
        top = 255 if has_colours(voxels) else float(values.max())
        raise InputError(
            f"it has {len(values)} values that fade into each other, as in a scan, or in a mask that was "
            f"smoothed, resized or saved as JPEG; if it shows one object, give --threshold {top / 2:.3g}, "
            "and otherwise export it again without smoothing"
        )
    check_label_count(len(np.unique(whole)))
    if whole.min(initial=0) < 0 or whole.max(initial=0) >= 2**32:
        raise InputError(
            f"its values run from {whole.min():.0f} to {whole.max():.0f}; "
            "use 0 for background and positive numbers below 2³² for labels"
        )
    dtype = np.min_scalar_type(int(whole.max(initial=0)))
    return (np.rint(voxels) if voxels.dtype.kind == "f" else voxels).astype(dtype, copy=False)


def _thresholded(voxels: np.ndarray, threshold: float) -> np.ndarray:
    if voxels.dtype.kind != "f" and has_colours(voxels):
        voxels = as_colours(voxels).max(0)
    inside = voxels >= threshold
    if inside.all() or not inside.any():
        raise InputError(
            f"its values run from {voxels.min():.4g} to {voxels.max():.4g}, so a threshold of {threshold:g} "
            "outlines nothing; give one between them"
        )
    return inside * np.uint8(255 if voxels.max() > 127 else 1)


def _has_soft_edges(voxels: np.ndarray, values: np.ndarray) -> bool:
    """Whether most values never fill a region, as the greys along a blurred edge do not.

    Consecutive small numbers are labels even then: they may be thin layers.
    """
    if len(values) < 4 or (values[-1] < 32 and values[0] > 0):
        return False
    plane = np.argsort(voxels.shape)[-2:]
    voxels = np.moveaxis(voxels, plane, (0, 1))
    centre = voxels[1:-1, 1:-1]
    solid = centre != 0
    for neighbour in (voxels[:-2, 1:-1], voxels[2:, 1:-1], voxels[1:-1, :-2], voxels[1:-1, 2:]):
        solid &= centre == neighbour
    found, totals = np.unique(voxels[voxels != 0], return_counts=True)
    filled, counts = np.unique(centre[solid], return_counts=True)
    regions = np.count_nonzero(counts >= 0.1 * totals[np.searchsorted(found, filled)])
    return bool(len(found) - regions >= 3 and regions < len(found) / 2)
