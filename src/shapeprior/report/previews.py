"""Outlines on a scan as inline SVG: a small grey picture, and paths along the voxels' faces."""

from collections.abc import Sequence

import numpy as np
import PIL.Image

from shapeprior.report.labels import colour
from shapeprior.report.page import picture_uri
from shapeprior.report.planes import Plane

_LARGEST_PICTURE = {1: 256, 3: 144}
_LARGEST_OUTLINE = 320
_SIDE_PLACES = ((5, 52), (95, 52), (50, 8), (50, 97))


def preview(planes: Sequence[Plane], values: Sequence[int]) -> str:
    """One square for each plane. The first label map is drawn in colour, and any other in white."""
    return "".join(_square(plane, values, _LARGEST_PICTURE[len(planes)]) for plane in planes)


def square(content: str, size: tuple[float, float], rows: float, columns: float, sides: str) -> str:
    """Fit a drawing of so many rows and columns, and this physical size, into a square with side marks."""
    width, height = (100 * length / max(size) for length in size)
    shift, stretch = (
        f"{50 - width / 2:.2f} {50 - height / 2:.2f}",
        f"{width / columns:.4f} {height / rows:.4f}",
    )
    marks = (
        f'<text x="{x}" y="{y}">{side}</text>' for side, (x, y) in zip(sides, _SIDE_PLACES, strict=False)
    )
    return (
        '<svg class="plane" viewBox="0 0 100 100">'
        f'<g transform="translate({shift})scale({stretch})">{content}</g>{"".join(marks)}</svg>'
    )


def _square(plane: Plane, values: Sequence[int], largest: int) -> str:
    picture = PIL.Image.fromarray(plane.grey)
    if max(picture.size) > largest:
        picture = picture.resize([min(size, largest) for size in picture.size], PIL.Image.Resampling.BILINEAR)
    down, across = (-(-size // _LARGEST_OUTLINE) for size in plane.grey.shape)
    rows, columns = plane.grey.shape[0] / down, plane.grey.shape[1] / across
    content = (
        f'<image width="{columns:g}" height="{rows:g}" preserveAspectRatio="none" '
        f'href="{picture_uri(picture, quality=65)}"/>'
    )
    for layer, labels in reversed(list(enumerate(plane.labels))):
        sampled = labels[down // 2 :: down, across // 2 :: across]
        framed = np.zeros(np.add(sampled.shape, 2), labels.dtype)
        framed[1:-1, 1:-1] = sampled
        for index, value in enumerate(values):
            if (mask := framed == value).any():
                content += f'<path stroke="{"#fff" if layer else colour(index)}" d="{_outline(mask)}"/>'
    return square(content, plane.size, rows, columns, plane.sides)


def _outline(mask: np.ndarray) -> str:
    """The path along the faces of a mask that has an empty frame one pixel wide."""
    path = ""
    for direction, lines in (("h", mask), ("v", mask.T)):
        faces = (lines[1:] != lines[:-1]).ravel()
        turns = np.flatnonzero(faces[1:] != faces[:-1])
        level, start = np.divmod(turns[::2], lines.shape[1])
        lengths = turns[1::2] - turns[::2]
        # Each run starts relative to the end of the one before, which keeps the numbers short.
        start[1:] -= start[:-1] + lengths[:-1]
        level[1:] -= level[:-1].copy()
        runs = np.array((start, level, lengths) if direction == "h" else (level, start, lengths))
        path += "M0 0" + f"m%d %d{direction}%d" * len(lengths) % tuple(runs.T.ravel().tolist())
    return path
