"""Ways to carry signed distances from outlined slices to those between them.

Each takes the (knots, rows, columns) distances, the rising heights of these knots, the heights wanted
between them and the pixel's size, all in millimetres, and returns the distances at those.
"""

from collections.abc import Callable

import numpy as np

Interpolation = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_CONSTRAINTS = 1200
_FAR_SHARE = 0.1


def monotone_cubic(
    values: np.ndarray, knots: np.ndarray, wanted: np.ndarray, pixel: np.ndarray | None = None
) -> np.ndarray:
    """Each value on a smooth curve that never leaves the range of its two neighbours.

    This is SciPy's PCHIP, as one matrix product in single precision, which is several times faster.
    """
    gaps = np.diff(knots).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    rates = np.diff(values, axis=0) / gaps
    slopes = np.concatenate([rates[:1], rates[1:], rates[-1:]])
    if len(gaps) > 1:
        early, late = 2 * gaps[1:] + gaps[:-1], gaps[1:] + 2 * gaps[:-1]
        agreement = np.maximum(rates[:-1] * rates[1:], 0) * (early + late)
        slopes[1:-1] = agreement / np.where(agreement > 0, early * rates[1:] + late * rates[:-1], 1)
        for end, inner in ((0, 1), (-1, -2)):
            slope = rates[end] + (rates[end] - rates[inner]) * (gaps[end] / (gaps[end] + gaps[inner]))
            slopes[end] = np.clip(slope, np.minimum(3 * rates[end], 0), np.maximum(3 * rates[end], 0))
    before, rows = np.searchsorted(knots, wanted) - 1, np.arange(len(wanted))
    gap = knots[before + 1] - knots[before]
    way = (wanted - knots[before]) / gap
    weights, rise = np.zeros((len(wanted), 2, len(knots)), np.float32), way * way * (3 - 2 * way)
    weights[rows, :, before] = np.column_stack([1 - rise, gap * way * (1 - way) ** 2])
    weights[rows, :, before + 1] = np.column_stack([rise, gap * way**2 * (way - 1)])
    return np.tensordot(weights, np.array([values, slopes]), 2)


def radial_basis(
    distances: np.ndarray, knots: np.ndarray, wanted: np.ndarray, pixel: np.ndarray
) -> np.ndarray:
    """The thesis's implicit surface: one function of space through points inside and outside the outlines.

    Most points lie beside the outlines. Far from them the function is free to do anything, so it is held
    within the range of the two neighbouring slices, and is needed only where that range nears zero.
    """
    from scipy.interpolate import RBFInterpolator

    near = np.abs(distances) < 1.6 * pixel.max()
    chosen = []
    for candidates, share in ((near, 1 - _FAR_SHARE), (~near, _FAR_SHARE)):
        indices = np.argwhere(candidates)
        chosen.append(
            indices[np.random.default_rng(0).permutation(len(indices))[: int(share * _CONSTRAINTS)]]
        )
    indices = np.concatenate(chosen)
    points = np.column_stack([knots[indices[:, 0]], indices[:, 1:] * pixel])
    function = RBFInterpolator(points, distances[tuple(indices.T)], kernel="cubic", degree=1)
    result, reach = monotone_cubic(distances, knots, wanted), 1.5 * pixel.max()
    for plane, height, before in zip(result, wanted, np.searchsorted(knots, wanted) - 1, strict=True):
        low, high = np.sort(distances[before : before + 2], axis=0)
        unsure = (low < reach) & (high > -reach)
        values = function(np.insert(np.argwhere(unsure) * pixel, 0, height, axis=1))
        plane[unsure] = np.clip(values, low[unsure], high[unsure])
    return result


FIELDS: dict[str, Interpolation] = {"cubic": monotone_cubic, "rbf": radial_basis}
