"""Small charts as inline SVG, which cost a page far less time than a plotting library."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from shapeprior.report.labels import colour

_WIDTH, _HEIGHT = 360, 220
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 346, 8, 182


def histogram(values: ArrayLike, x_label: str, fill: str = "var(--accent)", y_label: str = "cases") -> Markup:
    """The distribution of the finite values."""
    finite = _finite(values)
    bins = int(np.clip(2 * math.sqrt(finite.size), 5, 40))
    counts, edges = np.histogram(finite, bins, _extent(finite, margin=0))
    return bars(edges, counts, x_label, y_label, fill)


def bars(
    edges: ArrayLike, heights: ArrayLike, x_label: str, y_label: str, fill: str = "var(--accent)"
) -> Markup:
    """One bar between each pair of neighbouring edges."""
    axes = _Axes(edges, np.append(heights, 0), x_label, y_label, from_zero=True)
    x, y = axes.x(edges), axes.y(heights)
    marks = "".join(
        f'<path d="M{left:.1f} {_BOTTOM}V{top:.1f}h{0.92 * (right - left):.1f}V{_BOTTOM}"/>'
        for left, right, top in zip(x, x[1:], y, strict=False)
    )
    return axes.around(f'<g fill="{escape(fill)}">{marks}</g>')


def scatter(
    x: ArrayLike,
    y: ArrayLike,
    x_label: str,
    y_label: str,
    names: Sequence[str] | None = None,
    fill: str | Sequence[str] = "var(--accent)",
    guides: Sequence[float] = (),
) -> Markup:
    """Points that show their name under the pointer, with a dashed level line at each of `guides`."""
    axes = _Axes(x, np.append(y, guides), x_label, y_label)
    across, up = axes.x(x), axes.y(y)
    fills = [fill] * len(across) if isinstance(fill, str) else fill
    marks = [_line(_LEFT, level, _RIGHT, level, "guide") for level in _finite(axes.y(guides))]
    marks += [
        f'<circle cx="{across[i]:.1f}" cy="{up[i]:.1f}" r="3.5" opacity=".8" fill="{escape(fills[i])}">'
        f"<title>{'' if names is None else escape(names[i])}</title></circle>"
        for i in np.flatnonzero(np.isfinite(across) & np.isfinite(up)).tolist()
    ]
    return axes.around("".join(marks))


def lines(x: ArrayLike, series: Mapping[str, ArrayLike], x_label: str, y_label: str) -> Markup:
    """One curve for each series, the nth in `colour(n)`. A value that is not finite leaves a gap."""
    axes = _Axes(x, np.array(list(series.values()), float), x_label, y_label)
    marks = []
    for index, (name, values) in enumerate(series.items()):
        across, up = axes.x(x), axes.y(values)
        drawn = np.isfinite(across) & np.isfinite(up)
        path = "".join(
            f"{'L' if i and drawn[i - 1] else 'M'}{across[i]:.1f} {up[i]:.1f}" for i in np.flatnonzero(drawn)
        )
        marks.append(f'<path d="{path}" stroke="{colour(index)}"><title>{escape(name)}</title></path>')
    return axes.around(f'<g fill="none" stroke-width="1.8">{"".join(marks)}</g>')


class _Axes:
    def __init__(self, x: ArrayLike, y: ArrayLike, x_label: str, y_label: str, from_zero: bool = False):
        self.x_extent, self.y_extent = _extent(_finite(x)), _extent(_finite(y))
        if from_zero:
            self.y_extent = (0.0, self.y_extent[1])
        self.x_label, self.y_label = escape(x_label), escape(y_label)
        self.counts = np.asarray(y).dtype.kind in "ui"

    def x(self, values: ArrayLike) -> np.ndarray:
        return _scaled(values, self.x_extent, _LEFT, _RIGHT)

    def y(self, values: ArrayLike) -> np.ndarray:
        return _scaled(values, self.y_extent, _BOTTOM, _TOP)

    def around(self, marks: str) -> Markup:
        parts = []
        for tick in _ticks(*self.y_extent, whole=self.counts):
            level = float(self.y(tick))
            parts.append(_line(_LEFT, level, _RIGHT, level, "rule"))
            parts.append(f'<text x="{_LEFT - 5}" y="{level + 4:.1f}" text-anchor="end">{tick:.7g}</text>')
        for tick in _ticks(*self.x_extent):
            parts.append(f'<text x="{self.x(tick):.1f}" y="{_BOTTOM + 15}">{tick:.7g}</text>')
        return Markup(
            f'<svg class="chart" viewBox="0 0 {_WIDTH} {_HEIGHT}" text-anchor="middle" role="img" '
            f'aria-label="{self.y_label} against {self.x_label}">{"".join(parts)}{marks}'
            f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 4}">{self.x_label}</text>'
            f'<text transform="translate(10 {(_TOP + _BOTTOM) / 2}) rotate(-90)">{self.y_label}</text></svg>'
        )


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return f'<path class="{kind}" d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}"/>'


def _finite(values: ArrayLike) -> np.ndarray:
    flat = np.asarray(values, float).ravel()
    return flat[np.isfinite(flat)]


def _extent(values: np.ndarray, margin: float = 0.05) -> tuple[float, float]:
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    flat = high - low <= 1e-6 * abs(high)
    room = (0.05 * abs(high) or 1.0) if flat else margin * (high - low)
    return low - room, high + room


def _scaled(values: ArrayLike, extent: tuple[float, float], start: float, end: float) -> np.ndarray:
    return start + (np.asarray(values, float) - extent[0]) * (end - start) / (extent[1] - extent[0])


def _ticks(low: float, high: float, whole: bool = False) -> list[float]:
    """Up to six round values."""
    least = max((high - low) / 5.5, 1.0 if whole else 0.0)
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
