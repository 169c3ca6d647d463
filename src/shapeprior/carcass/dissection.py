"""Cutting one slice's back out, dividing it, and measuring the parts (Hansen 2005, section 1.5)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.carcass.loin import FAT_SITE, Loin
from shapeprior.carcass.skin import Skin
from shapeprior.carcass.tissue import BONE, EMPTY
from shapeprior.geometry.curves import coverage, unit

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


@dataclass(frozen=True, eq=False)
class Pixels:
    """Some of a slice's pixels, with the share of each that lies in the back, its rind, and the loin.

    `way` is 0 on the tail's first line and 3 at the back's end mark.
    """

    rows: np.ndarray
    columns: np.ndarray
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

    @property
    def _along(self) -> np.ndarray:
        return np.append(np.arange(0, self.length), self.length)

    def outline(self, depth: float = 0.0, overhang: float = 0.0) -> np.ndarray:
        """The back's polygon from `depth` below the skin, reaching `overhang` mm past the split line."""
        along = self._along
        ribs = np.maximum(np.interp(along, np.arange(len(self.ribs)), self.ribs), depth)
        outer, inner = self.skin.at(along, depth), self.skin.at(along, ribs)
        # Where the skin bulges, its normals cross above the ribs, and some end beyond the cut.
        beyond = np.minimum(
            ((inner - outer[-1]) / (knife := unit(inner[-1] - outer[-1]))).imag * self.skin.side, 0
        )
        inner = inner - 1j * knife * self.skin.side * beyond * (along > self.length - 70)
        past = overhang * (outer[0] - outer[5]) / abs(outer[0] - outer[5])
        return np.concatenate([[outer[0] + past], outer, inner[::-1], [inner[0] + past]])

    def dividing_lines(self) -> tuple[complex, complex, float]:
        """The first line's point on the skin, the lines' direction, and the signed distance between them."""
        start = complex(self.skin.at(self.loin_end))
        inward = complex(self.skin.at(self.loin_end, 1.0)) - start
        inward /= abs(inward)
        return start, inward, ((complex(self.skin.at(self.length)) - start) / inward).imag / 3

    def fat_probe(self) -> np.ndarray:
        return self.skin.at(FAT_SITE, np.array([0.0, self.loin.cover]))

    def pixels(self, step: complex, shape: tuple[int, ...]) -> Pixels:
        along = self._along
        band = np.concatenate([self.skin.at(along), self.skin.at(along, self.rind)[::-1]])
        flesh = self.outline(self.rind, _OVERHANG)
        lines = np.flatnonzero(self.loin.bounds[: int(self.loin_end) + 1, 1] > 0)
        top, bottom = self.loin.bounds[lines].T
        lines = lines + np.linspace(-1, 1, len(lines))  # the tips' partial volume
        loin = np.concatenate([self.skin.at(lines, top), self.skin.at(lines, bottom)[::-1]])

        both = np.concatenate([band, flesh])
        indices = np.array([both.imag / step.imag, both.real / step.real])
        low = np.clip(indices.min(1).astype(int) - 1, 0, np.subtract(shape, 1))
        size = tuple(np.clip(indices.max(1).astype(int) + 2, low + 1, shape) - low)
        corner = complex(low[1] * step.real, low[0] * step.imag)
        in_flesh, in_rind = (coverage(loop - corner, step, size) for loop in (flesh, band))
        in_loin = coverage(loin - corner, step, size) if len(loin) else np.zeros(size)
        chosen = np.nonzero(in_flesh + in_rind > 0)
        rows, columns = chosen[0] + low[0], chosen[1] + low[1]
        way = np.full(len(rows), -9.0)
        if self.has_tail:
            start, inward, gap = self.dividing_lines()
            way = (
                (rows * step.imag - start.imag) * inward.real
                - (columns * step.real - start.real) * inward.imag
            ) / gap
        return Pixels(rows, columns, in_flesh[chosen], in_rind[chosen], in_loin[chosen], way)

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
        pixels = self.pixels(step, kinds.shape)
        kind, value = kinds[pixels.rows, pixels.columns], bins[pixels.rows, pixels.columns]
        # Rind voxels that reach below the rind's true depth hold the lowest bin, which is fat.
        soft = pixels.flesh * ((kind != EMPTY) & (kind != BONE)) * pixel_area
        lean, fatty, rind = soft * meat[value], soft * fat[value], pixels.rind * pixel_area
        whole = lean + fatty + rind
        tails, parts = np.zeros(4), np.full(3, np.nan)
        if self.has_tail:
            per_pixel = abs(self.dividing_lines()[2]) / np.sqrt(pixel_area)
            beyond = np.clip(0.5 + (pixels.way - np.arange(3)[:, None]) * per_pixel, 0, 1)
            tails = np.append(beyond @ whole, 0)
            parts = 100 * np.diff(np.append(beyond @ lean, 0)) / np.minimum(np.diff(tails), -1e-9)
        back = float(whole.sum())
        figures = (back, tails[0], lean.sum(), fatty.sum(), self.loin.cover, *parts)
        others = (
            lean @ pixels.loin,
            self.loin.depth,
            self.loin_end,
            rind.sum(),
            100 * lean.sum() / max(back, 1e-9),
        )
        return dict(zip(MEASURES, map(float, figures + others), strict=True))
