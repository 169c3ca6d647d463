"""The record of an output folder: which cases are finished, from what, and with which files."""

import hashlib
import itertools
import json
import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from shapeprior.batch.task import Outcome
from shapeprior.errors import InputError

STATE = ".batch"
EARLIER = "earlier"

# The exclusive lock keeps a second run out, and lets the log work on network file systems. Nothing
# waits for the disk: a file that a power cut damages no longer has its hash, and is made again.
_OPENING = """
pragma locking_mode = exclusive;
pragma journal_mode = wal;
pragma synchronous = normal;
create table if not exists results (
    name text primary key, source text, stamp text, settings text, files text, outcome text
);
"""


@dataclass(frozen=True)
class Origin:
    """What a result is made from: where the scan lies, the state of its files, and the settings."""

    source: str
    stamp: str
    settings: str


@dataclass(frozen=True)
class Staged:
    """A whole file that waits to be moved into the output folder."""

    digest: str
    path: Path


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def as_json(value: object, indent: int | None = None) -> str:
    """JSON in which NumPy values are plain ones, and paths are text."""
    return json.dumps(
        value, indent=indent, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)
    )


class Ledger:
    """Only the ledger puts files into the output folder, by moving whole ones from `staging`."""

    def __init__(self, out: Path, database: sqlite3.Connection, staging: Path):
        self.out, self.staging, self._database = out, staging, database
        self.moved_aside = 0

    def review(self, wanted: Mapping[str, Origin], settings: str) -> tuple[set[str], bool]:
        """Clear away results that no longer hold. Return the finished cases, and whether any were cleared."""
        finished, stale = set(), []
        query = "select name, source, stamp, settings, files from results"
        for key, source, stamp, made_with, listed in self._database.execute(query):
            name, files = json.loads(key), json.loads(listed)
            if name not in wanted and made_with == settings:
                continue
            intact = {file for file, digest in (files or {}).items() if self._holds(file, digest)}
            now = wanted.get(name)
            if files is not None and intact == set(files) and now == Origin(source, stamp, made_with):
                finished.add(name)
                continue
            for file in files or ():
                if file in intact and now is not None and now.source == source:
                    (self.out / file).unlink()
                else:
                    self._move_aside(file)
            stale.append((key, files is not None))
        self._database.executemany("delete from results where name = ?", [(key,) for key, _ in stale])
        return finished, any(had_result for _, had_result in stale)

    def record(self, name: str, origin: Origin, outcome: Outcome, files: Mapping[str, Staged]) -> None:
        """Enter a case, then move its files in. Until all are there, it does not count as finished."""
        for file in files:
            self._move_aside(file)
        listed = None if outcome.status == "failed" else {file: files[file].digest for file in files}
        row = json.dumps(name), origin.source, origin.stamp, origin.settings, as_json(listed)
        self._database.execute(
            "replace into results values (?, ?, ?, ?, ?, ?)", (*row, as_json(vars(outcome)))
        )
        for file in files:
            (self.out / file).parent.mkdir(parents=True, exist_ok=True)
            files[file].path.replace(self.out / file)

    def outcome(self, name: str) -> Outcome:
        query = "select outcome from results where name = ?"
        return Outcome(**json.loads(self._database.execute(query, (json.dumps(name),)).fetchone()[0]))

    @contextmanager
    def publishing(self, name: str) -> Iterator[Path]:
        """A path to write to, so that not even a kill leaves part of a file in the output folder."""
        yield self.staging / name
        (self.staging / name).replace(self.out / name)

    def _holds(self, file: str, digest: str) -> bool:
        return (self.out / file).is_file() and file_hash(self.out / file) == digest

    def _move_aside(self, file: str) -> None:
        """Keep a file that this run cannot make again, such as labels that the user has corrected."""
        if (self.out / file).exists():
            places = (self.out / EARLIER / str(number) / file for number in itertools.count(1))
            place = next(place for place in places if not place.exists())
            place.parent.mkdir(parents=True, exist_ok=True)
            (self.out / file).replace(place)
            self.moved_aside += 1


@contextmanager
def open_ledger(out: Path) -> Iterator[Ledger]:
    """Take sole charge of an output folder."""
    state = out / STATE
    state.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(state / "results.sqlite", timeout=2, isolation_level=None)) as database:
            database.executescript(_OPENING)
            for leftover in state.glob("run-*"):
                shutil.rmtree(leftover, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix="run-", dir=state, ignore_cleanup_errors=True) as staging:
                ledger = Ledger(out, database, Path(staging))
                yield ledger
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise InputError(
                f"{out}: another run is writing here; wait for it, or choose another folder"
            ) from error
        if isinstance(error, sqlite3.OperationalError):
            raise OSError(str(error)) from error
        raise InputError(f"{state}: the record of earlier runs is damaged; delete this folder") from error
    if ledger.moved_aside:
        logging.getLogger(__name__).warning(
            "Files that were edited, or made from other scans or settings, were moved to %s (%d in all).",
            out / EARLIER,
            ledger.moved_aside,
        )
