"""Piecewise-affine maps between two meshes with the same triangles (Hansen 2005, section 3.3.1)."""

import numpy as np

from shapeprior.compiled import kernel


def piecewise_affine(target: np.ndarray, source: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For each pixel, the point of `source` that goes there; NaN outside the `target` triangles.

    Both are (triangles, 3) corners. All points are column + i row.
    """
    origins = np.full(shape, complex(np.nan, np.nan))
    _fill(np.ascontiguousarray(target, complex), np.ascontiguousarray(source, complex), origins)
    return origins


@kernel
def _fill(target: np.ndarray, source: np.ndarray, origins: np.ndarray) -> None:
    for n in range(len(target)):
        a, b, c = target[n, 0], target[n, 1], target[n, 2]
        area = ((b - a).conjugate() * (c - a)).imag
        if abs(area) < 1e-9:
            continue
        top, bottom = int(min(a.imag, b.imag, c.imag)), int(max(a.imag, b.imag, c.imag)) + 1
        left, right = int(min(a.real, b.real, c.real)), int(max(a.real, b.real, c.real)) + 1
        for row in range(max(top, 0), min(bottom, origins.shape[0])):
            for column in range(max(left, 0), min(right, origins.shape[1])):
                way = complex(column, row) - a
                u, v = (way.conjugate() * (c - a)).imag / area, ((b - a).conjugate() * way).imag / area
                if u >= -1e-9 and v >= -1e-9 and u + v <= 1 + 1e-9:
                    origins[row, column] = (1 - u - v) * source[n, 0] + u * source[n, 1] + v * source[n, 2]
