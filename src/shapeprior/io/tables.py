"""CSV tables: written plainly, and read as spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.atomic import PathLike, atomic_path
from shapeprior.io.damage import reading

_FRACTIONS, _INTEGERS = (float, np.floating), (int, np.integer)
# Text that a spreadsheet would run. Apostrophes are included so that escaping can be undone.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+|\1\d{3})")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}\b)")
_CLEAR_NUMBERS = {
    mark: re.compile(rf"\n(?!{_MAYBE_THOUSANDS.pattern}\n)[-+−]?[\d{other} ]*+[{mark}]\d+([eE][-+]?\d+)?\n")
    for mark, other in (",.", ".,")
}


def write_table(
    path: PathLike,
    rows: Iterable[Mapping[str, object]],
    columns: Sequence[str] | None = None,
    digits: int | None = 8,
) -> None:
    """Write rows atomically. None and NaN are left empty, and text never becomes a formula.

    Without `columns`, they are the rows' keys in order of appearance. Fractions keep `digits`
    significant digits, or all with None.
    """
    if columns is None:
        rows = list(rows)
        columns = list(dict.fromkeys(column for row in rows for column in row))
    _write(path, columns, ([_cell(row.get(column), digits) for column in columns] for row in rows))


def write_columns(path: PathLike, columns: Mapping[str, Iterable[object]], digits: int | None = 8) -> None:
    """As `write_table`, for a long table that is held by column."""
    cells = (map(_cell, values, repeat(digits)) for values in columns.values())
    _write(path, list(columns), zip(*cells, strict=True))


def _write(path: PathLike, columns: Sequence[str], records: Iterable[Sequence[str]]) -> None:
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_escaped, columns))
        writer.writerows(records)


def _cell(value: object, digits: int | None) -> str:
    if isinstance(value, _FRACTIONS):
        if math.isnan(value):
            return ""
        return str(value) if digits is None else f"{value + 0.0:.{digits}g}"
    if isinstance(value, _INTEGERS):
        return str(value)
    return "" if value is None else _escaped(str(value))


@lru_cache(maxsize=2**14)
def _escaped(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


class Row(dict[str, str]):
    """A table's row: text by column name, in lower case with underscores."""

    __slots__ = ("decimal_mark", "line", "path")
    path: Path
    line: int
    decimal_mark: str | None

    def number(self, column: str) -> float:
        """A cell's number, by the table's own decimal mark. An empty cell is refused."""
        tidy = tidy_numbers([self[column]], self.decimal_mark)
        return self._untidy_number(column) if tidy is None else tidy[0]

    def _untidy_number(self, column: str) -> float:
        place = f"{self.path}, line {self.line}: {column} is {self[column]!r}"
        text = _SPACED_THOUSANDS.sub("", self[column]).replace("−", "-")
        if _MAYBE_THOUSANDS.fullmatch(text) and text[-4] != self.decimal_mark:
            raise InputError(f"{place}, which could be read two ways; save numbers without thousands marks")
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        try:
            return float(text.replace(",", ".").replace("_", " "))
        except ValueError:
            raise InputError(f"{place}; write a number there") from None


@dataclass(frozen=True, eq=False)
class Table:
    """Text by column, named as in a `Row`, and the line of each row."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    decimal_mark: str | None

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, index: int) -> Row:
        row = Row({name: cells[index] for name, cells in self.columns.items()})
        row.path, row.line, row.decimal_mark = self.path, self.lines[index], self.decimal_mark
        return row


def tidy_numbers(cells: Sequence[str], decimal_mark: str | None) -> list[float] | None:
    """The cells' numbers, if all are written plainly with this mark."""
    text = "".join(cells)
    if not decimal_mark or "_" in text or (decimal_mark == "," and "." in text):
        return None
    try:
        return list(map(float, cells if decimal_mark == "." else [cell.replace(",", ".") for cell in cells]))
    except ValueError:
        return None


def read_table(
    path: PathLike, required: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """The rows of `read_columns`."""
    table = read_columns(path, required, aliases)
    return list(map(table.row, range(len(table))))


def read_columns(
    path: PathLike, required: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> Table:
    """Read a table separated by commas, semicolons or tabs, without its titles and empty rows.

    The header is the first row that has all `required` columns, once other names for them have been
    replaced through `aliases`. With none required, it is the first row with several cells.
    """
    path = Path(path)
    with reading(path, "a CSV table"):
        try:
            text = path.read_text(encoding="utf-8-sig").replace("\xa0", " ")
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text; save it as 'CSV UTF-8'") from None
        delimiter, start, header = _header(text, required, aliases or {})
        records = _records(text, delimiter)
        titles = next(cells for line, cells in records if line == start)
        # One flat list, since a list for each row would keep the garbage collector busy.
        cells: list[str] = []
        lines, width = [], len(header)
        for line, record in records:
            if record != titles:
                cells += record if len(record) == width else _fitted(record, width, f"{path}, line {line}")
                lines.append(line)
    columns = {name: cells[place::width] for place, name in enumerate(header) if name}
    return Table(path, columns, lines, _decimal_mark(columns.values(), delimiter))


def _fitted(cells: list[str], width: int, place: str) -> list[str]:
    if any(cells[width:]):
        raise InputError(
            f"{place}: {len(cells)} cells under {width} column names; "
            "put quotes around cells that contain the separator"
        )
    return (cells + [""] * width)[:width]


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, by line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    escaped = "'" in text
    padded = not text.isascii() or any(mark in text for mark in ' \t"' if mark != delimiter)
    for record in reader:
        cells = list(map(str.strip, record)) if padded else record
        if escaped:
            cells = [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]
        if any(cells):
            yield reader.line_num, cells


def _column_names(cells: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = (re.sub(r"[\s-]+", "_", cell.casefold()) for cell in cells)
    return [aliases.get(name, name) for name in names]


def _header(text: str, required: Sequence[str], aliases: Mapping[str, str]) -> tuple[str, int, list[str]]:
    """The delimiter, the header's line and its column names."""
    candidates = [
        (delimiter, line, _column_names(cells, aliases))
        for delimiter in ",;\t"
        for line, cells in _records("\n".join(text.split("\n", 50)[:50]), delimiter)
    ]
    if not candidates:
        raise InputError("it is empty; give a table with a row of column names")

    def merit(candidate: tuple[str, int, list[str]]) -> tuple[int, bool, int, int]:
        _, line, names = candidate
        width = sum(map(bool, names))
        return len(set(required) & set(names)), width > 1, -line, width

    delimiter, line, names = max(candidates, key=merit)
    if missing := [column for column in required if column not in names]:
        raise InputError(
            f"it has no column {', '.join(missing)}, only {', '.join(filter(None, names))[:200]}; "
            f"name its columns {', '.join(required)}"
        )
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"it has two columns named {repeated[0]}; rename or remove one")
    return delimiter, line, names


def _decimal_mark(columns: Iterable[list[str]], delimiter: str) -> str | None:
    """The mark that the table's unambiguous numbers use, or else its delimiter's custom; None for both."""
    cells = "\n".join(["", *map("\n".join, columns), ""])
    marks = [mark for mark, number in _CLEAR_NUMBERS.items() if mark in cells and number.search(cells)]
    if not marks:
        return "," if delimiter == ";" else "."
    return marks[0] if len(marks) == 1 else None
