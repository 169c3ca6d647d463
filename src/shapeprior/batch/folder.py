"""An output folder belongs to one command, whose run.json says how its contents were made."""

import json
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from shapeprior.errors import InputError

PROVENANCE = "run.json"
VERSION = version("shapeprior")


def check_folder(out: Path, command: str, outputs: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder in which writing these files and subfolders would replace anything but their like."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file; name a folder for the results")
    taken = [out / name for name in (*outputs, PROVENANCE) if (out / name).exists()]
    if not taken:
        return
    places = {path.resolve() for path in taken}
    for path in inputs:
        if places.intersection((real := path.resolve(), *real.parents)):
            raise InputError(f"{path}: this input lies where the results go; choose another output folder")
    if _command_of(out) != command:
        for path in taken:
            if path.is_file() or any(path.iterdir()):
                raise InputError(f"{path}: `{command}` did not write this; choose another output folder")


def _command_of(out: Path) -> object:
    try:
        return json.loads((out / PROVENANCE).read_bytes())["command"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
