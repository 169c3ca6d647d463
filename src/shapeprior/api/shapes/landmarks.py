"""Landmarks as users hold them: files, folders or arrays."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.api.sides import Patterns, mirrored_names
from shapeprior.errors import InputError, naming
from shapeprior.io.atomic import PathLike, refuse_overwriting
from shapeprior.io.landmarks import files, spreadsheet
from shapeprior.io.landmarks.record import Record, gathered
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.specimens import Specimens, some
from shapeprior.wording import counted


def read_landmarks(landmarks: Any) -> Specimens:
    """Landmarks as they are, with NaN for missing points.

    Give files or folders, a (specimens, points, ndim) array, a dict of (points, ndim) arrays by name,
    or the result of `correspond`.
    """
    landmarks = getattr(landmarks, "specimens", landmarks)
    if isinstance(landmarks, Specimens):
        return landmarks
    if paths := paths_of(landmarks):
        return files.read_landmarks(paths)
    try:
        items = landmarks.items() if isinstance(landmarks, Mapping) else enumerate(landmarks, 1)
        records = [Record(str(name), np.asarray(points, float)) for name, points in items]
    except (TypeError, ValueError):
        raise InputError("landmarks must be files, or numbers of shape (specimens, points, 2 or 3)") from None
    for record in records:
        if record.points.shape[1:] not in ((2,), (3,)):
            raise InputError(f"specimen {record.name} has shape {record.points.shape}; give (points, 2 or 3)")
    return gathered(records)


def write_landmarks(
    landmarks: Any,
    out: PathLike,
    to: str | None = None,
    *,
    missing: str | None = None,
    mirror: Patterns = None,
) -> Specimens:
    """Write a `.csv` or `.tps` file, or a folder of `to` = fcsv, mrk.json or pts files.

    Missing points stay missing, unless `missing` names a rule for them.
    """
    specimens = read_landmarks(landmarks)
    specimens = specimens.mirrored(mirrored_names(mirror, specimens.names))
    if missing is not None:
        with naming(source_of(landmarks)):
            specimens = specimens.usable(missing)
    files.write_landmarks(Path(out), specimens, to, input_files(landmarks))
    if specimens.traits and (to or files.format_name(Path(out))) != "csv":
        specimens = specimens.noting(f"Only CSV can hold the columns {some(list(specimens.traits))}.")
    return specimens


def as_specimens(
    landmarks: Any,
    missing: str = "refuse",
    mirror: Patterns = None,
    table: PathLike | None = None,
    least: int = 2,
) -> Specimens:
    """At least `least` complete specimens, declared mirror images reflected, and others pointed out."""
    specimens = read_landmarks(landmarks)
    if table is not None:
        specimens = spreadsheet.with_traits(specimens, Path(table))
    with naming(source_of(landmarks)):
        marks = zip(specimens.names, specimens.traits.get("mirror", ()), strict=False)
        declared = mirrored_names(mirror, specimens.names) | {name for name, mark in marks if mark == "yes"}
        traits = {column: values for column, values in specimens.traits.items() if column != "mirror"}
        specimens = replace(specimens.mirrored(declared), traits=traits).usable(missing)
        if len(specimens) < least:
            raise InputError(f"it has {counted(len(specimens), 'specimen')}; give at least {least}")
    if (reflected := specimens.mirror_images).any():
        specimens = specimens.noting(
            f"Specimen {specimens.named(reflected)} looks like a mirror image of the others, and was not "
            "reflected. If it is one, declare it with --mirror."
        )
    return specimens


def paths_of(landmarks: Any) -> list[Path]:
    given = landmarks if isinstance(landmarks, list | tuple) else [landmarks]
    return list(map(Path, given)) if all(isinstance(each, str | os.PathLike) for each in given) else []


def source_of(landmarks: Any) -> str:
    """What to call the input in a message."""
    return some([str(path) for path in paths_of(landmarks)], 3)


def input_files(landmarks: Any, *others: PathLike | None) -> tuple[Path, ...]:
    own = [file.absolute() for path in paths_of(landmarks) for file in files.landmark_files(path)]
    return (*own, *(Path(path).absolute() for path in others if path is not None))


def output_files(folder: PathLike, names: Sequence[str], inputs: Iterable[Path]) -> list[Path]:
    """Paths in the folder, checked together before any is written."""
    if Path(folder).is_file():
        raise InputError(f"{folder} is a file; give a folder for the results")
    paths = [Path(folder, name) for name in names]
    for path in paths:
        refuse_overwriting(path, inputs)
    return paths


def specimen_rows(specimens: Specimens, columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A row for each specimen: its name, its traits, and these columns."""
    everything = {"specimen": specimens.names, **specimens.traits, **columns}
    lists = [values.tolist() if isinstance(values, np.ndarray) else values for values in everything.values()]
    return [dict(zip(everything, row, strict=True)) for row in zip(*lists, strict=True)]


def write_shapes(path: Path, like: Specimens, names: Sequence[str], points: np.ndarray) -> None:
    """Other configurations of the same landmarks, as a table that can be read again."""
    spreadsheet.write(path, Specimens(tuple(names), like.landmarks, points), digits=10)


def in_place(preshapes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each preshape with the position, orientation and size of its counterpart among `points`."""
    sizes = space.centroid_size(points)[:, np.newaxis, np.newaxis]
    return sizes * space.align(preshapes, space.centred(points)) + points.mean(axis=1, keepdims=True)
