"""Grading one scan: the back's measures, and the composition of the whole cut."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shapeprior.carcass.backs import NO_RIBS, Backs, cut_backs
from shapeprior.carcass.calibration import Calibration
from shapeprior.carcass.classifiers import Adaptive, Classifier
from shapeprior.carcass.dissection import MEASURES
from shapeprior.carcass.levels import Levels
from shapeprior.carcass.loin import FAT_SITE
from shapeprior.carcass.piece import Piece, find_piece
from shapeprior.carcass.stack import stack_of
from shapeprior.carcass.surface import outlines
from shapeprior.carcass.tissue import BONE, EMPTY, RIND, SOFT, Tissues, find_tissues
from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap

DENSITIES = {"meat": 1.04, "fat": 0.95, "bone": 1.40, "rind": 1.10}
"""Nominal, in g/ml."""

FAT, MEAT, LOIN = 1, 2, 5
_TISSUES = {FAT: "fat", MEAT: "meat", RIND: "rind"}
_PARTS = {10: "loin part", 20: "tail 1", 30: "tail 2", 40: "tail 3"}
LABEL_NAMES = {
    **_TISSUES,
    BONE: "bone",
    **{
        part + tissue: f"{where} {what}"
        for part, where in _PARTS.items()
        for tissue, what in _TISSUES.items()
    },
    10 + LOIN: "loin",
}
"""The units give the tissue, and the tens the part of the back."""

_MANY_DOUBTS, _FEW_RIBS = 0.2, 0.6
_MOST_BLUR = 2.0  # mm


@dataclass(frozen=True)
class GradingOptions:
    """`length` is the back's, in mm along the skin. With None, the cut is only weighed, not dissected."""

    length: float | None = 180.0
    classifier: Classifier = field(default_factory=Adaptive)
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        if self.length is not None and not FAT_SITE < self.length <= 1000:
            raise InputError(
                f"the back's length is {self.length:g}; give millimetres, more than the {FAT_SITE} at which "
                "fat is measured and at most 1000"
            )
        if self.calibration is not None:
            self.calibration.check_use(self.classifier.name, self.length)


@dataclass(frozen=True, eq=False)
class Grade:
    """What grading found in one scan. `meat` and `fat` are each slice's shares at each bin of HU."""

    grid: Grid
    options: GradingOptions
    piece: Piece
    tissues: Tissues
    levels: Levels
    meat: np.ndarray
    fat: np.ndarray
    backs: Backs | None

    @cached_property
    def _areas(self) -> dict[str, np.ndarray]:
        """Each slice's area of each tissue, over the whole cut."""
        counts = self.tissues.counts
        meat, fat = (counts * self.meat).sum(1), (counts * self.fat).sum(1)
        bone, rind = (
            np.array([np.count_nonzero(kinds == kind) for kinds in self.tissues.kinds])
            for kind in (BONE, RIND)
        )
        pixels = meat, fat, bone + np.maximum(counts.sum(1) - meat - fat, 0), rind
        return {
            name: self.piece.stack.pixel_area * count for name, count in zip(DENSITIES, pixels, strict=True)
        }

    @cached_property
    def slices(self) -> list[dict[str, float | str]]:
        """The rows of slices.csv. A measure that could not be taken is NaN."""
        rows: list[dict[str, float | str]] = []
        for k, position in enumerate(self.piece.positions):
            back = self.backs.measures[k] | {"doubt": self.backs.doubts[k]} if self.backs else {}
            whole = {f"whole_{name}_area_mm2": float(areas[k]) for name, areas in self._areas.items()}
            levels = {"fat_hu": float(self.levels.fat[k]), "meat_hu": float(self.levels.meat[k])}
            rows.append({"z_mm": float(position), **back, **whole, **levels})
        return rows

    @cached_property
    def used(self) -> list[int]:
        """The slices behind the means: those beyond doubt or, if there are none, all that were cut."""
        if self.backs is None:
            return list(range(len(self.meat)))
        sure = [k for k, doubt in enumerate(self.backs.doubts) if not doubt]
        return sure or [k for k, cut in enumerate(self.backs.cuts) if cut]

    @cached_property
    def means(self) -> dict[str, float | str]:
        """The row of grades.csv: the back's measures as means over slices, then the whole cut's."""
        row: dict[str, float | str] = {}
        if self.backs:
            for name in MEASURES:
                values = np.array([self.backs.measures[k][name] for k in self.used])
                row[name] = float(np.nanmean(values)) if np.isfinite(values).any() else np.nan
        volumes = {
            name: float(areas.sum() * self.piece.stack.pitch / 1000) for name, areas in self._areas.items()
        }
        masses = {name: volume * DENSITIES[name] / 1000 for name, volume in volumes.items()}
        row |= {"volume_ml": sum(volumes.values())} | {
            f"{name}_volume_ml": size for name, size in volumes.items()
        }
        row |= {"mass_kg": sum(masses.values())} | {f"{name}_mass_kg": mass for name, mass in masses.items()}
        row["lean_pct"] = 100 * masses["meat"] / sum(masses.values())
        if self.options.calibration:
            row |= self.options.calibration.apply(row)
        row |= self.levels.summary() | {
            "noise_hu": self.piece.noise,
            "classifier": self.options.classifier.name,
        }
        if self.backs and self.options.length:
            row |= {"rind_thickness_mm": self.backs.rind, "back_length_mm": self.options.length}
        return row | {"slices": len(self.meat), "slices_used": len(self.used)}

    @cached_property
    def message(self) -> str:
        """Why the case should be checked; empty if it need not be."""
        reasons = []
        if not self.levels.distinct and self.options.classifier.adapts:
            reasons.append("fat and meat do not show as two peaks, as in frozen meat or a cut of one tissue")
        if self.backs:
            doubts, count = Counter(filter(None, self.backs.doubts)), len(self.meat)
            # A middle runs on past its last rib, which is no fault unless little else is left.
            ribless = doubts[NO_RIBS]
            if doubts.total() - ribless > _MANY_DOUBTS * (count - ribless) or ribless > _FEW_RIBS * count:
                causes = ", ".join(f"{doubt} ({times})" for doubt, times in doubts.most_common())
                reasons.append(f"{doubts.total()} of {count} slices are doubtful: {causes}")
            if np.mean([not cut.has_tail for cut in self.backs.cuts if cut]) > _MANY_DOUBTS:
                reasons.append("the loin reaches the back's end, which leaves no tail")
            if self.tissues.blur > _MOST_BLUR:
                reasons.append("the scan is too blurred to show the seams of fat; use smaller pixels")
        if self.options.calibration:
            reasons += self.options.calibration.doubts(self.means)
        return "; ".join(reasons)

    @property
    def status(self) -> str:
        return "check" if self.message else "ok"

    def slice_labels(self, index: int) -> np.ndarray:
        """One slice of the piece, in the values of `LABEL_NAMES`."""
        kinds, meat, fat = self.tissues.kinds[index], self.meat[index], self.fat[index]
        by_bin = np.where(meat >= 0.5, MEAT, np.where(meat + fat > 0.5, FAT, BONE)).astype(np.uint8)
        labels = np.where(kinds == SOFT, by_bin[self.tissues.bins[index]], kinds)
        if self.backs and (cut := self.backs.cuts[index]):
            box, flesh, rind, loin, way = cut.regions(self.piece.step, labels.shape)
            tissue = labels[box]
            inside = (flesh + rind >= 0.5) & (tissue != EMPTY) & (tissue != BONE)
            part = np.clip(np.floor(way), -1, 2).astype(int) + 2
            tissue = np.where(rind >= 0.5, RIND, np.where(tissue == RIND, FAT, tissue))
            tissue[(tissue == MEAT) & (loin >= 0.5) & (part == 1)] = LOIN
            labels[box][inside] = (10 * part + tissue)[inside]
        return labels

    def piece_labels(self) -> np.ndarray:
        return np.array([self.slice_labels(index) for index in range(len(self.meat))])

    def label_map(self) -> LabelMap:
        """Tissues and parts on the scan's own grid."""
        return LabelMap(self.grid, self.piece.on_scan_grid(self.piece_labels()), LABEL_NAMES)


def grade_scan(image: Image, options: GradingOptions | None = None) -> Grade:
    """Grade a CT scan in Hounsfield units, however it lies."""
    options = options or GradingOptions()
    piece = find_piece(stack_of(image), restore=options.classifier.adapts)
    slices = [outlines(piece, index) for index in range(len(piece.voxels))]
    if not any(slices):
        raise InputError("the meat in it is under 2 cm² in every slice; check the spacing and its unit")
    tissues = find_tissues(piece, slices)
    levels = Levels.of(tissues.counts)
    meat, fat = (
        np.broadcast_to(shares, tissues.counts.shape) for shares in options.classifier.shares(levels)
    )
    backs = None if options.length is None else cut_backs(piece, slices, tissues, meat, fat, options.length)
    return Grade(image.grid, options, piece, tissues, levels, meat, fat, backs)
