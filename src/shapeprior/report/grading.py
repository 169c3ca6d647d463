"""The page of a graded batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shapeprior.carcass.grade import Grade
from shapeprior.carcass.levels import HOUNSFIELD
from shapeprior.report import charts
from shapeprior.report.grading_pictures import LINE_COLOURS, TISSUE_COLOURS
from shapeprior.report.labels import colour
from shapeprior.report.page import picture_uri, write_page

Row = Mapping[str, Any]

HEADINGS = {
    "back_area_mm2": "back mm²",
    "tail_area_mm2": "tail mm²",
    "meat_area_mm2": "meat mm²",
    "fat_area_mm2": "fat mm²",
    "loin_area_mm2": "loin mm²",
    "fat_thickness_mm": "fat thickness mm",
    "tail1_meat_pct": "tail 1 meat %",
    "tail2_meat_pct": "tail 2 meat %",
    "tail3_meat_pct": "tail 3 meat %",
    "mass_kg": "mass kg",
    "lean_pct": "lean %",
    "calibrated_lean_pct": "calibrated lean %",
    "eu_class": "EU class",
}
_BACK_CURVES = {
    "area (mm²)": {f"{part}_area_mm2": part for part in ("back", "meat", "fat", "tail")},
    "meat in the tail (%)": {f"tail{part}_meat_pct": f"tail {part}" for part in (1, 2, 3)},
    "thickness (mm)": {"fat_thickness_mm": "fat", "loin_depth_mm": "loin"},
}
_WHOLE_CURVES = {
    "area (mm²)": {f"whole_{part}_area_mm2": part for part in ("meat", "fat", "bone", "rind")},
    "level (HU)": {"meat_hu": "meat", "fat_hu": "fat"},
}
_MOST_SHOWN, _MOST_POINTS, _BIN = 250, 80, 8  # these keep the page small for any batch


def curves(slices: Sequence[Row]) -> dict[str, dict[str, np.ndarray]]:
    """By axis label and name, the measures along the scan. Doubtful slices are NaN, unless all are."""
    sure = np.array([not row.get("doubt") for row in slices])
    return {
        label: {
            name: np.where(sure | ~sure.any(), np.array([row[column] for row in slices], float), np.nan)
            for column, name in columns.items()
        }
        for label, columns in (_BACK_CURVES if "doubt" in slices[0] else _WHOLE_CURVES).items()
    }


def tissue_histogram(grade: Grade) -> tuple[np.ndarray, np.ndarray]:
    """Bin edges in HU, and the percentage of the soft tissue in each bin."""
    counts = grade.tissues.counts.sum(0)[1:-1]
    starts = np.arange(0, len(counts), _BIN)
    return np.append(HOUNSFIELD[1 + starts], HOUNSFIELD[-1]), 100 * np.add.reduceat(
        counts, starts
    ) / counts.sum()


def case_details(grade: Grade, pictures: Sequence[Image.Image]) -> dict[str, object]:
    """What the page needs of one case besides its tables."""
    small = [picture.resize((picture.width * 2 // 3, picture.height * 2 // 3)) for picture in pictures]
    return {"pictures": [picture_uri(picture, 65) for picture in small], "histogram": tissue_histogram(grade)}


def write_report(path: Path, batch: Any, outcome_of: Callable[[str], Any]) -> None:
    """All cases in a table, and the most doubtful ones, up to some hundreds, with slices and charts."""
    rows: list[dict[str, Any]] = []
    for case in batch.cases:
        means: Row = next(iter(outcome_of(case["case"]).tables.get("grades.csv", ())), {})
        used = means["slices_used"] / means["slices"] if means else 0
        rows.append({**case, **{name: means[name] for name in HEADINGS if name in means}, "used": used})
    rows.sort(key=lambda row: (("failed", "check", "ok").index(row["status"]), row["used"]))
    graded = [row for row in rows if row["status"] != "failed"]
    columns = {name: heading for name, heading in HEADINGS.items() if graded and name in graded[0]}
    spread = [
        name for name in ("fat_thickness_mm", "loin_area_mm2", "mass_kg", "lean_pct") if name in columns
    ]
    write_page(
        path,
        "grading.html",
        counts=batch.counts,
        provenance=batch.provenance,
        rows=rows,
        columns=columns,
        legend=(LINE_COLOURS if "back_area_mm2" in columns else TISSUE_COLOURS).items(),
        distributions=[
            (HEADINGS[name], charts.histogram([row[name] for row in graded], HEADINGS[name]))
            for name in (spread if len(graded) >= 5 else ())
        ],
        anchors={row["case"]: number for number, row in enumerate(graded[:_MOST_SHOWN])},
        graded=len(graded),
        cases=_cases(graded[:_MOST_SHOWN], outcome_of),
    )


def _cases(rows: Sequence[Row], outcome_of: Callable[[str], Any]) -> Iterator[dict[str, object]]:
    for row in rows:
        outcome = outcome_of(row["case"])
        slices = outcome.tables["slices.csv"]
        slices = slices[:: -(-len(slices) // _MOST_POINTS)]
        positions = [line["z_mm"] for line in slices]
        figures = [
            (
                charts.lines(positions, series, "z (mm)", label),
                [(name, colour(n)) for n, name in enumerate(series)],
            )
            for label, series in curves(slices).items()
        ]
        edges, shares = outcome.details["histogram"]
        figures.append((charts.bars(edges, shares, "HU", "soft tissue (%)"), []))
        yield {
            **row,
            "means": outcome.tables["grades.csv"][0],
            "pictures": outcome.details["pictures"],
            "figures": figures,
        }
