"""3D Slicer's point lists, one specimen to a file. They are read into LPS millimetres."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.landmarks.record import Record

_SIGNS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1), "1": (1, 1, 1), "0": (-1, -1, 1)}
_MILLIMETRES = {"mm": 1.0, "um": 1e-3}
_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
# Slicer 5 adds each point's status after the named columns.
_DEFINED, _MISSING = "2", "3"
_SCHEMA = (
    "https://raw.githubusercontent.com/Slicer/Slicer/main/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def read_fcsv(path: Path) -> list[Record]:
    """A file that names no coordinate system is older than Slicer's change to LPS, and so in RAS."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    settings = (line.lstrip('"#').partition("=") for line in lines if line.startswith(("#", '"#')))
    header = {key.strip().lower(): value.strip(' ,"') for key, _, value in settings}
    columns = [name.strip().lower() for name in header.get("columns", _COLUMNS).split(",")]
    points, labels = [], []
    for cells in csv.reader(line for line in lines if line.strip(" ,") and not line.startswith(("#", '"#'))):
        row, status = dict(zip(columns, cells, strict=False)), "".join(cells[14:15]).strip()
        labels.append(row.get("label", ""))
        try:
            points.append([float(row[axis]) if status in ("", _DEFINED) else np.nan for axis in "xyz"])
        except (KeyError, ValueError):
            raise InputError(f"point {len(labels)} has no numbers for x, y and z; save it again") from None
    return [_record(path.stem, np.array(points), labels, header.get("coordinatesystem", "RAS"))]


def read_markups(path: Path) -> list[Record]:
    """The control points of all the file's point lists and curves, in order."""
    parts, labels = [], []
    for markup in json.loads(path.read_text(encoding="utf-8-sig"))["markups"]:
        unit = markup.get("coordinateUnits", "mm")
        unit = unit[0] if isinstance(unit, list) else unit
        if unit not in _MILLIMETRES:
            raise InputError(f"its coordinates are in {unit!r}; save them in mm or um")
        for point in markup.get("controlPoints", ()):
            placed = point.get("positionStatus", "defined") == "defined" and point.get("position")
            position = np.array(point["position"] if placed else [np.nan] * 3, float).reshape(3)
            parts.append(position * _signs(markup.get("coordinateSystem", "LPS")) * _MILLIMETRES[unit])
            labels.append(str(point.get("label", "")))
    return [_record(re.sub(r"(?i)(\.mrk)?\.json$", "", path.name), np.array(parts), labels, "LPS")]


def _signs(system: object) -> tuple[int, ...]:
    if (signs := _SIGNS.get(str(system).upper())) is None:
        raise InputError(f"its coordinate system is {system!r}; save it in LPS or RAS")
    return signs


def _record(name: str, points: np.ndarray, labels: Sequence[str], system: str) -> Record:
    # Labels such as F-1 or skull7-12 are Slicer's own counters, which say less than the order does.
    counted = [re.fullmatch(r".+[-_]\d+", label) is not None for label in labels]
    meaningful = all(labels) and len(set(labels)) == len(labels) and not all(counted)
    return Record(name, points.reshape(-1, 3) * _signs(system), tuple(labels) if meaningful else None)


def fcsv_text(points: np.ndarray, landmarks: Sequence[str]) -> str:
    file = io.StringIO()
    file.write(f"# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n# columns = {_COLUMNS}\n")
    writer = csv.writer(file, lineterminator="\n")
    for number, (label, position) in enumerate(zip(landmarks, _positions(points), strict=True), 1):
        status = _DEFINED if position else _MISSING
        writer.writerow([number, *(position or (0, 0, 0)), 0, 0, 0, 1, 1, 1, 0, label, "", "", status, 0])
    return file.getvalue()


def markups_text(points: np.ndarray, landmarks: Sequence[str]) -> str:
    control_points = [
        {
            "label": label,
            "position": position or [0, 0, 0],
            "positionStatus": "defined" if position else "missing",
        }
        for label, position in zip(landmarks, _positions(points), strict=True)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm"}
    return json.dumps({"@schema": _SCHEMA, "markups": [markup | {"controlPoints": control_points}]}, indent=1)


def _positions(points: np.ndarray) -> list[list[float] | None]:
    """2D points lie at z = 0."""
    return [None if np.isnan(row).any() else [*row, 0.0][:3] for row in points.tolist()]
