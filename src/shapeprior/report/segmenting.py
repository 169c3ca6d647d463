"""The page of a segmented batch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from markupsafe import Markup

from shapeprior.report import charts
from shapeprior.report.labels import legend
from shapeprior.report.page import write_page

Row = Mapping[str, Any]

_PAGE_BYTES = 22_000_000
_SIZES = {
    "volume_mm3": "volume, mm³",
    "area_mm2": "area, mm²",
    "volume_px": "volume, voxels",
    "area_px": "area, pixels",
}
_MOST_SIZE_COLUMNS = 5
_URGENCY = {"failed": 0, "check": 1, "ok": 2}


class Finished(Protocol):
    """What a page needs to know of a batch."""

    @property
    def cases(self) -> list[Row]: ...
    @property
    def counts(self) -> dict[str, int]: ...
    @property
    def provenance(self) -> Row: ...


def write_segment_page(
    titles: Mapping[int, str], table: str, path: Path, batch: Finished, outcome_of: Callable[[str], Any]
) -> None:
    """Distributions of the measurements in `table`, and every case, the most doubtful first."""
    measured: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)
    for case in batch.cases:
        for row in outcome_of(case["case"]).tables.get(table, ()):
            for column in row.keys() & {*_SIZES, "mean_intensity", "mean_intensity_0"}:
                measured[row["label"], column][case["case"]] = row[column]

    expected = [case["expected_dice"] for case in batch.cases]
    figures = [("Expected Dice", charts.histogram(expected, "expected Dice"))]
    columns: dict[str, Mapping[str, float]] = {
        "expected Dice": {c["case"]: c["expected_dice"] for c in batch.cases}
    }
    for column in (*_SIZES, "mean_intensity", "mean_intensity_0"):
        for value, (title, colour) in zip(titles, legend(titles), strict=True):
            if found := measured.get((value, column)):
                quantity = _SIZES.get(column, "mean intensity")
                figures.append((title, charts.histogram(list(found.values()), quantity, colour)))
                if column in _SIZES and len(columns) <= _MOST_SIZE_COLUMNS:
                    columns[f"{title} ({quantity.partition(', ')[2]})"] = found

    ranked = sorted(batch.cases, key=lambda case: (_URGENCY[case["status"]], case["expected_dice"] or 0))
    write_page(
        path,
        "segment.html",
        batch=batch,
        legend=legend(titles),
        figures=figures,
        columns=list(columns),
        cases=case_rows(ranked, columns.values(), lambda name: outcome_of(name).details.get("preview", "")),
    )


def case_rows(
    cases: Sequence[Row], columns: Iterable[Mapping[str, float]], preview_of: Callable[[str], str]
) -> Iterator[Row]:
    """The rows of the table of cases. The first ones get their pictures, for as long as the page has room."""
    room = _PAGE_BYTES - sum(500 + len(case["case"]) + len(case["message"]) for case in cases)
    for case in cases:
        picture = preview_of(case["case"]) if room > 0 else ""
        room -= len(picture)
        yield {
            **case,
            "preview": Markup(picture),
            "numbers": [column.get(case["case"]) for column in columns],
        }
