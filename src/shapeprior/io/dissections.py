"""The two tables behind a calibration: what grading found, and what dissection did."""

from pathlib import Path

import numpy as np

from shapeprior.carcass.calibration import Calibration
from shapeprior.errors import InputError, naming
from shapeprior.io.atomic import PathLike
from shapeprior.io.formats.registry import suffix_of
from shapeprior.io.tables import Row, read_table

_CASE = ("id", "name", "pig", "scan", "carcass", "animal")
_LEAN = (
    "lean",
    "lean_%",
    "lean_(%)",
    "lean_percent",
    "lean_percentage",
    "lean_meat_pct",
    "lean_meat_%",
    "lmp",
)
_DISSECTED = ("dissected", "dissected_lean", "dissected_lean_pct", "dissected_pct")


def grades_file(grades: PathLike) -> Path:
    return Path(grades) / "grades.csv" if Path(grades).is_dir() else Path(grades)


def read_calibration_tables(grades: PathLike, dissected: PathLike, carcass: bool) -> Calibration:
    """The calibration on the dissected cases. Each must have been graded, so a mistyped name loses none."""
    grades = grades_file(grades)
    graded = _by_case(read_table(grades, ("case", "lean_pct", "mass_kg", "classifier")))
    aliases = dict.fromkeys(_CASE, "case") | dict.fromkeys(_LEAN + _DISSECTED, "lean_pct")
    rows = _by_case([row for row in read_table(dissected, ("case", "lean_pct"), aliases) if row["lean_pct"]])
    shared = [name for name in graded if name in rows]
    missing = [row["case"] for name, row in rows.items() if name not in graded]
    if missing or not shared:
        raise InputError(
            f"{dissected}: {', '.join(missing[:10]) or 'its cases'} cannot be found in {grades}; "
            "name each case as it is named there, or leave its lean percentage empty"
        )
    for row in rows.values():
        row["lean_pct"] = row["lean_pct"].rstrip("% ")
    lean = np.array([rows[name].number("lean_pct") for name in shared])
    if not 1 < lean.max() <= 100 or lean.min() <= 0:
        raise InputError(
            f"{dissected}: lean runs from {lean.min():g} to {lean.max():g}; give percentages, such as 58.5"
        )
    classifiers = {graded[name]["classifier"] for name in shared}
    if len(classifiers) > 1:
        raise InputError(
            f"{grades}: it mixes the classifiers {sorted(classifiers)}; grade all cases with one"
        )
    if carcass and any(graded[name].get("back_area_mm2") for name in shared):
        raise InputError(
            f"{grades}: these were graded as middles; for --carcass, grade half carcasses with --whole"
        )
    measured, masses = (
        np.array([graded[name].number(column) for name in shared]) for column in ("lean_pct", "mass_kg")
    )
    with naming(dissected):
        cases = [graded[name]["case"] for name in shared]
        return Calibration.fit(cases, measured, lean, masses, classifiers.pop(), carcass)


def _by_case(rows: list[Row]) -> dict[str, Row]:
    """By name without letter case, and without the extension that people leave on."""
    found: dict[str, Row] = {}
    for row in rows:
        name = row["case"].casefold().removesuffix(suffix_of(Path(row["case"])))
        if not name:
            raise InputError(
                f"{row.path}, line {row.line}: the case has no name; name it as its scan is named"
            )
        if name in found:
            raise InputError(
                f"{row.path}: {row['case']} is on lines {found[name].line} and {row.line}; keep one"
            )
        found[name] = row
    return found
