"""Many scans through one task, so that a run can be stopped at any moment and resumed."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from shapeprior.batch.case import Parcel, run_case
from shapeprior.batch.folder import PROVENANCE, VERSION, check_folder
from shapeprior.batch.ledger import Ledger, Origin, as_json, open_ledger
from shapeprior.batch.task import Outcome, Row, Task
from shapeprior.batch.workers import choose_workers, completed
from shapeprior.errors import InputError
from shapeprior.io.sources import ScanSource
from shapeprior.io.tables import write_table
from shapeprior.progress import Progress, silent

_CASES, _REPORT = "cases.csv", "report.html"
_DIED = "its worker died twice; the file may be damaged, or too large for the memory"


@dataclass(frozen=True)
class Batch:
    """A finished batch: its folder, the rows of its cases.csv, and the contents of its run.json."""

    folder: Path
    cases: list[Row]
    provenance: Row
    reused: int

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(case["status"] for case in self.cases)
        return {status: found[status] for status in ("ok", "check", "failed")}

    def __repr__(self) -> str:
        counts = "{ok} ok, {check} to check, {failed} failed".format(**self.counts)
        earlier = f" ({self.reused} finished earlier)" if self.reused else ""
        return f"{counts}{earlier}; results in {self.folder}"


Reporter = Callable[[Path, Batch, Callable[[str], Outcome]], None]
"""Writes a page to the path. Its last argument fetches one case's outcome from disk, by name."""


def run_batch(
    task: Task,
    scans: Sequence[ScanSource],
    out: Path,
    *,
    report: Reporter | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Work through the scans that `out` does not hold yet, then write the tables for all of them.

    `jobs=1` works in this process, and `None` in as many others as cores and memory allow.
    """
    if jobs is not None and scheduler is not None:
        raise InputError(
            "--jobs counts local processes, so it does not apply with --scheduler; give only one"
        )
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}; give at least 1, or None to suit the machine")
    check_batch_folder(task, scans, out)
    provenance = {"version": VERSION, **task.settings}
    try:
        with open_ledger(out.absolute()) as ledger:
            reused = _work(task, scans, ledger, provenance, jobs, scheduler, progress)
            batch = Batch(out, _write_tables(task, scans, ledger), provenance, reused)
            if report is not None:
                with ledger.publishing(_REPORT) as path:
                    report(path, batch, ledger.outcome)
    except OSError as error:
        raise InputError(
            f"{out}: cannot write here ({error.strerror or error}); finished cases are kept, "
            "so put that right and run the same command again"
        ) from error
    return batch


def check_batch_folder(task: Task, scans: Sequence[ScanSource], out: Path) -> None:
    inputs = (path for scan in scans for path in _inputs(task, scan))
    check_folder(out, task.settings["command"], (*task.folders, *task.tables, _CASES, _REPORT), inputs)


def _digest(value: object) -> str:
    return hashlib.sha256(as_json(value).encode()).hexdigest()


def _inputs(task: Task, scan: ScanSource) -> list[Path]:
    return [*scan.files, *task.inputs.get(scan.name, ())]


def _origin(task: Task, scan: ScanSource, settings: str) -> Origin:
    states = [(path, path.stat()) for path in _inputs(task, scan) if path.exists()]
    # A copy or an edit can keep a file's size and modification time, but not its time of last change.
    stamps = [(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for path, state in states]
    return Origin(_digest(scan.location), _digest([stamps, scan.problem]), settings)


def _bytes_on_disk(scan: ScanSource) -> int:
    return sum(path.stat().st_size for path in scan.files if path.exists())


def _work(
    task: Task,
    scans: Sequence[ScanSource],
    ledger: Ledger,
    provenance: Row,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress,
) -> int:
    """Bring every case into the ledger, and return how many were there already."""
    settings = _digest(provenance)
    origins = {scan.name: _origin(task, scan, settings) for scan in scans}
    finished, cleared = ledger.review(origins, settings)
    if cleared:
        for name in (*task.tables, _CASES, _REPORT):
            (ledger.out / name).unlink(missing_ok=True)
    with ledger.publishing(PROVENANCE) as path:
        path.write_text(as_json(provenance, indent=2) + "\n")

    work = task.work if jobs == 1 else Parcel.of(task.work, ledger.staging / "task")
    pending = [scan for scan in scans if scan.name not in finished]
    workers = choose_workers(jobs, scheduler, len(pending), max(map(_bytes_on_disk, pending), default=0))
    progress(task.stage, len(finished), len(scans))
    with closing(completed(partial(run_case, work, ledger.staging), pending, workers)) as results:
        for done, (scan, result) in enumerate(results, len(finished) + 1):
            outcome, files = result or (Outcome("failed", f"{scan.name}: {_DIED}"), {})
            ledger.record(scan.name, origins[scan.name], outcome, files)
            progress(task.stage, done, len(scans))
    return len(finished)


def _write_tables(task: Task, scans: Sequence[ScanSource], ledger: Ledger) -> list[Row]:
    """Write all tables, holding only one case's rows at a time, and return those of cases.csv."""
    cases: list[Row] = []
    columns = {table: dict.fromkeys(["case", *leading]) for table, leading in task.tables.items()}
    for scan in scans:
        outcome = ledger.outcome(scan.name)
        row = {"case": scan.name, "status": outcome.status, "message": outcome.message}
        cases.append(row | dict.fromkeys(task.columns) | dict(outcome.columns))
        for table, rows in outcome.tables.items():
            columns[table].update((column, None) for row in rows for column in row)
    for table in task.tables:
        stream = (
            {"case": scan.name, **row}
            for scan in scans
            for row in ledger.outcome(scan.name).tables.get(table, ())
        )
        with ledger.publishing(table) as path:
            write_table(path, stream, list(columns[table]))
    with ledger.publishing(_CASES) as path:
        write_table(path, cases)
    return cases
