"""From signed distances to soft occupancies that sum to one."""

from collections.abc import Callable

import numpy as np

from shapeprior.compiled import kernel


def occupancy(
    distances: np.ndarray, softness: float
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The (points, 1 + labels) shares of background and labels, and the pullback of a gradient in them.

    A label's claim falls smoothly from 1 to 0 within `softness` either side of its outline. Where claims add
    up to more than one, the excess counts as background, which pushes overlapping shapes apart (Hansen 2005,
    13.15). Unlike the thesis's product of claims, this lets two labels touch at no cost.
    """
    distances = np.ascontiguousarray(distances, float)
    shares, slopes, totals = _shares(distances, softness)
    return shares, lambda gradient: _pull_back(np.ascontiguousarray(gradient, float), shares, slopes, totals)


@kernel
def _shares(distances: np.ndarray, softness: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, labels = distances.shape
    shares, slopes, totals = np.empty((count, 1 + labels)), np.empty((count, labels)), np.empty(count)
    for n in range(count):
        total = 0.0
        for label in range(labels):
            depth = min(max(-distances[n, label] / softness, -1.0), 1.0)
            shares[n, 1 + label] = 0.5 + depth * (0.75 - 0.25 * depth * depth)
            slopes[n, label] = 0.75 * (depth * depth - 1) / softness
            total += shares[n, 1 + label]
        totals[n], shares[n, 0] = total, max(1 - total, 0.0)
        if total > 1:
            shares[n, 0] = min(total - 1, 1.0)
            for label in range(labels):
                shares[n, 1 + label] *= (1 - shares[n, 0]) / total
    return shares, slopes, totals


@kernel
def _pull_back(
    gradient: np.ndarray, shares: np.ndarray, slopes: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    result = np.empty_like(slopes)
    for n in range(len(slopes)):
        # What a growing claim displaces, and how much of it the label keeps.
        displaced, kept = gradient[n, 0], 1.0
        if totals[n] >= 2:
            displaced, kept = 0.0, 0.0
        elif totals[n] > 1:
            displaced, kept = -gradient[n, 0], 2 / totals[n] - 1
            for label in range(1, shares.shape[1]):
                displaced += gradient[n, label] * shares[n, label] * 2 / (totals[n] * (2 - totals[n]))
        for label in range(slopes.shape[1]):
            result[n, label] = (kept * gradient[n, 1 + label] - displaced) * slopes[n, label]
    return result
