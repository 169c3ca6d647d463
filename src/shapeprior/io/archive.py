"""Models and calibrations in one file: a ZIP of `content.json` and `.npy` arrays.

Loading builds registered dataclasses, numbers, text and arrays, and runs nothing from the file.
"""

import dataclasses
import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.atomic import PathLike, atomic_path
from shapeprior.io.damage import reading
from shapeprior.storable import STORABLE

T = TypeVar("T")

FORMAT_VERSION = 1
_CONTENT = "content.json"
_KIND = "a file saved by shapeprior"
_UPGRADE = "upgrade with `pip install --upgrade shapeprior`"


def save(stored: object, path: PathLike) -> None:
    """Write a tree of storable dataclasses. The same content gives the same bytes."""
    content = _serialised(stored)
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def digest(stored: object) -> str:
    """The SHA-256 of the file that `save` writes."""
    return hashlib.sha256(_serialised(stored)).hexdigest()


def load(path: PathLike, cls: type[T]) -> T:
    """Read a `cls`. Every storable class that it can hold must have been imported."""
    with reading(Path(path), _KIND), zipfile.ZipFile(path) as archive:
        root = _root(archive)
        if STORABLE.get(root["type"]) is not cls:
            raise InputError(f"it holds a {root['type']}; give the file of a {_name_of(cls)}")
        return _decoded(root, archive)


def is_archive(path: PathLike) -> bool:
    """Whether a file starts as `save` starts it, though the rest may be damaged."""
    with reading(Path(path), _KIND), Path(path).open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and _CONTENT.encode() in start


def stored_type(path: PathLike) -> str:
    """The registered name of what a file holds."""
    with reading(Path(path), _KIND), zipfile.ZipFile(path) as archive:
        return _root(archive)["type"]


def _serialised(stored: object) -> bytes:
    members: dict[str, bytes] = {}
    content = {"format": "shapeprior", "version": FORMAT_VERSION, "root": _encoded(stored, members)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member in {_CONTENT: json.dumps(content).encode(), **members}.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # the default depends on the platform
            archive.writestr(entry, member)
    return buffer.getvalue()


def _name_of(cls: type) -> str:
    for name, registered in STORABLE.items():
        if registered is cls:
            return name
    raise TypeError(f"{cls.__name__} is not storable")


def _encoded(value: Any, members: dict[str, bytes]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, np.ndarray):
        name, buffer = f"arrays/{len(members)}.npy", io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        members[name] = buffer.getvalue()
        return {"array": name}
    if isinstance(value, tuple | list):
        return [_encoded(item, members) for item in value]
    if isinstance(value, Mapping):
        return {"items": [_encoded(item, members) for item in value.items()]}
    name = _name_of(type(value))
    fields = (field.name for field in dataclasses.fields(value) if field.init)
    return {"type": name, "fields": {field: _encoded(getattr(value, field), members) for field in fields}}


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > 2**31:
        raise ValueError(f"{name} is larger than any model")
    return archive.read(name)


def _root(archive: zipfile.ZipFile) -> dict[str, Any]:
    content = json.loads(_member(archive, _CONTENT))
    if content["version"] > FORMAT_VERSION:
        raise InputError(
            f"it is in format {content['version']}, newer than this release's {FORMAT_VERSION}; {_UPGRADE}"
        )
    return content["root"]


def _decoded(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_decoded(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return np.load(io.BytesIO(_member(archive, value["array"])), allow_pickle=False)
    if "items" in value:
        return dict(_decoded(value["items"], archive))
    cls = STORABLE.get(value["type"])
    if cls is None:
        raise InputError(f"it holds a {value['type']}, which only a newer release knows; {_UPGRADE}")
    if unknown := set(value["fields"]) - {field.name for field in dataclasses.fields(cls)}:
        raise InputError(f"its {value['type']} has {min(unknown)!r}, from a newer release; {_UPGRADE}")
    return cls(**{name: _decoded(field, archive) for name, field in value["fields"].items()})
