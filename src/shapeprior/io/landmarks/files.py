"""Reading and writing landmarks by the file's extension."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError, naming
from shapeprior.io.atomic import atomic_path, refuse_overwriting
from shapeprior.io.damage import reading
from shapeprior.io.folders import distinct_names, entries
from shapeprior.io.landmarks import pts, slicer, spreadsheet, tps
from shapeprior.io.landmarks.record import Record, gathered
from shapeprior.shapes.specimens import Specimens, some

MAX_BYTES = 2**30


@dataclass(frozen=True)
class Format:
    """`one_text` gives the file of one specimen, where the format holds no more."""

    kind: str
    read: Callable[[Path], list[Record]]
    one_text: Callable[[np.ndarray, Sequence[str]], str] | None = None


FORMATS = {
    "csv": Format("a CSV table", spreadsheet.read),
    "tps": Format("a TPS file", tps.read),
    "fcsv": Format("a Slicer point list", slicer.read_fcsv, slicer.fcsv_text),
    "mrk.json": Format("a Slicer markups file", slicer.read_markups, slicer.markups_text),
    "pts": Format("a .pts file", pts.read, pts.text),
}
_OTHER_ENDINGS = {".json": "mrk.json", ".tsv": "csv", ".txt": "csv"}


def format_name(path: Path) -> str | None:
    return next((name for name in FORMATS if path.name.lower().endswith(f".{name}")), None)


def format_to_read(path: Path) -> str | None:
    """A file that is named outright may also have a less telling ending."""
    return format_name(path) or _OTHER_ENDINGS.get(path.suffix.lower())


def landmark_files(path: Path) -> list[Path]:
    """A file itself, or a folder's landmark files. Tables count only in a folder with no other kind."""
    if not path.is_dir():
        return [path]
    if (own := path / "landmarks.csv").is_file():
        return [own]
    files = [file for file in entries(path)[0] if format_name(file) and not file.match("*.cells.csv")]
    if not files:
        raise InputError(f"{path} holds no landmark files; give files that end in {some(list(FORMATS))}")
    return [file for file in files if format_name(file) != "csv"] or files


def read_landmarks(paths: Sequence[Path]) -> Specimens:
    """All specimens of these files and folders. With several, the trait `source` says whence each came."""
    sources = distinct_names([[path.name.split(".")[0], path.absolute().parent.name] for path in paths])
    found = [
        (source, file, record)
        for path, source in zip(paths, sources, strict=True)
        for file in landmark_files(path)
        for record in _read(file)
    ]
    records = [record for _, _, record in found]
    if len(paths) > 1:
        records = [replace(r, traits={"source": source, **r.traits}) for source, _, r in found]
    if len({record.name for record in records}) < len(records):
        holders = Counter(file for _, file, _ in found)
        prefixes = [file.stem if len(paths) == 1 else source for source, file, _ in found]
        if len(paths) > 1 or (len(holders) > 1 and any(r.name != f.name.split(".")[0] for _, f, r in found)):
            records = [replace(r, name=f"{p}/{r.name}") for r, p in zip(records, prefixes, strict=True)]
    with naming(some([str(path) for path in paths], 3)):
        specimens = gathered(records)
    return replace(specimens, cells=spreadsheet.read_cells(found[0][1], specimens))


def _read(path: Path) -> list[Record]:
    name = format_to_read(path)
    with reading(path, FORMATS[name].kind if name else "a landmark file"):
        if name is None:
            raise InputError(f"its kind is unknown; give landmark files that end in {some(list(FORMATS))}")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**30} GB; split it")
        return FORMATS[name].read(path)


def write_landmarks(
    path: Path, specimens: Specimens, name: str | None = None, inputs: Sequence[Path] = ()
) -> None:
    """Write one file, or a folder of them in the format `name` if that holds one specimen a file."""
    ending = format_name(path)
    if (name := name or ending) not in FORMATS or ending not in (None, name):
        raise InputError(
            f"{path} does not say which format to write; end it in .csv or .tps, "
            "or name a folder and set --to fcsv, mrk.json or pts"
        )
    if (one_text := FORMATS[name].one_text) is None:
        target = path if ending else path / f"landmarks.{name}"
        refuse_overwriting(target, inputs)
        return spreadsheet.write(target, specimens) if name == "csv" else _save(target, tps.text(specimens))
    if ending and len(specimens) > 1:
        raise InputError(
            f"{path} can hold one specimen, not {len(specimens)}; name a folder and set --to {name}"
        )
    stems = distinct_names([[each] for each in specimens.names])
    targets = [path] if ending else [path / f"{stem}.{name}" for stem in stems]
    for target in targets:
        refuse_overwriting(target, inputs)
    for target, points in zip(targets, specimens.points, strict=True):
        _save(target, one_text(points, specimens.landmarks))
    return None


def _save(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")
