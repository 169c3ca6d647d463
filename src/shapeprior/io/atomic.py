"""Files that appear whole or not at all, and never in place of an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shapeprior.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same extension, and rename it to `path` once it is written."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.parent / f".partial-{os.urandom(6).hex()}{''.join(path.suffixes[-2:])[-16:]}"
    try:
        yield temporary
        if path.exists():
            # A power cut must not cost the old file. Waiting for new ones too would slow a batch.
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def refuse_overwriting(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is one of the inputs, or a folder that holds one, under any name or link."""
    output = Path(output)
    if not output.exists():
        return
    for given in map(Path, inputs):
        if given.exists() and any(output.samefile(place) for place in (given, *given.resolve().parents)):
            raise InputError(f"writing {output} would overwrite the input {given}; choose another output")
