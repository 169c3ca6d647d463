"""The back through all slices, each supported by its neighbours, and the slices that are in doubt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.carcass.dissection import MEASURES, Cut
from shapeprior.carcass.loin import Loin, find_loin
from shapeprior.carcass.piece import Piece
from shapeprior.carcass.ribs import find_ribs
from shapeprior.carcass.skin import Skin, find_skins
from shapeprior.carcass.surface import Outline, measure_edge
from shapeprior.carcass.tissue import Tissues
from shapeprior.errors import InputError
from shapeprior.geometry.curves import profiles, running_median

NO_RIBS = "no ribs near"
_NEIGHBOURHOOD = 15.0  # mm along the scan, to either side
_MOST_LEAP = 0.15  # of the back's area, against the neighbours'


@dataclass(frozen=True, eq=False)
class Backs:
    """For each slice of the piece: its cut if it has one, its measures, and why it is in doubt, if it is."""

    cuts: list[Cut | None]
    measures: list[dict[str, float]]
    doubts: list[str]
    rind: float


def cut_backs(
    piece: Piece,
    slices: Sequence[Sequence[Outline]],
    tissues: Tissues,
    meat: np.ndarray,
    fat: np.ndarray,
    length: float,
) -> Backs:
    """`meat` and `fat` are the (slices, bins) shares of a classifier."""
    reach = 4 * int(max(length, 180) / 4) + 24
    skins = find_skins(piece, slices, reach)
    rind = _check_skin(piece, skins, length)
    cage = find_ribs(piece, skins, reach)
    loins: list[Loin | None] = [
        None
        if skin is None or skin.length < length
        else find_loin(meat[k].astype(np.float32)[tissues.bins[k]], piece.step, skin, cage.depths[k], rind)
        for k, skin in enumerate(skins)
    ]
    if not any(loins):
        raise InputError(
            "it shows no loin between the skin and the ribs; for other cuts than middles use --whole"
        )
    window = max(1, round(_NEIGHBOURHOOD / piece.stack.pitch))
    ends = _supported(np.array([np.nan if loin is None else loin.end for loin in loins]), window)

    # The short processes of the lumbar spine carry no surface out to the tail.
    ribbed = cage.covered & (cage.ends[:, 1] >= 0.7 * min(length, 180))
    cuts: list[Cut | None] = [None] * len(skins)
    measures, doubts = [], []
    for k, (skin, loin) in enumerate(zip(skins, loins, strict=True)):
        row = dict.fromkeys(MEASURES, np.nan)
        if skin is None:
            doubt = "no split line found"
        elif loin is None:
            doubt = "too little skin" if skin.length < length else "no loin found"
        else:
            cuts[k] = cut = Cut(skin, cage.depths[k], length, rind, loin, ends[k])
            row = cut.measure(
                piece.step, piece.stack.pixel_area, tissues.kinds[k], tissues.bins[k], meat[k], fat[k]
            )
            doubt = _doubt(piece, k, slices[k][0], cut) if ribbed[k] else NO_RIBS
        ribs = cage.ends[k] if cage.covered[k] else (np.nan, np.nan)
        measures.append(row | {"ribs_start_mm": float(ribs[0])})
        doubts.append(doubt)

    areas = np.array([row["back_area_mm2"] for row in measures])
    for k in np.flatnonzero(np.abs(areas / running_median(areas, max(2, window)) - 1) > _MOST_LEAP).tolist():
        doubts[k] = doubts[k] or "unlike its neighbours"
    return Backs(cuts, measures, doubts, rind)


def _check_skin(piece: Piece, skins: Sequence[Skin | None], length: float) -> float:
    """Refuse a cut with too little skin, and return the rind's thickness."""
    found = [(k, skin) for k, skin in enumerate(skins) if skin is not None]
    lengths = np.array([skin.length for _, skin in found])
    if np.mean(lengths >= length) < 0.25:
        raise InputError(
            f"it has {np.median(lengths):.0f} mm of skin from the split line, less than the back's "
            f"{length:g} mm; give a shorter --length, or use --whole"
        )
    back = slice(5, int(length))
    return measure_edge(piece, [(k, skin.points[back], skin.inward[back]) for k, skin in found])[0]


def _supported(values: np.ndarray, window: int) -> np.ndarray:
    """Each slice's own value where it agrees with its neighbours, and theirs where it does not."""
    usual = running_median(values, window)
    return np.where(np.abs(values - usual) <= 3, values, usual)


def _doubt(piece: Piece, index: int, outline: Outline, cut: Cut) -> str:
    along = np.arange(10, cut.length, 4)
    face = (outline.points - 1.5 * outline.inward)[np.abs(outline.points - cut.skin.points[0]) < cut.ribs[0]]
    if np.count_nonzero(~piece.was_scanned(index, np.concatenate([cut.skin.at(along, -1.0), face]))) > 8:
        return "leaves the field of view"
    outer = cut.skin.at(along, cut.rind + 2)
    across = cut.skin.at(along, cut.ribs[along.astype(int)] - 2) - outer
    values = profiles(piece.voxels[index], piece.step, outer, across, np.linspace(0, 1, 15))
    if np.mean(values < piece.fat - 90) > 0.05:
        return "air or streaks in the back"
    return "metal in the back" if np.any(values >= 2900) else ""
