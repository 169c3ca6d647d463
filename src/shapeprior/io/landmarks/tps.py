"""Rohlf's TPS files, as tpsDig writes them."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.landmarks.record import Record
from shapeprior.shapes.specimens import Specimens, check_size

_MISSING = -1.0


@dataclass
class _Block:
    """One specimen: `runs` are the announced counts of its landmarks and curves, and the lines found."""

    ndim: int
    keys: dict[str, str] = field(default_factory=dict)
    runs: list[tuple[int, list[tuple[int, str]]]] = field(default_factory=list)


def read(path: Path) -> list[Record]:
    """Curve points follow the landmarks, outlines are left out, and a point of all -1 is missing."""
    blocks = _blocks(path.read_text(encoding="utf-8-sig", errors="replace"))
    return [_record(block, name) for block, name in zip(blocks, _names(blocks, path), strict=True)]


def _blocks(text: str) -> list[_Block]:
    blocks: list[_Block] = []
    lines: list[tuple[int, str]] = []
    outlines = False
    for number, line in enumerate(text.replace("\x1a", "").split("\n"), 1):
        if "=" not in line:
            if line.strip():
                lines.append((number, line))
            continue
        key, _, value = line.partition("=")
        key, value = key.strip().upper(), value.strip()
        if key in ("LM", "LM3"):
            blocks.append(_Block(3 if key == "LM3" else 2))
        elif not blocks:
            continue
        lines = []
        outlines = key == "OUTLINES" or (outlines and key not in ("LM", "LM3", "CURVES"))
        if key in ("LM", "LM3", "POINTS") and not outlines:
            if not value.isdecimal():
                raise InputError(f"line {number}: {key} is {value!r}; write the number of points there")
            check_size(len(blocks), int(value))
            blocks[-1].runs.append((int(value), lines))
        elif value:
            blocks[-1].keys[key] = value
    if not blocks:
        raise InputError("it has no line LM= or LM3=; save it as a TPS file in plain text")
    return blocks


def _names(blocks: list[_Block], path: Path) -> list[str]:
    """The IDs; the pictures' names where IDs repeat, as in joined files; else numbers."""
    ids = [block.keys.get("ID", "") for block in blocks]
    pictures = [PureWindowsPath(block.keys.get("IMAGE", "")).stem for block in blocks]
    for names in (ids, pictures):
        if all(names) and len(set(names)) == len(names):
            return names
    if len(blocks) == 1:
        return [path.stem]
    given = [own or picture for own, picture in zip(ids, pictures, strict=True)]
    counts = Counter(given)
    return [
        name if name and counts[name] == 1 else f"{name}#{n}" if name else str(n)
        for n, name in enumerate(given, 1)
    ]


def _record(block: _Block, name: str) -> Record:
    numbers: list[float] = []
    for count, lines in block.runs:
        if len(lines) != count:
            raise InputError(f"specimen {name} announces {count} points but has {len(lines)}; correct it")
        for number, line in lines:
            words = _words(line)
            try:
                numbers += map(float, words)
            except ValueError:
                words = []
            if len(words) != block.ndim:
                raise InputError(
                    f"specimen {name}, line {number}: {line.strip()[:40]!r} is not {block.ndim} numbers; "
                    "2D points follow LM= and 3D points LM3="
                )
    points = np.array(numbers, float).reshape(-1, block.ndim)
    points[(points == _MISSING).all(axis=1)] = np.nan
    try:
        (scale,) = map(float, _words(block.keys.get("SCALE", "1")))
    except ValueError:
        scale = math.nan
    if not 0 < scale < math.inf:
        raise InputError(f"specimen {name} has SCALE={block.keys['SCALE']}; give a positive scale, or none")
    return Record(name, points * scale, scaled="SCALE" in block.keys)


def _words(line: str) -> list[str]:
    """As `float` reads them. tpsDig writes the decimal mark of its user's language, and R writes NA."""
    return line.upper().replace(",", ".").replace("NAN", "NA").replace("NA", "NAN").split()


def text(specimens: Specimens) -> str:
    """Coordinates are written in their own units, with no SCALE left to apply."""
    points = specimens.points.copy()
    # A real point at -1 moves by the least step, so that it does not come back as missing.
    points[(points == _MISSING).all(axis=2), 0] = np.nextafter(_MISSING, 0)
    points[np.isnan(points)] = _MISSING
    lines = []
    for name, rows in zip(specimens.names, points.tolist(), strict=True):
        lines.append(f"{'LM3' if specimens.ndim == 3 else 'LM'}={len(rows)}")
        lines += [" ".join(map(repr, row)) for row in rows]
        lines.append(f"ID={' '.join(name.splitlines())}")
    return "\n".join(lines) + "\n"
