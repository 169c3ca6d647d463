"""Slices of a graded scan with the cuts drawn in."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from shapeprior.carcass.dissection import Cut
from shapeprior.carcass.grade import FAT, LOIN, MEAT, Grade
from shapeprior.carcass.tissue import BONE, RIND

LINE_COLOURS = {"back": "#ffd23c", "dividing lines": "#35e08a", "fat thickness": "#ff5a4d"}
TISSUE_COLOURS = {"meat": "#d8483c", "fat": "#f2dfa0", "rind": "#4f9be8", "bone": "#ffffff"}
_WINDOW, _WIDTH, _BORDER = (-250, 300), 640, 22.0


def shown_slices(grade: Grade, count: int = 3) -> list[int]:
    """Slices spread over those that were used, and one that was in doubt if many were."""
    shown = {grade.used[int((n + 0.5) * len(grade.used) / count)] for n in range(count)}
    if grade.backs and grade.message and (left_out := sorted(set(range(len(grade.meat))) - set(grade.used))):
        shown = {*sorted(shown)[: count - 1], left_out[len(left_out) // 2]}
    return sorted(shown)


def slice_pictures(grade: Grade, indices: Sequence[int]) -> list[Image.Image]:
    """Pictures of one size and scale: the back and its surroundings, or the whole piece's tissues."""
    step, (rows, columns) = grade.piece.step, grade.piece.voxels.shape[1:]
    cuts = [grade.backs.cuts[index] if grade.backs else None for index in indices]
    low, high = -step / 2, complex(columns * step.real, rows * step.imag) - step / 2
    if all(cuts):
        points = np.concatenate([cut.outline() for cut in cuts if cut])
        low = complex(points.real.min(), points.imag.min()) - _BORDER * (1 + 1j)
        high = complex(points.real.max(), points.imag.max()) + _BORDER * (1 + 1j)
    span = high - low
    scale = 2 * _WIDTH / max(span.real, span.imag)  # drawn twice as large, for smooth lines
    size = 2 * round(span.real * scale / 2), 2 * round(span.imag * scale / 2)
    box = [
        part
        for corner in (low, high)
        for part in (corner.real / step.real + 0.5, corner.imag / step.imag + 0.5)
    ]
    pictures = []
    for index, cut in zip(indices, cuts, strict=True):
        picture = Image.fromarray(_colours(grade, index))
        picture = picture.transform(size, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR)
        pen = ImageDraw.Draw(picture)
        for name, line in _lines(cut) if cut else ():
            placed = (line - low) * scale
            pen.line(list(zip(placed.real, placed.imag, strict=True)), LINE_COLOURS[name], 4, "curve")
        doubt = grade.backs.doubts[index] if grade.backs else ""
        caption = f"z = {grade.piece.positions[index]:.0f} mm" + (f": {doubt}" if doubt else "")
        pen.text((14, 10), caption, "white", ImageFont.load_default(34), stroke_width=3, stroke_fill="black")
        pictures.append(picture.reduce(2))
    return pictures


def side_by_side(pictures: Sequence[Image.Image]) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(picture) for picture in pictures]))


def _colours(grade: Grade, index: int) -> np.ndarray:
    grey = np.interp(grade.piece.voxels[index], _WINDOW, (0, 255))[..., None].repeat(3, -1)
    if grade.backs is None:
        palette = np.zeros((LOIN, 3))
        for value, colour in zip((MEAT, FAT, RIND, BONE), TISSUE_COLOURS.values(), strict=True):
            palette[value] = list(bytes.fromhex(colour[1:]))
        grey = (grey + palette[grade.slice_labels(index)]) / 2
    return grey.astype(np.uint8)


def _lines(cut: Cut) -> Iterator[tuple[str, np.ndarray]]:
    outline = cut.outline()
    yield "back", np.append(outline, outline[0])
    if cut.has_tail:
        back = shapely.make_valid(shapely.polygons(np.column_stack([outline.real, outline.imag])))
        start, inward, gap = cut.dividing_lines
        for number in range(3):
            ends = start + inward * (1j * gap * number + np.array([-80, 160]))
            for part in shapely.get_parts(back & shapely.linestrings(ends.real, ends.imag)):
                if part.length:
                    yield "dividing lines", shapely.get_coordinates(part) @ [1, 1j]
    yield "fat thickness", cut.fat_probe()
