"""Outlining with little work: masks from a few points, and solids from a few slices."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from shapeprior.api.inputs import as_image, as_labels, is_path, like_input
from shapeprior.errors import InputError, naming
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.outlines import outlined
from shapeprior.geometry.solids import solid_from_slices
from shapeprior.io.atomic import PathLike, refuse_overwriting
from shapeprior.io.channels import Spacing
from shapeprior.io.checks.slices import outlined_slices
from shapeprior.io.outline_points import read_outline_points
from shapeprior.io.writing import output_format, write_labels

_AXES = ("x", "y", "z")


def outline(
    scan: Any,
    points: Any,
    out: PathLike | None = None,
    *,
    method: str = "edge",
    voxels: bool = False,
    spacing: Spacing = None,
) -> Any:
    """Labels from a few points in order around each structure, in the form of `scan`, and saved to `out`.

    `points` is a CSV table, one outline as (points, ndim), or a dict from each label to an outline or a
    list of outlines. They have x first, and are LPS millimetres, or indices if `voxels`. `method` joins
    them along the scan's `edge`, by a `spline`, or `linear`.
    """
    _check_output(out, scan, points)
    image = as_image(scan, spacing)
    with naming(points if is_path(points) else "the points"):
        outlines = [
            (label, given if voxels else image.grid.to_index(given))
            for label, given in _checked_outlines(points, image.grid.ndim)
        ]
        labels = outlined(image, outlines, method)
    return _delivered(labels, out, scan, scan)


def solid(
    labels: Any,
    out: PathLike | None = None,
    *,
    axis: str | None = None,
    method: str = "cubic",
    scan: Any = None,
    spacing: Spacing = None,
) -> Any:
    """Labels that were outlined on a few slices, with those between filled in, and saved to `out`.

    `axis` is that of the slices, `x`, `y` or `z`, and is found if not given. `method` is `cubic` or
    `rbf`. With `scan`, which DICOM outlines need, the result is on that scan's grid.
    """
    _check_output(out, labels, scan)
    grid = None if scan is None else as_image(scan, spacing).grid
    sparse = as_labels(labels, grid, spacing if grid is None else None)
    with naming(labels if is_path(labels) else "the labels"):
        filled = solid_from_slices(sparse, _slice_axis(sparse, axis), method)
    is_file = is_path(labels) and os.path.isfile(labels)  # noqa: PTH113
    return _delivered(filled, out, labels, labels if scan is None and is_file else scan)


def _check_output(out: PathLike | None, *inputs: Any) -> None:
    if out is not None:
        output_format(out)
        refuse_overwriting(out, filter(is_path, inputs))


def _delivered(labels: LabelMap, out: PathLike | None, form: Any, original: Any) -> Any:
    if out is not None:
        write_labels(out, labels, like=original if is_path(original) else None)
    return labels if isinstance(form, LabelMap) else like_input(labels, form)


def _checked_outlines(points: Any, ndim: int) -> list[tuple[int, np.ndarray]]:
    if is_path(points):
        outlines = read_outline_points(points, ndim)
    else:
        try:
            outlines = [
                (float(label), np.array(one, float))
                for label, given in (points if isinstance(points, Mapping) else {1: points}).items()
                for one in (given if len(given) and np.ndim(given[0]) == 2 else [given])
            ]
        except (TypeError, ValueError, IndexError):
            raise InputError(
                "they are no outlines; give {label: [(x, y), ...]} with numbers as labels"
            ) from None
    for label, one in outlines:
        if not (0 <= label < 2**31 and label == int(label)):
            raise InputError(f"a label is {label:g}; give whole numbers from 1, or 0 for a hole")
        if one.shape[1:] != (ndim,) or not np.isfinite(one).all():
            raise InputError(f"label {label:g}: the scan is {ndim}D; give {ndim} numbers for each point")
    return [(int(label), one) for label, one in outlines]


def _slice_axis(labels: LabelMap, axis: str | None) -> int:
    if labels.grid.ndim != 3:
        raise InputError("it is 2D, so there are no slices to fill; give a volume")
    if axis not in (None, *_AXES):
        raise InputError(f"there is no axis {axis!r}; choose x, y or z")
    mask = labels.voxels != 0
    filled = [np.flatnonzero(mask.any(tuple({0, 1, 2} - {along}))) for along in range(3)]
    gapped = [name for name, slices in zip(_AXES, filled, strict=True) if (np.diff(slices) > 1).any()]
    if not gapped or axis not in (None, *gapped):
        raise InputError(
            f"no empty slice lies between outlined ones{f' along {axis}' if axis else ''}; "
            "outline the first and last slice of each structure, and a few between them"
        )
    if axis is not None:
        return _AXES.index(axis)
    if (found := outlined_slices(mask)) is None:
        raise InputError(
            f"it does not look outlined slice by slice, though it has gaps along {' and '.join(gapped)}; "
            "to fill them, name the axis"
        )
    return found[0]
