"""What a file or folder holds, as plain data."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.io import archive
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing
from shapeprior.io.dataset import declared_channels
from shapeprior.io.formats.registry import case_name
from shapeprior.io.labels import label_counts, read_if_labels
from shapeprior.io.opening import is_dicom
from shapeprior.io.scans import find_scans
from shapeprior.io.sources import ScanSource
from shapeprior.io.training import find_layout, is_training_folder

Facts = dict[str, Any]


def info(path: PathLike, *, spacing: Spacing = None) -> Facts:
    """Describe a scan, a label map, a folder of scans, a training folder, a model or a calibration.

    `kind` says which it is. The result can be written as JSON, and says nothing about a patient.
    """
    path = Path(path)
    saved = path.is_file() and archive.is_archive(path)
    if saved or is_training_folder(path):
        if spacing is not None:
            raise InputError(f"{path} is not a scan, so a spacing does not apply to it; leave that out")
        return _saved(path) if saved else _training_folder(path)
    if path.is_file() and is_dicom(path):
        from shapeprior.io.dicom.outlines import outline_names

        if (names := outline_names(path)) is not None:
            return {"kind": "DICOM outlines", "labels": [{"value": v, "name": n} for v, n in names.items()]}
    channels = declared_channels(path)
    # One file of several channels is described by itself.
    sources = find_scans(path, channels, whole_names=[case_name(path)] if channels and channels > 1 else ())
    if len(sources) == 1:
        return _scan(sources[0], spacing)
    return {"kind": "scans", "scans": [_listed(source) for source in sources]}


def _scan(source: ScanSource, spacing: Spacing) -> Facts:
    image = source.read(spacing)
    facts = {"kind": "scan", "case": source.name, **_geometry(image.grid)}
    facts |= {"channels": image.channels, "type": image.voxels.dtype.name, **_range(image.voxels)}
    if source.is_dicom:
        facts |= {"files": len(source.paths), "resampled": source.resampled_from() is not None}
    elif (labels := read_if_labels(source, image)) is not None:
        facts |= {"kind": "labels", "labels": _labels(labels, image.grid)}
    return facts


def _geometry(grid: Grid) -> Facts:
    """Without a spacing, millimetres are null and the affine is in pixels."""
    size = "voxel_volume_mm3" if grid.ndim == 3 else "pixel_area_mm2"
    facts = {
        "size": list(grid.shape),
        "spacing_mm": grid.spacing.tolist() if grid.calibrated else None,
        "affine": (grid.affine + 0.0).tolist(),
        "voxel_volume_mm3": None,
        size: grid.voxel_volume if grid.calibrated else None,
    }
    upright = abs(np.linalg.det(grid.direction))
    if grid.ndim == 3 and (tilt := np.degrees(np.arccos(min(upright, 1)))) > 0.5:
        facts |= {"tilt_degrees": float(tilt), "slice_distance_mm": float(grid.spacing[2] * upright)}
    return facts


def _range(voxels: np.ndarray) -> Facts:
    low, high = voxels.min(), voxels.max()
    if np.isfinite([low, high]).all():
        return {"min": low.item(), "max": high.item()}
    finite = voxels[np.isfinite(voxels)]
    extremes = _range(finite) if finite.size else {"min": None, "max": None}
    return extremes | {"voxels_without_value": voxels.size - finite.size}


def _labels(labels: LabelMap, grid: Grid) -> list[Facts]:
    size = "volume_mm3" if grid.ndim == 3 else "area_mm2"
    return [
        {"value": value, "name": labels.names.get(value), "voxels": count}
        | ({size: count * grid.voxel_volume} if grid.calibrated else {})
        for value, count in label_counts(labels).items()
    ]


def _listed(source: ScanSource) -> Facts:
    """From the headers alone, so that a whole study is listed quickly."""
    try:
        grid = source.open().grid
    except InputError as error:
        return {"case": source.name, "size": None, "spacing_mm": None, "problem": str(error)}
    return {"case": source.name, "size": list(grid.shape), "spacing_mm": _geometry(grid)["spacing_mm"]}


def _training_folder(folder: Path) -> Facts:
    layout = find_layout(folder)
    facts: Facts = {"kind": "training set", "cases": len(layout.names), "masks_only": layout.scans is None}
    facts["labels"] = [{"value": value, "name": name} for value, name in layout.description.names.items()]
    scans = (layout.scans or {}).values()
    return facts | {"scans": [_listed(scan) | {"outlined": scan.name in layout.labels} for scan in scans]}


def _saved(path: Path) -> Facts:
    from shapeprior.carcass.calibration import Calibration
    from shapeprior.storable import STORABLE

    if STORABLE.get(archive.stored_type(path)) is Calibration:
        line = archive.load(path, Calibration)
        return {
            "kind": "calibration",
            "cases": len(line.cases),
            **{name: getattr(line, name) for name in ("intercept", "slope", "rmse", "classifier", "carcass")},
        }
    from shapeprior.api.model import load

    model = load(path)
    segmenter = model.segmenter
    return {
        "kind": "model",
        "dimensions": segmenter.ndim,
        "channels": segmenter.channels,
        "unit": "mm" if segmenter.calibrated else "px",
        "cases": segmenter.case_count,
        "modes": segmenter.shape.mode_count,
        **dataclasses.asdict(segmenter.options),
        "sha256": archive.digest(segmenter),
        "labels": [{"value": value, "name": name} for value, name in model.labels.items()],
    }
