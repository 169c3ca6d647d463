"""Scans and labels as Python users hold them: paths, arrays, and nibabel or SimpleITK images.

A plain array is indexed as Pillow, scikit-image and SimpleITK hand it over: `[y, x]` or `[z, y, x]`, with
any channels last. Its `spacing`, in millimetres, follows the same order. `Image` and `LabelMap` are
indexed x first, so use `like_input` to get a result in the order and type of what went in.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from shapeprior.api.sides import Patterns, mirrored_names
from shapeprior.errors import InputError, naming
from shapeprior.geometry.case import Case
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io.channels import Spacing, with_spacing
from shapeprior.io.checks.findings import Finding, TrainingSet
from shapeprior.io.checks.inspection import Draft, inspected
from shapeprior.io.checks.mirrors import mirror_findings
from shapeprior.io.labels import from_stored, placed, read_outline
from shapeprior.io.masks.outline import Outline, agreed
from shapeprior.io.memory import held_like, is_array, stored_from
from shapeprior.io.scans import find_scan
from shapeprior.io.sources import ScanSource, joined_channels, stored_image
from shapeprior.io.training import first_cases, read_training_set


def as_image(scan: Any, spacing: Spacing = None, channels: int | None = None) -> Image:
    """A path, array, nibabel or SimpleITK image, or a list of these with one per channel, as an Image.

    `spacing` is for input that has none; for a path it has x first. `channels` is the number expected.
    An array of three axes is a volume, unless its last axis has that length, or is RGB(A) bytes.
    """
    if isinstance(scan, list | tuple) and scan and not isinstance(scan[0], list | tuple | int | float):
        parts = [as_image(part, spacing, 1) for part in scan]
        names = [part if is_path(part) else f"channel {index}" for index, part in enumerate(scan)]
        return joined_channels(parts, names)
    if is_path(scan):
        scan = find_scan(scan, channels)
    if isinstance(scan, ScanSource):
        return scan.read(spacing)
    if is_array(scan):
        return stored_image(stored_from(scan, spacing, channels), channels)
    image = scan if isinstance(scan, Image) else stored_image(stored_from(scan), channels)
    return image if spacing is None else Image(with_spacing(image.grid, spacing), image.voxels)


def as_labels(
    labels: Any, grid: Grid | None = None, spacing: Spacing = None, threshold: float | None = None
) -> LabelMap:
    """Labels in any form that `as_image` takes, on the scan's `grid` if one is given."""
    return agreed([as_outline(labels, grid, spacing, threshold)])[0].labels


def like_input(labels: LabelMap, scan: Any) -> Any:
    """Labels as an array, a nibabel image or a SimpleITK image, whichever `scan` was, in its axis order.

    For a path or an Image they stay a LabelMap.
    """
    if isinstance(scan, list | tuple) and not isinstance(scan[0], list | tuple | int | float):
        scan = scan[0]
    return labels if is_path(scan) or isinstance(scan, Image | ScanSource) else held_like(labels.voxels, scan)


def checked_training_set(
    data: Any,
    count: int | None = None,
    spacing: Spacing = None,
    threshold: float | None = None,
    mirror: Patterns = None,
) -> TrainingSet:
    """The first `count` cases of a folder, or of (image, labels) pairs or Cases, with all findings.

    Pairs may be listed, or given in a dict by case name. An image may be None where only masks are needed.
    Cases that match `mirror` are expected to be mirror images; they are returned as they are.
    """
    if is_path(data):
        training_set = read_training_set(data, count, spacing, threshold)
    else:
        items = _by_name(data.cases if isinstance(data, TrainingSet) else data)
        drafts, findings = [], []
        for name in first_cases(list(items), count):
            try:
                drafts.append(_draft(name, items[name], spacing, threshold))
            except InputError as error:
                findings.append(Finding(name, "error", str(error)))
        training_set = inspected(drafts, findings)
    names = [case.name for case in training_set.cases] + [error.case for error in training_set.errors]
    training_set = replace(training_set, mirrored=mirrored_names(mirror, names))
    return training_set.with_findings(mirror_findings(training_set.of_one_side))


def as_training_set(
    data: Any,
    count: int | None = None,
    spacing: Spacing = None,
    threshold: float | None = None,
    mirror: Patterns = None,
) -> TrainingSet:
    """As `checked_training_set`, but errors are raised, so the findings that remain are warnings."""
    training_set = checked_training_set(data, count, spacing, threshold, mirror)
    training_set.raise_errors()
    return training_set


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def as_outline(labels: Any, grid: Grid | None, spacing: Spacing, threshold: float | None) -> Outline:
    """As `as_labels`, before its values are agreed with those of other outlines."""
    if is_path(labels):
        outline = read_outline(Path(labels), grid, threshold)
    elif isinstance(labels, LabelMap):
        outline = Outline(labels)
    elif is_array(labels):
        colours = 3 if grid is not None and grid.ndim == 2 else 1
        outline = from_stored(stored_from(labels, spacing if grid is None else None, colours), threshold)
        spacing = None
    else:
        outline = from_stored(stored_from(labels), threshold)
    if grid is not None:
        return placed(outline, grid)
    return replace(outline, labels=replace(outline.labels, grid=with_spacing(outline.labels.grid, spacing)))


def _by_name(data: Any) -> dict[str, Any]:
    if isinstance(data, Mapping):
        items = {str(name): item for name, item in data.items()}
    elif isinstance(data, Iterable) and not hasattr(data, "__array__"):
        items = {}
        for number, item in enumerate(data, 1):
            name = item.name if isinstance(item, Case) else f"case_{number}"
            items[f"{name}_{number}" if name in items else name] = item
    else:
        raise InputError(
            f"cannot train on {type(data).__name__}; give a folder, or a list of (image, labels)"
        )
    if not items:
        raise InputError("there are no cases; give at least one (image, labels)")
    return items


def _draft(name: str, item: Any, spacing: Spacing, threshold: float | None) -> Draft:
    pair: Any = (item.image, item.labels) if isinstance(item, Case) else item
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError(f"it is a {type(item).__name__}; give each case as (image, labels)")
    scan: Any = pair[0]
    labels: Any = pair[1]
    # An array's mask says whether its last axis holds channels.
    channels = None
    if is_array(scan) and is_array(labels) and hasattr(scan, "shape") and hasattr(labels, "shape"):
        channels = 1 if scan.ndim == labels.ndim else None if scan.dtype == "uint8" else scan.shape[-1]
    with naming("its image"):
        image = None if scan is None else as_image(scan, spacing, channels)
    with naming("its mask"):
        return Draft(
            name, image, as_outline(labels, None if image is None else image.grid, spacing, threshold)
        )
