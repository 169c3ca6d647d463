"""One message for a file that cannot be read, whatever its library raises."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapeprior.errors import InputError, naming


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while parsing `path`, a `kind` such as "a NIfTI file", into an InputError."""
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    if not path.is_file():
        raise InputError(f"{path} is not a file; give {kind}")
    try:
        with naming(path), warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} may not be read; change its permissions") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory; crop it, or use a larger machine") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(
            f"{path} is damaged, cut short or not {kind} ({cause}); copy or save it again"
        ) from error
