"""One message for a file that cannot be read, whatever its library raises."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError, naming


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """As `parsing`, for a path that must be a file."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a folder that may not be entered)
        problem = f"is not a file; give {kind}" if os.path.exists(path) else "does not exist; check the path"  # noqa: PTH110
        raise InputError(f"{path} {problem}")
    with parsing(path, kind):
        yield


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong with `path`, a `kind` such as "a NIfTI file", into an InputError."""
    # Libraries warn of harmless departures from a standard. Only one thread can safely change the filters.
    main = threading.current_thread() is threading.main_thread()
    quiet = warnings.catch_warnings(action="ignore") if main else nullcontext()
    try:
        with naming(path), quiet, np.errstate(all="ignore"):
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
