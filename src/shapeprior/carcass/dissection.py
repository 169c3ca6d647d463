"""Cutting one slice's back out, dividing it, and measuring the parts (Hansen 2005, section 1.5)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shapeprior.carcass.loin import FAT_SITE, Loin
from shapeprior.carcass.skin import Skin
from shapeprior.carcass.tissue import BONE, EMPTY
from shapeprior.compiled import kernel
from shapeprior.geometry.curves import coverage, unit
from shapeprior.geometry.grid import Box

MEASURES = (
    "back_area_mm2",
    "tail_area_mm2",
    "meat_area_mm2",
    "fat_area_mm2",
    "fat_thickness_mm",
    "tail1_meat_pct",
    "tail2_meat_pct",
    "tail3_meat_pct",
    "loin_area_mm2",
    "loin_depth_mm",
    "loin_end_mm",
    "rind_area_mm2",
    "back_meat_pct",
)
_OVERHANG = 30.0  # the split face may lean this far out from the perpendicular
_SHORTEST_TAIL = 3.0


class Regions(NamedTuple):
    """Within a `box` of the slice, the share of each pixel in the back below its rind, the rind and the loin.

    `way` is 0 on the tail's first line and 3 at the back's end mark.
    """

    box: Box
    flesh: np.ndarray
    rind: np.ndarray
    loin: np.ndarray
    way: np.ndarray


@dataclass(frozen=True, eq=False)
class Cut:
    """The knife's lines in one slice. `ribs` holds the rib surface's depth at each mm along the skin."""

    skin: Skin
    ribs: np.ndarray
    length: float
    rind: float
    loin: Loin
    loin_end: float

    @property
    def has_tail(self) -> bool:
        return self.length - self.loin_end >= _SHORTEST_TAIL

    @cached_property
    def _along(self) -> np.ndarray:
        return np.append(np.arange(0, self.length), self.length)

    def outline(self, depth: float = 0.0, overhang: float = 0.0) -> np.ndarray:
        """The back's polygon from `depth` below the skin, reaching `overhang` mm past the split line."""
        along = self._along
        ribs = np.maximum(np.interp(along, np.arange(len(self.ribs)), self.ribs), depth)
        outer, inner = self.skin.at(along, depth), self.skin.at(along, ribs)
        # Where the skin bulges, its normals cross above the ribs, and some end beyond the cut.
        knife = unit(self.skin.at(self.length, 1.0) - self.skin.at(self.length))
        beyond = np.minimum(((inner - outer[-1]) / knife).imag * self.skin.side, 0)
        inner = inner - 1j * knife * self.skin.side * beyond * (along > self.length - 70)
        past = overhang * (outer[0] - outer[5]) / abs(outer[0] - outer[5])
        return np.concatenate([[outer[0] + past], outer, inner[::-1], [inner[0] + past]])

    @cached_property
    def dividing_lines(self) -> tuple[complex, complex, float]:
        """The first line's point on the skin, the lines' direction, and the signed distance between them."""
        start = complex(self.skin.at(self.loin_end))
        inward = complex(self.skin.at(self.loin_end, 1.0)) - start
        inward /= abs(inward)
        return start, inward, ((complex(self.skin.at(self.length)) - start) / inward).imag / 3

    def fat_probe(self) -> np.ndarray:
        return self.skin.at(FAT_SITE, np.array([0.0, self.loin.cover]))

    def regions(self, step: complex, shape: tuple[int, ...]) -> Regions:
        along = self._along
        band = np.concatenate([self.skin.at(along), self.skin.at(along, self.rind)[::-1]])
        flesh = self.outline(self.rind, _OVERHANG)
        lines = np.flatnonzero(self.loin.bounds[: int(self.loin_end) + 1, 1] > 0)
        top, bottom = self.loin.bounds[lines].T
        places = lines + np.linspace(-1, 1, len(lines))  # the tips' partial volume
        loin = np.concatenate([self.skin.at(places, top), self.skin.at(places, bottom)[::-1]])

        both = np.concatenate([band, flesh])
        indices = np.array([both.imag / step.imag, both.real / step.real])
        low = np.clip(indices.min(1).astype(int) - 1, 0, np.subtract(shape, 1))
        size = tuple(np.clip(indices.max(1).astype(int) + 2, low + 1, shape) - low)
        corner = complex(low[1] * step.real, low[0] * step.imag)
        covers = (coverage(loop - corner, step, size) for loop in (flesh, band, loin))
        way = np.full(size, -np.inf)
        if self.has_tail:
            start, inward, gap = self.dividing_lines
            down = np.arange(size[0]) * step.imag + (corner - start).imag
            across = np.arange(size[1]) * step.real + (corner - start).real
            way = np.subtract.outer(down * (inward.real / gap), across * (inward.imag / gap))
        return Regions(tuple(map(slice, low, low + size)), next(covers), next(covers), next(covers), way)

    def measure(
        self,
        step: complex,
        pixel_area: float,
        kinds: np.ndarray,
        bins: np.ndarray,
        meat: np.ndarray,
        fat: np.ndarray,
    ) -> dict[str, float]:
        """`MEASURES`, from the slice's tissues and the shares of meat and fat at each bin."""
        box, *regions = self.regions(step, kinds.shape)
        pixels_across = abs(self.dividing_lines[2]) / np.sqrt(pixel_area)
        sums = _sums(*regions, pixels_across, kinds[box].copy(), bins[box].copy(), np.array([meat, fat]))
        (lean, fatty, rind, loin), tail, tail_lean = pixel_area * sums
        parts = 100 * np.diff(tail_lean) / np.minimum(np.diff(tail), -1e-9) if self.has_tail else [np.nan] * 3
        back = lean + fatty + rind
        figures = (back, tail[0], lean, fatty, self.loin.cover, *parts)
        others = (loin, self.loin.depth, self.loin_end, rind, 100 * lean / max(back, 1e-9))
        return dict(zip(MEASURES, map(float, figures + others), strict=True))


@kernel
def _sums(
    flesh: np.ndarray,
    rind: np.ndarray,
    loin: np.ndarray,
    way: np.ndarray,
    pixels_across: float,
    kinds: np.ndarray,
    bins: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """In pixels: meat, fat, rind and loin; then all, and the meat, beyond each dividing line."""
    sums = np.zeros((3, 4))
    for row in range(flesh.shape[0]):
        for column in range(flesh.shape[1]):
            # Voxels of rind that reach below the back's rind hold the lowest bin, which is fat.
            soft = 0.0 if kinds[row, column] == EMPTY or kinds[row, column] == BONE else flesh[row, column]
            meat, fat = soft * shares[0, bins[row, column]], soft * shares[1, bins[row, column]]
            sums[0, 0] += meat
            sums[0, 1] += fat
            sums[0, 2] += rind[row, column]
            sums[0, 3] += meat * loin[row, column]
            for line in range(3 if way[row, column] > -1 else 0):
                beyond = min(max(0.5 + (way[row, column] - line) * pixels_across, 0.0), 1.0)
                sums[1, line] += beyond * (meat + fat + rind[row, column])
                sums[2, line] += beyond * meat
    return sums
