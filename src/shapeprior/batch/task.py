"""What a batch does with each scan, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shapeprior.io.sources import ScanSource

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Outcome:
    """One case's result. All of it must be plain enough for JSON; NumPy values count as plain.

    `columns` follow `case,status,message` in cases.csv. `tables` maps a table's file name to this
    case's rows, without the `case` column. `details` is whatever the report needs.
    """

    status: str
    message: str = ""
    columns: Row = field(default_factory=dict)
    tables: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    details: Row = field(default_factory=dict)


Work = Callable[[ScanSource, Path], Outcome]


@dataclass(frozen=True)
class Task:
    """The work of one command.

    `work(scan, folder)` must be picklable, such as a `partial` of a module's function. It writes its
    files under `folder`, laid out as in the output folder, to which they move when the case is done.
    Its empty subfolders may be there already. Any exception fails that case alone.

    `settings` holds, as JSON, everything but the scan that the results depend on: the `command`, the
    model's hash and the options. `tables` gives each table's leading columns, so that even a table
    without rows has a header. `folders` are those that `work` may write in, and `inputs` lists
    by case name the files that a case reads besides its scan.
    """

    stage: str
    work: Work
    settings: Row
    tables: Mapping[str, Sequence[str]]
    folders: Sequence[str] = ("labels",)
    columns: Sequence[str] = ()
    inputs: Mapping[str, Sequence[Path]] = field(default_factory=dict)
