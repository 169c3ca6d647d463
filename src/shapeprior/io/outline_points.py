"""Tables of points around structures."""

from collections import defaultdict

import numpy as np

from shapeprior.errors import InputError
from shapeprior.io.atomic import PathLike
from shapeprior.io.tables import read_table

_ALIASES = {f"{axis}_{unit}": axis for axis in "xyz" for unit in ("mm", "px")}


def read_outline_points(path: PathLike, ndim: int) -> list[tuple[float, np.ndarray]]:
    """Each outline's label and its (points, ndim), from columns `x,y[,z]` and perhaps `label,outline`."""
    axes = "xyz"[:ndim]
    outlines = defaultdict(list)
    for row in read_table(path, tuple(axes), _ALIASES):
        label = row.number("label") if "label" in row else 1
        outlines[label, row.get("outline", "").casefold()].append([row.number(axis) for axis in axes])
    if not outlines:
        raise InputError(f"{path} holds no points; give one row for each point around the structure")
    return [(label, np.array(points)) for (label, _), points in outlines.items()]
