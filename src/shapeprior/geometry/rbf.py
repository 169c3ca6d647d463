"""Smooth functions through scattered points, such as those of the rib cage (Hansen 2005, section 3.4)."""

import numpy as np
from scipy.spatial.distance import cdist


def _thin_plate(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """r² log r, which the thesis prints as r log r."""
    squares = cdist(points, centres, "sqeuclidean")
    return squares * np.log(np.maximum(squares, 1e-60)) / 2


class RadialBasis:
    """A thin-plate kernel at each of the (centres, ndim), plus a linear function.

    With the data points as centres, a fit without smoothing interpolates. Fewer centres approximate.
    """

    def __init__(self, centres: np.ndarray) -> None:
        self._middle = centres.mean(0)
        self._scale = float(np.ptp(centres, axis=0).max()) or 1.0
        self._centres = (centres - self._middle) / self._scale
        # Kernel weights must hold no linear part, so they are kept in the null space of that condition.
        linear = np.column_stack([self._centres, np.ones(len(centres))])
        self._free = np.linalg.svd(linear)[0][:, np.linalg.matrix_rank(linear) :]
        energy = self._free.T @ _thin_plate(self._centres, self._centres) @ self._free
        self._energy = np.pad(energy, (0, linear.shape[1]))

    def at(self, points: np.ndarray) -> np.ndarray:
        """The (points, functions) values of the basis. Times coefficients, they give a function's values."""
        points = (points - self._middle) / self._scale
        return np.column_stack(
            [_thin_plate(points, self._centres) @ self._free, points, np.ones(len(points))]
        )

    def fit(
        self, basis: np.ndarray, values: np.ndarray, smoothing: float = 0.0, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """The coefficients that minimise weighted squared error plus `smoothing` times bending energy.

        `basis` is `at(points)`, which reweighted fits reuse. The energy is that of the function with its
        centres scaled to unit extent. Unlike (3.26), the condition on the weights holds exactly.
        """
        weighted = basis.T if weights is None else basis.T * weights
        normal = weighted @ basis + smoothing * self._energy
        # The ridge settles only what the points leave open, such as the slope across a single slice.
        normal[np.diag_indices_from(normal)] += 1e-14 * np.trace(normal)
        return np.linalg.solve(normal, weighted @ values)
