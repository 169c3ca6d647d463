"""CSV tables: written plainly, and read as spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.atomic import PathLike, atomic_path
from shapeprior.io.damage import reading

# Text that a spreadsheet would run. Apostrophes are included so that escaping can be undone.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+−]?[\d. ]*,\d+([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+−]?[\d, ]*\.\d+([eE][-+]?\d+)?")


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
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(_cell(column, digits) for column in columns)
        writer.writerows([_cell(row.get(column), digits) for column in columns] for row in rows)


def _cell(value: object, digits: int | None) -> str:
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return ""
        return str(value) if digits is None else f"{value + 0.0:.{digits}g}"
    if isinstance(value, int | np.integer):
        return str(value)
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) else text


class Row(dict[str, str]):
    """A table's row: text by column name, in lower case with underscores."""

    def __init__(self, cells: Iterable[tuple[str, str]], path: Path, line: int, decimal: str | None) -> None:
        super().__init__(cells)
        self.path, self.line, self._decimal = path, line, decimal

    def number(self, column: str) -> float:
        """A cell's number, by the table's own decimal mark. An empty cell is refused."""
        place = f"{self.path}, line {self.line}: {column} is {self[column]!r}"
        text = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", self[column]).replace("−", "-")
        if _MAYBE_THOUSANDS.fullmatch(text) and text[-4] != self._decimal:
            raise InputError(f"{place}, which could be read two ways; save numbers without thousands marks")
        if grouped := re.fullmatch(r"[-+]?\d{1,3}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+|\1\d{3})", text):
            text = text.replace(grouped[1], "")
        try:
            return float(text.replace(",", ".").replace("_", " "))
        except ValueError:
            raise InputError(f"{place}; write a number there") from None


def read_table(
    path: PathLike, required: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """Read a table separated by commas, semicolons or tabs, without its titles and empty rows.

    The header is the first row that has all `required` columns, once other names for them have been
    replaced through `aliases`. With none required, it is the first row with several cells.
    """
    path = Path(path)
    with reading(path, "a CSV table"):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text; save it as 'CSV UTF-8'") from None
        delimiter, start, header = _header(text, required, aliases or {})
        records = [(line, cells) for line, cells in _records(text, delimiter) if line > start]
    decimal = _decimal_mark((cell for _, cells in records for cell in cells), delimiter)
    rows = []
    for line, cells in records:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} column names; "
                f"put quotes around cells that contain {delimiter!r}"
            )
        if _column_names(cells, aliases or {}) != header:
            cells += [""] * (len(header) - len(cells))
            rows.append(
                Row((pair for pair in zip(header, cells, strict=False) if pair[0]), path, line, decimal)
            )
    return rows


def _records(text: str, delimiter: str) -> Iterable[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        cells = [cell.strip() for cell in record]
        if any(cells):
            yield reader.line_num, [c[1:] if c.startswith("'") and _FORMULA.match(c) else c for c in cells]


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


def _decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The mark that the table's unambiguous numbers use, or else its delimiter's custom; None for both."""
    clear = [cell for cell in cells if not _MAYBE_THOUSANDS.fullmatch(cell)]
    comma, point = (any(map(mark.fullmatch, clear)) for mark in (_DECIMAL_COMMA, _DECIMAL_POINT))
    if comma != point:
        return "," if comma else "."
    return None if comma else "," if delimiter == ";" else "."
