"""The loin, followed through the meat profile along the skin (Hansen 2005, chapter 6)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeprior.carcass.skin import Skin
from shapeprior.compiled import kernel
from shapeprior.geometry.curves import first_fall, profiles

FAT_SITE = 60
"""Where fat thickness is measured, in mm along the skin from the split line."""

_STEP = 0.5


@dataclass(frozen=True, eq=False)
class Loin:
    """`bounds` is (mm along the skin, 2): the depths between which it lies, equal where it does not.

    `end` is along the skin. `cover` is the fat thickness at `FAT_SITE`. All are in mm.
    """

    bounds: np.ndarray
    end: float
    depth: float
    cover: float


def find_loin(meat: np.ndarray, step: complex, skin: Skin, ribs: np.ndarray, rind: float) -> Loin | None:
    """From one slice's shares of meat, and the ribs' depth along its skin.

    The thesis ends the loin where the drop of all meat on the scan lines ends. Counting only the meat
    that continues the loin keeps the muscles over and beside it out of that profile.
    """
    depths = np.arange(0, ribs.max() + 2, _STEP)
    strip = profiles(meat, step, skin.points, skin.inward, depths)
    strip *= (depths > rind + 1.5 * (rind > 0)) & (depths < ribs[:, None])
    # A core of meat, wider than any seam or sheet, somewhere over the first ribs.
    core = ndimage.uniform_filter(strip[:110:2, ::4], (11, 9), mode="constant")
    core += 0.01 * strip[:110:2].sum(1, keepdims=True) * _STEP * (strip[:110:2, ::4] > 0.5)
    core *= strip[:110:2, ::4] > 0.5
    along, level = np.unravel_index(core.argmax(), core.shape)
    if core[along, level] < 0.2:
        return None
    along = 2 * int(along)
    bounds, thickness = _follow(strip, along, 4 * int(level))
    # The drop ends where the profile lies lowest under a gentle slope.
    beyond = thickness[along:] + thickness.max() / 150 * np.arange(len(strip) - along)
    end = along + int(beyond.argmin())
    site = strip[FAT_SITE - 1 : FAT_SITE + 2].mean(0, keepdims=True)
    cover = first_fall(-site, -0.5, depths)[0]
    return Loin(
        bounds * _STEP,
        end - 0.5 * (thickness[end] == 0),
        float(thickness[: end + 1].max() * _STEP),
        float(cover if np.isfinite(cover) else ribs[FAT_SITE]),
    )


@kernel
def _follow(strip: np.ndarray, start: int, level: int) -> tuple[np.ndarray, np.ndarray]:
    """From a point in the muscle outwards, each line's meat within the span of the line before."""
    bounds, thickness, last = np.zeros((len(strip), 2)), np.zeros(len(strip)), strip.shape[1] - 1
    for direction in (1, -1):
        line, top, bottom, slack = start, level, level, last
        while 0 <= line < len(strip):
            while top <= bottom and strip[line, top] < 0.5:
                top += 1
            while bottom > top and strip[line, bottom] < 0.5:
                bottom -= 1
            if top > bottom:
                break
            highest, lowest = max(top - slack, 1), min(bottom + slack, last - 1)
            while top > highest and strip[line, top - 1] >= 0.5:
                top -= 1
            while bottom < lowest and strip[line, bottom + 1] >= 0.5:
                bottom += 1
            thickness[line] = strip[line, max(top - 2, 0) : bottom + 3].sum()
            bounds[line, 0], bounds[line, 1] = top - 2, bottom + 2
            line, slack = line + direction, 3
    return bounds, thickness
