""".pts files, one specimen each: iBUG's, whose pixels count from one, and Landmark Editor's."""

from collections.abc import Sequence
from decimal import Context, Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.landmarks.record import Record
from shapeprior.shapes.specimens import check_size

# The origin moves in decimal arithmetic, so that no digit changes on the way there and back.
_EXACT = Context(prec=400)
_EDITOR_MISSING = 9999


def read(path: Path) -> list[Record]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    header, brace, body = text.partition("{")
    if brace:
        if "}" not in body:
            raise InputError("its closing brace is missing, so it is cut short; copy it again")
        count = header.lower().partition("n_points")[2].strip(": \t\n").split("\n")[0].strip()
        rows = [line.split() for line in body.partition("}")[0].split("\n") if line.strip()]
    else:
        lines = [line.split() for line in text.split("\n") if line.strip()]
        if len(lines) < 2 or not lines[0][0].lower().startswith("version"):
            raise InputError("it has neither points in braces nor a first line 'Version'; save it as .pts")
        count, rows = lines[1][0], [line[1:] for line in lines[2:]]
    check_size(1, int(count) if count.isdecimal() else len(rows))
    if count and count != str(len(rows)):
        raise InputError(f"it announces {count[:20]} points but has {len(rows)}; correct it")
    if {len(row) for row in rows} not in ({2}, {3}):
        raise InputError("its lines are not all 2D or all 3D points; give one point a line")
    try:
        points = np.array(
            [[float(_EXACT.subtract(Decimal(word), bool(brace))) for word in row] for row in rows]
        )
    except InvalidOperation:
        raise InputError("one of its coordinates is not a number; write them with decimal points") from None
    if not brace:
        points[(points == _EDITOR_MISSING).all(axis=1)] = np.nan
    return [Record(path.stem, points)]


def text(points: np.ndarray, landmarks: Sequence[str]) -> str:
    rows = (" ".join(f"{_EXACT.add(Decimal(repr(value)), 1):f}" for value in row) for row in points.tolist())
    return "\n".join(["version: 1", f"n_points: {len(landmarks)}", "{", *rows, "}", ""])
