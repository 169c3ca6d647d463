"""Which DICOM files belong together, and which are scans at all."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from shapeprior.errors import InputError
from shapeprior.io.dicom.headers import Header, read_header

_INDEXES = ("DICOMDIR", "DIRFILE")
_NOT_SCANS = ("SEG", "RTDOSE")
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


class Series(NamedTuple):
    paths: tuple[Path, ...]
    number: str = ""
    problem: str | None = None


class _Stack(NamedTuple):
    """What is kept of files that may form one volume. A study's headers would not fit in memory."""

    first: Header
    paths: list[Path]
    instance_numbers: set[str]
    is_volume: bool


def sort_into_series(paths: Sequence[Path]) -> list[Series]:
    """Volumes, single pictures and damaged files. A volume's localizers and summaries are left out."""
    folders = defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    damaged: list[Series] = []
    spoiled: dict[Path, str | None] = {}
    by_series: dict[tuple[str, ...], list[_Stack]] = defaultdict(list)
    for files in folders.values():
        headers, broken = _headers(files)
        stacks = _stacks(
            [header for header in headers if header.frames and header.modality not in _NOT_SCANS]
        )
        series = [stack for stack in stacks if stack.is_volume and len(stack.paths) > 1]
        # Among slices, a cut file may be the first or last one, which would leave no gap to notice.
        broken = [file for file in broken if not series or _was_dicom(file.paths[0])]
        if broken and len(series) == 1:
            spoiled[series[0].paths[0]] = broken[0].problem
        else:
            damaged += broken
        for stack in stacks:
            _add(stack, by_series[_series_key(stack.first)])
    studies = {stack.first.study for stacks in by_series.values() for stack in stacks if stack.is_volume}
    return damaged + [
        Series(
            tuple(stack.paths),
            stack.first.series_number,
            next(filter(None, map(spoiled.get, stack.paths)), None),
        )
        for stacks in by_series.values()
        for stack in stacks
        if stack.is_volume or not (stack.first.study in studies and _is_accessory(stack.first, stacks))
    ]


def _headers(files: list[Path]) -> tuple[list[Header], list[Series]]:
    headers, broken = [], []
    for path in files:
        try:
            headers += [] if path.name.upper() in _INDEXES else [read_header(path)]
        except InputError as error:
            broken.append(Series((path,), problem=str(error)))
    return headers, broken


def _was_dicom(path: Path) -> bool:
    """Whether a damaged file is the remains of a DICOM file, and not something else under such a name."""
    try:
        with path.open("rb") as file:
            start = file.read(132)
    except OSError:
        return True
    return start[128:] == b"DICM" or not any(start)


def _series_key(header: Header) -> tuple[str, ...]:
    return header.study, header.series, header.series_number


def _is_slice(header: Header) -> bool:
    return header.is_placed and "LOCALIZER" not in header.image_type


def _is_accessory(header: Header, series: list[_Stack]) -> bool:
    captured = header.sop_class.startswith(_SECONDARY_CAPTURE)
    return not _is_slice(header) or captured or any(stack.is_volume for stack in series)


def _stackable(first: Header, second: Header) -> bool:
    if not (_is_slice(first) and _is_slice(second)) or first.size != second.size:
        return False
    pairs = zip(first.frames[0].directions or (), second.frames[0].directions or (), strict=True)
    return all(abs(one - other) < 0.01 for one, other in pairs)


def _stacks(headers: list[Header]) -> list[_Stack]:
    """One folder's files by series, size and orientation, without exact copies."""
    groups: dict[tuple[str, ...], list[list[Header]]] = defaultdict(list)
    originals: dict[tuple[object, ...], Header] = {}
    for header in headers:
        original = originals.setdefault((header.instance, header.frames[0]), header)
        if (
            original is not header
            and _is_slice(header)
            and filecmp.cmp(original.path, header.path, shallow=False)
        ):
            continue
        candidates = groups[_series_key(header)]
        if group := next((group for group in candidates if _stackable(group[0], header)), None):
            group.append(header)
        else:
            candidates.append([header])
    return [
        _Stack(group[0], [h.path for h in group], {h.instance_number for h in group}, _is_volume(group))
        for candidates in groups.values()
        for group in candidates
    ]


def _is_volume(group: list[Header]) -> bool:
    return _is_slice(group[0]) and len({frame.position for header in group for frame in header.frames}) > 1


def _add(stack: _Stack, series: list[_Stack]) -> None:
    """Join a series that an export split over folders. A second copy of it repeats the instance numbers."""
    for index, other in enumerate(series if stack.first.series else ()):
        if _stackable(other.first, stack.first) and other.instance_numbers.isdisjoint(stack.instance_numbers):
            numbers = other.instance_numbers | stack.instance_numbers
            series[index] = _Stack(other.first, other.paths + stack.paths, numbers, True)
            return
    series.append(stack)
