"""Plane curves over slices. Points are complex, x + iy; a `step` is a pixel's size in the same form."""

from functools import cache

import numpy as np

from shapeprior.compiled import kernel

_SCANLINES = 4


def arc_lengths(points: np.ndarray) -> np.ndarray:
    return np.concatenate([[0.0], np.cumsum(np.abs(np.diff(points)))])


def evenly_spaced(points: np.ndarray, spacing: float) -> np.ndarray:
    """Evenly spaced points from the first to the last, about `spacing` apart."""
    along = arc_lengths(points)
    return np.interp(np.linspace(0, along[-1], max(2, round(along[-1] / spacing) + 1)), along, points)


def signed_area(loop: np.ndarray) -> float:
    """Positive where the inside lies to the left, that is along `1j * tangent`."""
    return float((loop[:-1].conj() * loop[1:]).imag.sum() + (loop[-1:].conj() * loop[:1]).imag.sum()) / 2


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.abs(vectors), 1e-12)


def savitzky_golay(values: np.ndarray, window: int, degree: int = 2) -> np.ndarray:
    """Local polynomial fits to `window` values (Savitzky and Golay), which keep slopes at the ends."""
    half = (min(window, len(values)) - 1) // 2
    if 2 * half <= degree:
        return values
    fit, window = _projection(half, degree), 2 * half + 1
    middle = np.convolve(values, fit[half], "valid")
    return np.concatenate([fit[:half] @ values[:window], middle, fit[half + 1 :] @ values[-window:]])


@cache
def _projection(half: int, degree: int) -> np.ndarray:
    powers = np.vander(np.linspace(-1, 1, 2 * half + 1), degree + 1)
    return powers @ np.linalg.pinv(powers)


def running_median(values: np.ndarray, reach: int) -> np.ndarray:
    """The median of the finite values within `reach` places; NaN where there are none."""
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(values, reach, constant_values=np.nan), 2 * reach + 1
    )
    ordered, count, rows = np.sort(windows), np.isfinite(windows).sum(1), np.arange(len(values))
    return (ordered[rows, np.maximum(count - 1, 0) // 2] + ordered[rows, count // 2]) / 2


def profiles(
    pixels: np.ndarray,
    step: complex,
    starts: np.ndarray,
    directions: np.ndarray | complex,
    distances: np.ndarray,
) -> np.ndarray:
    """A (rows, columns) picture read linearly along rays, as (rays, distances). Its edges continue."""
    pixels, starts = (
        np.require(pixels, np.int16 if pixels.dtype == np.int16 else np.float32, ["C", "W"]),
        np.require(starts, complex, ["C", "W"]),
    )
    return _profiles(
        pixels, complex(step), starts, np.full(starts.shape, directions, complex), np.array(distances, float)
    )


@kernel
def _profiles(
    pixels: np.ndarray, step: complex, starts: np.ndarray, directions: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    result = np.empty((len(starts), len(distances)), np.float32)
    last_row, last_column = pixels.shape[0] - 1, pixels.shape[1] - 1
    for n in range(len(starts)):
        x0, dx = starts[n].real / step.real, directions[n].real / step.real
        y0, dy = starts[n].imag / step.imag, directions[n].imag / step.imag
        for k in range(len(distances)):
            x = min(max(x0 + dx * distances[k], 0.0), last_column)
            y = min(max(y0 + dy * distances[k], 0.0), last_row)
            left, top = int(x), int(y)
            right, bottom = min(left + 1, last_column), min(top + 1, last_row)
            upper = pixels[top, left] + (x - left) * (pixels[top, right] - pixels[top, left])
            lower = pixels[bottom, left] + (x - left) * (pixels[bottom, right] - pixels[bottom, left])
            result[n, k] = upper + (y - top) * (lower - upper)
    return result


def first_fall(values: np.ndarray, level: float, distances: np.ndarray) -> np.ndarray:
    """Where each row first falls from `level` or above to below it, by linear interpolation; else NaN."""
    falls = (values[:, :-1] >= level) & (values[:, 1:] < level)
    rows, at = np.arange(len(values)), falls.argmax(1)
    before, after = values[rows, at], values[rows, at + 1]
    way = (before - level) / np.maximum(before - after, 1e-9)
    return np.where(falls[rows, at], distances[at] + way * (distances[at + 1] - distances[at]), np.nan)


def coverage(loop: np.ndarray, step: complex, shape: tuple[int, ...]) -> np.ndarray:
    """The share of each pixel that a polygon covers. Where it crosses itself, reversed loops are empty."""
    x, y = loop.real / step.real + 0.5, (loop.imag / step.imag + 0.5) * _SCANLINES - 0.5
    return _coverage(x, y, -np.sign(signed_area(loop)) / _SCANLINES, shape[0], shape[1])


@kernel
def _coverage(x: np.ndarray, y: np.ndarray, weight: float, rows: int, columns: int) -> np.ndarray:
    cover = np.zeros((rows, columns + 2), np.float32)
    for n in range(len(x)):
        x0, y0, x1, y1 = x[n - 1], y[n - 1], x[n], y[n]
        change = weight if y1 > y0 else -weight
        for line in range(
            max(int(np.ceil(min(y0, y1))), 0), min(int(np.ceil(max(y0, y1))), rows * _SCANLINES)
        ):
            at = min(max(x0 + (line - y0) * (x1 - x0) / (y1 - y0), 0.0), columns)
            cover[line // _SCANLINES, int(at)] += change * (1 - at + int(at))
            cover[line // _SCANLINES, int(at) + 1] += change * (at - int(at))
    for row in range(rows):
        total = 0.0
        for column in range(columns):
            total += cover[row, column]
            cover[row, column] = min(total, 1.0) if total > 1e-4 else 0.0
    return cover[:, :columns]
