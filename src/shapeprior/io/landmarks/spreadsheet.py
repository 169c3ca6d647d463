"""Landmarks in CSV tables: a row for each point, or a row for each specimen with x1, y1, x2..."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.landmarks.record import Record
from shapeprior.io.tables import Row, read_table, write_table
from shapeprior.shapes.specimens import Specimens, some

_ALIASES = {
    **{f"{axis}{unit}": axis for axis in "xyz" for unit in ("_mm", "_(mm)", "_[mm]", "_px", "_(px)")},
    **{f"{axis}{mark}1": f"{axis}1" for axis in "xy" for mark in "._"},
    **dict.fromkeys(("specimen_id", "specimen_name"), "specimen"),
    **dict.fromkeys(("landmark_id", "landmark_name", "lm", "point"), "landmark"),
}
_NAME_COLUMNS = ("specimen", "case", "id", "subject", "individual", "name")
_BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?"}


def read(path: Path) -> list[Record]:
    """Any other column that is constant within each specimen becomes a trait."""
    rows: list[Row] = []
    try:
        rows = read_table(path, ("x", "y"), _ALIASES)
    except InputError as error:
        with suppress(InputError):
            rows = read_table(path, ("x1", "y1"), _ALIASES)
        if not rows:
            raise error
        return _by_specimen(rows)
    return _by_point(rows, path.stem) if rows else []


def _by_point(rows: list[Row], only_name: str) -> list[Record]:
    key = _name_column(rows[0])
    axes = "xyz" if any(row.get("z") for row in rows) else "xy"
    points = np.column_stack([_numbers(rows, axis, key) for axis in axes])
    places: dict[str, list[int]] = defaultdict(list)
    name = only_name
    for index, row in enumerate(rows):
        if key and not (name := row[key] or (name if index else "")):
            raise InputError(f"line {row.line} names no {key}; fill it in")
        places[name].append(index)
    firsts = [rows[own[0]] for own in places.values()]
    constant = [
        column
        for column in rows[0]
        if column not in (key, "landmark", *"xyz")
        and all(rows[i][column] in (rows[own[0]][column], "") for own in places.values() for i in own)
    ]
    landmarks = [row["landmark"] for row in rows] if "landmark" in rows[0] else []
    if landmarks and all(re.fullmatch(r"\d+[.,]0+", name) for name in set(landmarks)):
        landmarks = [name.rstrip("0")[:-1] for name in landmarks]
    return [
        Record(name, points[own], tuple(landmarks[i] for i in own) if landmarks else None, traits)
        for (name, own), traits in zip(places.items(), _traits(firsts, constant), strict=True)
    ]


def _by_specimen(rows: list[Row]) -> list[Record]:
    key = _name_column(rows[0])
    matches = (re.fullmatch(r"([xyz])[._]?(\d{1,9})", column) for column in rows[0])
    columns = {(int(match[2]), match[1]): match[0] for match in matches if match}
    numbers, axes = (sorted(set(part)) for part in zip(*columns, strict=True))
    if lacking := [f"{axis}{n}" for n in numbers for axis in axes if (n, axis) not in columns]:
        raise InputError(f"it has no column {some(lacking)}; give each landmark all its coordinates")
    points = np.array([[_numbers(rows, columns[n, axis], key) for axis in axes] for n in numbers])
    traits = _traits(rows, [column for column in rows[0] if column not in {key, *columns.values()}])
    return [
        Record(row[key] if key else str(i + 1), points[..., i], tuple(map(str, numbers)), traits[i])
        for i, row in enumerate(rows)
    ]


def _name_column(row: Row) -> str | None:
    return next((column for column in _NAME_COLUMNS if column in row), None)


def _numbers(rows: Sequence[Row], column: str, key: str | None = None) -> list[float]:
    numbers = []
    for row in rows:
        try:
            numbers.append(row.number(column))
        except InputError as error:
            if row[column].lower() not in _BLANK:
                raise InputError(f"{error} (specimen {row[key]})" if key else str(error)) from None
            numbers.append(math.nan)
    return numbers


def _traits(rows: Sequence[Row], columns: Sequence[str]) -> list[dict[str, str | float]]:
    """Each row's values: numbers where a whole column is, and "" for none."""
    traits: list[dict[str, str | float]] = [{} for _ in rows]
    for column in columns:
        values: Sequence[str | float]
        try:
            values = [number if math.isfinite(number) else "" for number in _numbers(rows, column)]
        except InputError:
            values = ["" if row[column] == "NA" else row[column] for row in rows]
        for own, value in zip(traits, values, strict=True):
            own[column] = value
    return traits


def with_traits(specimens: Specimens, path: Path) -> Specimens:
    """Add the columns of a table that has a row for each specimen, matched by name."""
    rows = read_table(path, aliases=_ALIASES)
    if rows and _name_column(rows[0]) is None:
        rows = read_table(path, ("specimen",), _ALIASES | dict.fromkeys(_NAME_COLUMNS, "specimen"))
    key = _name_column(rows[0]) if rows else None
    by_name: dict[str, Row] = {}
    for row in rows:
        if by_name.setdefault(row[key or ""], row) != row:
            raise InputError(f"{path}, line {row.line}: {row[key or '']} has a row already; keep one")
    if unlisted := [name for name in specimens.names if name not in by_name]:
        raise InputError(
            f"{path} has no row for specimen {some(unlisted)}; add one, with cells empty if need be"
        )
    columns = [column for column in rows[0] if column != key]
    values = _traits([by_name[name] for name in specimens.names], columns)
    added = {column: tuple(own[column] for own in values) for column in columns}
    return replace(specimens, traits={**specimens.traits, **added})


def write(path: Path, specimens: Specimens, digits: int | None = None) -> None:
    """A row for each point. A contour's or mesh's cells go into a table beside it."""
    axes = "xyz"[: specimens.ndim]

    def rows() -> Iterator[dict[str, object]]:
        for index, name in enumerate(specimens.names):
            traits = {column: values[index] for column, values in specimens.traits.items()}
            for landmark, point in zip(specimens.landmarks, specimens.points[index].tolist(), strict=True):
                yield {
                    "specimen": name,
                    "landmark": landmark,
                    **dict(zip(axes, point, strict=True)),
                    **traits,
                }

    write_table(path, rows(), ["specimen", "landmark", *axes, *specimens.traits], digits)
    if specimens.cells is not None:
        corners = np.array(specimens.landmarks)[specimens.cells].tolist()
        write_table(_cells_path(path), (dict(zip("abc", cell, strict=False)) for cell in corners))


def read_cells(path: Path, specimens: Specimens) -> np.ndarray | None:
    """The cells that `write` left beside a table, if they join exactly these landmarks."""
    if not _cells_path(path).is_file():
        return None
    place = {name: index for index, name in enumerate(specimens.landmarks)}
    rows = read_table(_cells_path(path), ("a", "b"))
    cells = np.array(
        [[place.get(row.get(corner, ""), -1) for corner in "abc"[: specimens.ndim]] for row in rows]
    )
    return cells if np.array_equal(np.unique(cells), np.arange(len(place))) else None


def _cells_path(path: Path) -> Path:
    return path.with_suffix(".cells.csv")
