"""Finding the scans among files and folders, and reading one."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from shapeprior.errors import InputError
from shapeprior.geometry.image import Image
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing
from shapeprior.io.folders import distinct_names, plain_name, walk
from shapeprior.io.formats.registry import case_name, format_of, suffix_of
from shapeprior.io.numbered import join_channels
from shapeprior.io.opening import is_dicom, unknown_format
from shapeprior.io.sources import ScanSource


@dataclass(frozen=True)
class _Found:
    """A scan, the file or folder it is named after, and what tells it from others there."""

    source: ScanSource
    place: Path
    detail: str


def find_scans(
    paths: PathLike | Iterable[PathLike],
    channels: int | None = None,
    exclude: Iterable[PathLike] = (),
    whole_names: Collection[str] = (),
) -> list[ScanSource]:
    """Every scan in these files and folder trees, sorted by case name. No two share a name.

    `channels` is the number that each scan should have; it decides whether x_0000 and x_0001 are one
    scan or two, as does finding such a name in `whole_names`. Folders in `exclude`, and label folders,
    are not searched. A broken scan is returned too, and raises when it is read.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    skipped = {Path(path).resolve() for path in exclude}
    found: list[_Found] = []
    files = []
    for path in dict.fromkeys(Path(os.path.abspath(path)) for path in given):  # noqa: PTH100 (links keep their names)
        if not path.exists():
            raise InputError(unknown_format(path))
        if path.is_dir():
            listed, series = _search(path, skipped, whole_names)
            if not listed and not series:
                raise InputError(
                    f"{path} holds no scans; give scan files, a DICOM folder or a folder of scans"
                )
            files += listed
            found += series
        else:
            files.append(path)
    found += _dicom([path for path in files if _is_dicom(path)], None, ())
    found += _files([path for path in dict.fromkeys(files) if not _is_dicom(path)], channels, whole_names)
    found = list({(item.source.paths, item.detail): item for item in found}.values())
    if not found:
        raise InputError("no scans were given; give scan files, a DICOM folder or a folder of scans")
    found.sort(key=lambda item: item.source.paths)
    names = distinct_names([_name_choices(item) for item in found])
    sources = [
        replace(item.source, name=name, channels=channels) for item, name in zip(found, names, strict=True)
    ]
    return sorted(sources, key=lambda source: source.name)


def find_scan(path: PathLike, channels: int | None = None) -> ScanSource:
    """The one scan in a file or folder."""
    if channels in (None, 1) and Path(path).is_file() and format_of(Path(path)) is not None:
        return ScanSource(plain_name(case_name(Path(path))), (Path(path).absolute(),), channels=channels)
    sources = find_scans(path, channels)
    if len(sources) > 1:
        names = ", ".join(source.name for source in sources[:5]) + ", …" * (len(sources) > 5)
        raise InputError(f"{path} holds {len(sources)} scans ({names}); give one of them")
    return sources[0]


def read_image(path: PathLike, spacing: Spacing = None, channels: int | None = None) -> Image:
    """Read a file or a DICOM folder. `spacing`, in millimetres with x first, is for files that state none."""
    return find_scan(path, channels).read(spacing)


def _is_dicom(path: Path) -> bool:
    try:
        return is_dicom(path)
    except InputError:
        return False


def _search(
    folder: Path, skipped: Collection[Path], whole_names: Collection[str]
) -> tuple[list[Path], list[_Found]]:
    """A tree's scan files, and its DICOM scans. Previews that come with a DICOM export are not scans."""
    everything = list(walk(folder, skipped))
    series = _dicom([path for path in everything if _is_dicom(path)], folder, whole_names)
    exports = {item.source.location for item in series if len(item.source.paths) > 1}
    discs = {path.parent for path in everything if path.name.upper() == "DICOMDIR"}
    files = []
    for path in everything:
        if entry := format_of(path):
            if not (entry.picture and (path.parent in exports or discs.intersection(path.parents))):
                files.append(path)
        elif not os.access(path, os.R_OK):
            files.append(path)
    return files, series


def _dicom(paths: list[Path], root: Path | None, whole_names: Collection[str]) -> list[_Found]:
    """A series is named after the entry of `root` that holds it, and a lone file after itself."""
    if not paths:
        return []
    from shapeprior.io.dicom.search import Series, sort_into_series

    pictures = {path for path in paths if path.parent == root and plain_name(case_name(path)) in whole_names}
    everything = sort_into_series([path for path in paths if path not in pictures])
    everything += [Series((path,)) for path in pictures]
    if root is None and not everything:
        everything = [
            Series((path,), problem=f"{path} is DICOM, but not a scan; give a scan's files") for path in paths
        ]
    neighbours = Counter(series.paths[0].parent for series in everything if series.problem is None)
    found = []
    for series in everything:
        folder = Path(os.path.commonpath([path.parent for path in series.paths]))
        nested = root is not None and folder != root
        if len(series.paths) == 1 and not (nested and neighbours[folder] == 1 and series.problem is None):
            place, name = series.paths[0], case_name(series.paths[0])
        else:
            place, name = folder, folder.relative_to(root).parts[0] if root and nested else folder.name
        found.append(
            _Found(
                ScanSource(name, series.paths, True, problem=series.problem), place, series.number or "dicom"
            )
        )
    return found


def _files(files: list[Path], channels: int | None, whole_names: Collection[str]) -> list[_Found]:
    sources, others = join_channels(files, channels, whole_names)
    for path in others:
        sources.append(
            ScanSource(case_name(path), (path,), problem=None if format_of(path) else _why_unusable(path))
        )
    return [_Found(s, s.paths[0], suffix_of(s.paths[0])[1:].replace(".", "_")) for s in sources]


def _why_unusable(path: Path) -> str:
    return (
        unknown_format(path) if os.access(path, os.R_OK) else f"{path} may not be read; check its permissions"
    )


def _name_choices(item: _Found) -> list[str]:
    """The plain name; then with the format or series number; then with more and more of the path."""
    name, folders = item.source.name, list(item.place.parent.parts[1:])
    own = item.place.name if item.place.is_dir() else name
    if own != name:
        # A series deep in an export, named after the export: the folders between tell it from its siblings.
        start = len(folders) - folders[::-1].index(name) - 1
        name, folders = "_".join([*folders[start:], own]), folders[:start]
    with_folders = ["_".join([*folders[-count:], name]) for count in range(1, len(folders) + 1)]
    choices = [item.source.name, name, *with_folders[:6], *with_folders[-1:] * (6 - len(with_folders))]
    return choices + [f"{choice}_{item.detail}" for choice in choices]
