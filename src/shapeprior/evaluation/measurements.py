"""The size, place and intensity of each label."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapeprior.geometry.grid import Box, Grid
from shapeprior.geometry.image import Image, LabelMap


def size_column(grid: Grid) -> str:
    """`volume_mm3` or `area_mm2`; `volume_px` or `area_px` where the scan states no spacing."""
    return ("area" if grid.ndim == 2 else "volume") + (f"_mm{grid.ndim}" if grid.calibrated else "_px")


def measure(image: Image, labels: LabelMap, values: Sequence[int], box: Box) -> list[dict[str, Any]]:
    """One row for each of `values`, all of whose voxels lie in `box`. Centroids are in LPS."""
    grid, inside, voxels = labels.grid, labels.voxels[box], image.voxels[(slice(None), *box)]
    suffixes = [""] if image.channels == 1 else [f"_{channel}" for channel in range(image.channels)]
    rows = []
    for value in values:
        mask = inside == value
        count = int(np.count_nonzero(mask))
        row: dict[str, Any] = {"label": value, "name": labels.names.get(value, ""), "voxels": count}
        row[size_column(grid)] = count * grid.voxel_volume
        centre = grid.to_world(_mean_index(mask) + [part.start for part in box]).tolist() if count else None
        for axis, letter in enumerate("xyz"[: grid.ndim]):
            row[f"centroid_{letter}_{grid.unit}"] = centre[axis] if centre else None
        for suffix, channel in zip(suffixes, voxels, strict=True):
            found = channel[mask].astype(float)
            found = found[np.isfinite(found)]
            row[f"mean_intensity{suffix}"] = float(found.mean()) if found.size else None
            row[f"sd_intensity{suffix}"] = float(found.std()) if found.size else None
        rows.append(row)
    return rows


def slice_counts(mask: np.ndarray) -> list[np.ndarray]:
    """For each axis, how many voxels of the mask each slice across it holds."""
    rest = mask.sum(0, dtype=np.int32)
    first = mask.reshape(len(mask), -1).sum(1)
    return [first, rest] if mask.ndim == 2 else [first, rest.sum(1), rest.sum(0)]


def _mean_index(mask: np.ndarray) -> np.ndarray:
    return np.array([counts @ np.arange(len(counts)) / counts.sum() for counts in slice_counts(mask)])
