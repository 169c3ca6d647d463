"""What happens in a worker."""

import errno
import gc
import pickle
import shutil
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from shapeprior.batch.folder import VERSION
from shapeprior.batch.ledger import file_hash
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


def run_case(work: Work | Parcel, job: tuple[ScanSource, Path]) -> tuple[Outcome, dict[str, str]]:
    """A case's outcome, and the hash of each file that it left in its folder. A full disk is raised."""
    scan, folder = job
    work = _opened(work) if isinstance(work, Parcel) else work
    shutil.rmtree(folder, ignore_errors=True)  # A worker that died on this case may have left files.
    folder.mkdir()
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
    files = (path for path in folder.rglob("*") if path.is_file())
    return outcome, {path.relative_to(folder).as_posix(): file_hash(path) for path in files}
