"""What happens in a worker."""

import errno
import gc
import os
import pickle
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

from shapeprior.batch.folder import VERSION
from shapeprior.batch.ledger import Staged, file_hash
from shapeprior.batch.task import Outcome, Work
from shapeprior.compiled import reuse_freed_memory
from shapeprior.errors import InputError
from shapeprior.io.sources import ScanSource

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@dataclass(frozen=True)
class Parcel:
    """The work, with its model, left in the output folder for each worker to fetch once."""

    path: Path
    digest: str
    version: str

    @classmethod
    def of(cls, work: Work, path: Path) -> "Parcel":
        path.write_bytes(pickle.dumps(work))
        return cls(path, file_hash(path), VERSION)


@lru_cache(maxsize=2)
def _opened(parcel: Parcel) -> Work:
    if parcel.version != VERSION:
        raise InputError(
            f"a worker runs shapeprior {VERSION}, not {parcel.version}; install the same version"
        )
    if not parcel.path.exists() or file_hash(parcel.path) != parcel.digest:
        out = parcel.path.parents[2]
        raise InputError(f"{out}: a worker cannot see this folder; choose one that all workers share")
    reuse_freed_memory()  # Dask starts its workers with the opposite setting.
    return pickle.loads(parcel.path.read_bytes())


def run_case(work: Work | Parcel, staging: Path, scan: ScanSource) -> tuple[Outcome, dict[str, Staged]]:
    """A case's outcome, and its files by their place in the output folder. A full disk is raised."""
    work = _opened(work) if isinstance(work, Parcel) else work
    folder = _own_folder(staging, os.getpid(), threading.get_ident())
    for leftover in _files(folder):
        leftover.unlink()
    gc.collect(0)  # A cycle left by the last case may hold a whole scan.
    try:
        outcome = work(scan, folder)
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
                raise OSError(cause.errno, cause.strerror) from None
            cause = cause.__cause__
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        named = scan.name in message or str(scan.location) in message
        return Outcome("failed", message if named else f"{scan.location}: {message}"), {}
    return outcome, {
        path.relative_to(folder).as_posix(): Staged(file_hash(path), path.rename(staging / uuid4().hex))
        for path in _files(folder)
    }


@lru_cache(maxsize=256)
def _own_folder(staging: Path, process: int, thread: int) -> Path:
    """Each worker uses one folder for all its cases, as removing a folder can take milliseconds."""
    folder = staging / uuid4().hex
    folder.mkdir()
    return folder


def _files(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
