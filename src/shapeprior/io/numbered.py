"""Files named CASE_0000, CASE_0001, …: the channels of one scan, as nnU-Net has them, or numbered scans."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from shapeprior.errors import InputError
from shapeprior.io.channels import MAX_UNDECLARED_CONTRASTS
from shapeprior.io.folders import plain_name
from shapeprior.io.formats.registry import case_name, format_of, suffix_of
from shapeprior.io.opening import open_file
from shapeprior.io.sources import ScanSource

_NUMBERED = re.compile(r"(.+)_(\d{4})")


def join_channels(
    files: list[Path], channels: int | None, whole_names: Collection[str]
) -> tuple[list[ScanSource], list[Path]]:
    """The scans that are made of channel files, and the files that remain.

    Without an expected number of `channels`, a scan should have as many as any other in its folder.
    Channels that lie beside a scan's first file are found even if they were not given.
    """
    families: dict[tuple[Path, str, str], dict[int, Path]] = defaultdict(dict)
    for path in filter(format_of, files):
        match = _NUMBERED.fullmatch(case_name(path))
        if match and plain_name(match[0]) not in whole_names:
            families[path.parent, match[1], suffix_of(path)][int(match[2])] = path
    families = {key: family for key, family in families.items() if _are_channels(family, channels)}
    counts: dict[Path, int] = {}
    for (folder, _, _), family in families.items():
        if 0 in family:
            counts[folder] = max(counts.get(folder, 0), channels or max(family) + 1)
    scans = []
    for (folder, name, suffix), family in families.items():
        if folder in counts:
            expected = {index: folder / f"{name}_{index:04}{suffix}" for index in range(counts[folder])}
            family = {index: path for index, path in expected.items() if path.exists()} | family
            lacking = [path.name for index, path in expected.items() if index not in family]
            problem = f"{folder / name} lacks the channel {', '.join(lacking)}; add it" if lacking else None
            scans.append(ScanSource(name, tuple(family[index] for index in sorted(family)), problem=problem))
    joined = {path for scan in scans for path in scan.paths}
    return scans, [path for path in files if path not in joined]


def _are_channels(family: dict[int, Path], channels: int | None) -> bool:
    if max(family) >= (channels or 2 * MAX_UNDECLARED_CONTRASTS):
        return False
    first = family[min(family)]
    if channels == 1:
        return not first.with_name(first.name.replace("_0000.", "_0001.")).exists()
    if channels is None and len(family) == 1:
        return True
    try:
        stored = open_file(first)
    except InputError:
        return True
    # A file that holds all the channels is a scan by itself.
    return stored.channels == 1 or (stored.meaning == "colour" and channels != 3)
