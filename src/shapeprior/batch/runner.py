"""Many scans through one task, so that a run can be stopped at any moment and resumed."""

import errno
import hashlib
import pickle
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from shapeprior.batch.ledger import EARLIER, STATE, Ledger, Origin, as_json, file_hash, open_ledger
from shapeprior.batch.task import Outcome, Row, Task
from shapeprior.batch.workers import choose_workers, completed
from shapeprior.errors import InputError
from shapeprior.io.scans import Scan
from shapeprior.io.tables import write_table
from shapeprior.progress import Progress, silent

_CASES, _REPORT, _PROVENANCE = "cases.csv", "report.html", "run.json"
VERSION = version("shapeprior")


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
    scans: Sequence[Scan],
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
    _check_folder(task, scans, out)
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


def _check_folder(task: Task, scans: Sequence[Scan], out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file; name a folder for the results")
    for name, count in Counter(scan.name.casefold() for scan in scans).items():
        if count > 1:
            raise InputError(f"{name}: {count} scans share this case name; rename them")
    written = [(out / folder).resolve() for folder in (*task.folders, EARLIER)]
    for parent in {file.resolve().parent for scan in scans for file in _files_read(task, scan)}:
        if any(parent.is_relative_to(folder) for folder in written):
            raise InputError(f"{parent}: this input lies where results go; choose another output folder")
    if not (out / STATE).exists() and not (out / _PROVENANCE).exists():
        for path in (out / name for name in (*task.folders, *task.tables, _CASES, _REPORT)):
            if path.is_file() or any(path.glob("*")):
                raise InputError(f"{path}: this is not from an earlier batch; choose another output folder")


def _files_read(task: Task, scan: Scan) -> list[Path]:
    return [*scan.files, *task.inputs.get(scan.name, ())]


def _digest(value: object) -> str:
    return hashlib.sha256(as_json(value).encode()).hexdigest()


def _inspect(task: Task, scan: Scan, settings: str) -> tuple[Origin, int]:
    """A case's origin and its size on disk. The time of last change is one that no copy preserves."""
    states = [(file, file.stat()) for file in _files_read(task, scan) if file.exists()]
    stamp = _digest([(file, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for file, state in states])
    return Origin(_digest(scan.files[:1]), stamp, settings), sum(state.st_size for _, state in states)


def _work(
    task: Task,
    scans: Sequence[Scan],
    ledger: Ledger,
    provenance: Row,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress,
) -> int:
    """Bring every case into the ledger, and return how many were there already."""
    settings = _digest(provenance)
    inspected = {scan.name: _inspect(task, scan, settings) for scan in scans}
    finished, cleared = ledger.review({name: origin for name, (origin, _) in inspected.items()}, settings)
    if cleared:
        for name in (*task.tables, _CASES, _REPORT):
            (ledger.out / name).unlink(missing_ok=True)
    with ledger.publishing(_PROVENANCE) as path:
        path.write_text(as_json(provenance, indent=2) + "\n")

    # Each worker fetches the task, with its model, once from the folder that they all write to.
    parcel = ledger.staging / "task"
    parcel.write_bytes(pickle.dumps(task.work))
    run = partial(_run_case, parcel, file_hash(parcel), VERSION)
    pending = [(scan, ledger.staging / str(n)) for n, scan in enumerate(scans) if scan.name not in finished]
    largest = max((inspected[scan.name][1] for scan, _ in pending), default=0)
    progress(task.stage, len(finished), len(scans))
    with closing(completed(run, pending, choose_workers(jobs, scheduler, len(pending), largest))) as results:
        for done, ((scan, folder), result) in enumerate(results, len(finished) + 1):
            death = (
                f"{scan.name}: its worker died twice; the file may be damaged, or too large for the memory"
            )
            outcome, files = result or (Outcome("failed", death), {})
            ledger.record(scan.name, inspected[scan.name][0], outcome, folder, files)
            progress(task.stage, done, len(scans))
    return len(finished)


@lru_cache(maxsize=1)
def _unpack(parcel: Path, digest: str, wanted: str) -> Callable[[Any, Path], Outcome]:
    if wanted != VERSION:
        raise InputError(f"a worker runs shapeprior {VERSION}, not {wanted}; install the same version")
    if not parcel.exists() or file_hash(parcel) != digest:
        raise InputError(
            f"{parcel.parents[2]}: a worker cannot see this folder; use one that all workers share"
        )
    return pickle.loads(parcel.read_bytes())


def _run_case(
    parcel: Path, digest: str, wanted: str, job: tuple[Scan, Path]
) -> tuple[Outcome, dict[str, str]]:
    """In a worker: one case's outcome, and the hash of each file that it left in its folder."""
    work, (scan, folder) = _unpack(parcel, digest, wanted), job
    shutil.rmtree(folder, ignore_errors=True)  # A worker that died on this case may have left files.
    folder.mkdir()
    try:
        outcome = work(scan, folder)
    except Exception as error:
        for cause in _causes(error):
            if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise cause from None
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return Outcome("failed", message if scan.name in message else f"{scan.name}: {message}"), {}
    files = (path for path in folder.rglob("*") if path.is_file())
    return outcome, {path.relative_to(folder).as_posix(): file_hash(path) for path in files}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _write_tables(task: Task, scans: Sequence[Scan], ledger: Ledger) -> list[Row]:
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
