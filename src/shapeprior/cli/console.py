"""What the commands share: options, progress bars and plain tables."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shapeprior.progress import Progress

if TYPE_CHECKING:
    from shapeprior.batch.runner import Batch

Scans = Annotated[
    list[Path], typer.Argument(metavar="SCAN...", help="Files, DICOM folders, or folders of scans.")
]
OutFolder = Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="The folder for the results.")]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Local processes. By default, as many as cores and memory allow."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
]
Spacing = Annotated[
    str | None,
    typer.Option(metavar="MM[,MM[,MM]]", help="The pixel size, x first, for files that do not state one."),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed and data give the same result.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_NAMED_FAILURES = 10


def numbers(text: str | None, option: str = "--spacing") -> tuple[float, ...] | None:
    """The values of an option such as `0.5,0.5,2`."""
    try:
        return None if text is None else tuple(float(part) for part in text.split(","))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not numbers between commas", param_hint=option) from None


def say(message: str) -> None:
    """Tell the user something, leaving standard output to results."""
    print(message, file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Progress on standard error: a bar for each stage on a terminal, and occasional lines in a log."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return

    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn()
    remaining = bars.TimeRemainingColumn(elapsed_when_finished=True)
    stages: dict[str, bars.TaskID] = {}
    drawn = 0.0

    def show(stage: str, done: int, total: int) -> None:
        nonlocal drawn
        if stage not in stages:
            stages[stage] = display.add_task(stage, total=total, completed=done)
        display.update(stages[stage], completed=done, total=total)
        if done == total or time.monotonic() - drawn > 0.1:
            display.refresh()
            drawn = time.monotonic()

    # Without a drawing thread, a batch can fork its workers instead of starting them afresh.
    with bars.Progress(*columns, remaining, console=Console(stderr=True), auto_refresh=False) as display:
        yield show


def _progress_lines(interval: float = 10.0) -> Progress:
    written, last = time.monotonic(), ""

    def show(stage: str, done: int, total: int) -> None:
        nonlocal written, last
        line = f"{stage}: {done}/{total}"
        if line != last and (done == total or time.monotonic() - written > interval):
            say(line)
            written, last = time.monotonic(), line

    return show


def print_table(rows: Sequence[Mapping[str, object]], turned: bool = False) -> None:
    """Aligned columns on standard output. A few long rows read better `turned` into columns."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    columns = [column for column in columns if any(_cell(row.get(column)) for row in rows)]
    lines = [columns, *([_cell(row.get(column)) for column in columns] for row in rows)]
    textual = [any(isinstance(row.get(column), str) for row in rows) for column in columns]
    if turned:
        lines, textual = [list(cells) for cells in zip(*lines, strict=True)], [True] + [False] * len(rows)
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, textual, strict=True)
        print(
            "  ".join(
                text.ljust(width) if left else text.rjust(width) for text, width, left in cells
            ).rstrip()
        )


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def finish_batch(batch: Batch) -> None:
    """Sum up a batch, and exit with status 1 if any case failed."""
    failed = [case for case in batch.cases if case["status"] == "failed"]
    for case in failed[:_NAMED_FAILURES]:
        say(f"failed: {case['message']}")
    if len(failed) > _NAMED_FAILURES:
        say(f"and {len(failed) - _NAMED_FAILURES} more: see cases.csv")
    say(str(batch))
    if failed:
        raise typer.Exit(1)
