"""Landmarks in CSV tables: a row for each point, or a row for each specimen with x1, y1, x2..."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.landmarks.record import Record, numbered
from shapeprior.io.tables import Table, read_columns, read_table, tidy_numbers, write_columns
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
    try:
        table = read_columns(path, ("x", "y"), _ALIASES)
    except InputError as error:
        try:
            table = read_columns(path, ("x1", "y1"), _ALIASES)
        except InputError:
            raise error from None
        return _by_specimen(table)
    return _by_point(table)


def _by_point(table: Table) -> list[Record]:
    key, columns = _name_column(table), table.columns
    axes = "xyz" if any(columns.get("z", ())) else "xy"
    points = np.column_stack([_numbers(table, axis, key) for axis in axes])
    places: dict[str, list[int]] = defaultdict(list)
    name = ""
    for index, own_name in enumerate(columns[key] if key else [table.path.stem] * len(table)):
        if not (name := own_name or name):
            raise InputError(f"line {table.lines[index]} names no {key}; fill it in")
        places[name].append(index)
    constant = [
        column
        for column, cells in columns.items()
        if column not in (key, "landmark", *"xyz")
        and all({cells[index] for index in own} <= {cells[own[0]], ""} for own in places.values())
    ]
    traits = _traits(table, [own[0] for own in places.values()], constant)
    landmarks = columns.get("landmark", [])
    if all(re.fullmatch(r"\d+[.,]0+", name) for name in set(landmarks)):
        landmarks = [name.rstrip("0")[:-1] for name in landmarks]
    return [
        Record(name, points[own], tuple([landmarks[i] for i in own]) if landmarks else None, own_traits)
        for (name, own), own_traits in zip(places.items(), traits, strict=True)
    ]


def _by_specimen(table: Table) -> list[Record]:
    key = _name_column(table)
    matches = (re.fullmatch(r"([xyz])[._]?(\d{1,9})", column) for column in table.columns)
    columns = {(int(match[2]), match[1]): match[0] for match in matches if match}
    numbers, axes = (sorted(set(part)) for part in zip(*columns, strict=True))
    if lacking := [f"{axis}{n}" for n in numbers for axis in axes if (n, axis) not in columns]:
        raise InputError(f"it has no column {some(lacking)}; give each landmark all its coordinates")
    points = np.array([[_numbers(table, columns[n, axis], key) for axis in axes] for n in numbers])
    taken, landmarks = {key, *columns.values()}, tuple(map(str, numbers))
    traits = _traits(table, range(len(table)), [column for column in table.columns if column not in taken])
    names = table.columns[key] if key else numbered(len(table))
    return [Record(name, points[..., i], landmarks, traits[i]) for i, name in enumerate(names)]


def _name_column(table: Table) -> str | None:
    return next((column for column in _NAME_COLUMNS if column in table.columns), None)


def _numbers(table: Table, column: str, key: str | None = None) -> list[float]:
    """NaN for a blank. An error names the specimen by the column `key`."""
    cells = table.columns[column]
    if (numbers := tidy_numbers(cells, table.decimal_mark)) is not None:
        return numbers
    numbers, alone = [], replace(table, columns={column: cells})
    for index, cell in enumerate(cells):
        try:
            numbers.append(math.nan if cell.lower() in _BLANK else alone.row(index).number(column))
        except InputError as error:
            raise InputError(f"{error} (specimen {table.columns[key][index]})" if key else error) from None
    return numbers


def _traits(table: Table, rows: Sequence[int], columns: Sequence[str]) -> list[dict[str, str | float]]:
    """These rows' values: numbers where a whole column is, and "" for none."""
    chosen = {column: [table.columns[column][row] for row in rows] for column in columns}
    table = replace(table, columns=chosen, lines=[table.lines[row] for row in rows])
    values: dict[str, list[str | float]] = {}
    for column, cells in chosen.items():
        try:
            values[column] = [number if math.isfinite(number) else "" for number in _numbers(table, column)]
        except InputError:
            values[column] = ["" if cell == "NA" else cell for cell in cells]
    return [{column: values[column][row] for column in columns} for row in range(len(rows))]


def with_traits(specimens: Specimens, path: Path) -> Specimens:
    """Add the columns of a table that has a row for each specimen, matched by name."""
    table = read_columns(path, aliases=_ALIASES)
    if _name_column(table) is None:
        table = read_columns(path, ("specimen",), _ALIASES | dict.fromkeys(_NAME_COLUMNS, "specimen"))
    key = _name_column(table) or "specimen"
    rows: dict[str, int] = {}
    for row, name in enumerate(table.columns[key]):
        if table.row(rows.setdefault(name, row)) != table.row(row):
            raise InputError(f"{path}, line {table.lines[row]}: {name} has a row already; keep one")
    if unlisted := [name for name in specimens.names if name not in rows]:
        raise InputError(
            f"{path} has no row for specimen {some(unlisted)}; add one, with cells empty if need be"
        )
    columns = [column for column in table.columns if column != key]
    values = _traits(table, [rows[name] for name in specimens.names], columns)
    added = {column: tuple(own[column] for own in values) for column in columns}
    return replace(specimens, traits={**specimens.traits, **added})


def write(path: Path, specimens: Specimens, digits: int | None = None) -> None:
    """A row for each point. A contour's or mesh's cells go into a table beside it."""

    def for_each_point(values: Sequence[object]) -> Iterator[object]:
        return chain.from_iterable(repeat(value, len(specimens.landmarks)) for value in values)

    coordinates = specimens.points.reshape(-1, specimens.ndim).T.tolist()
    columns = {
        "specimen": for_each_point(specimens.names),
        "landmark": specimens.landmarks * len(specimens),
        **dict(zip("xyz", coordinates, strict=False)),
        **{column: for_each_point(values) for column, values in specimens.traits.items()},
    }
    write_columns(path, columns, digits)
    if specimens.cells is not None:
        corners = np.array(specimens.landmarks)[specimens.cells.T].tolist()
        write_columns(_cells_path(path), dict(zip("abc", corners, strict=False)))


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
