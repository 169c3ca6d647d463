"""Opening one file by its format."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.damage import reading
from shapeprior.io.formats.registry import FORMATS, format_of, suffix_of
from shapeprior.io.formats.stored import Stored


def open_file(path: Path) -> Stored:
    """Read a header. Both this and the result's `load` raise nothing but InputError."""
    entry = format_of(path)
    if entry is None:
        raise InputError(unknown_format(path))
    kind = f"a {entry.name} file"
    with reading(path, kind):
        stored = entry.codec.read(path)
    for companion in stored.companions:
        if not companion.is_file():
            raise InputError(f"{path} keeps its voxels in {companion}, which is missing; copy that file too")
    return replace(stored, load=_guarded(stored.load, path, kind))


def _guarded(load: Callable[[], np.ndarray], path: Path, kind: str) -> Callable[[], np.ndarray]:
    def guarded() -> np.ndarray:
        with reading(path, kind):
            return load()

    return guarded


def is_dicom(path: Path) -> bool:
    """Whether a file is named or starts like DICOM. Old ones lack the preamble, and start at a low tag."""
    if format_of(path) is not None or path.is_dir():
        return False
    if suffix_of(path):
        return True
    with reading(path, "a scan"), path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (
        start[:2] in (b"\x02\x00", b"\x08\x00") and start[2:4] < b"\x19" and start[3:4] == b"\0"
    )


def unknown_format(path: Path) -> str:
    if not path.exists():
        return f"{path} does not exist; check the path"
    known = ", ".join(suffix for entry in FORMATS for suffix in entry.suffixes + entry.read_only)
    return f"{path} is not in a known format; give DICOM, or a file that ends in {known}"
