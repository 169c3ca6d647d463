"""Segmenting as a batch: what is done with each scan, and what the output folder records."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapeprior.api.result import Result
from shapeprior.api.sides import Patterns, mirrored_names
from shapeprior.batch.runner import Batch, run_batch
from shapeprior.batch.task import Outcome, Row, Task
from shapeprior.errors import InputError
from shapeprior.io import archive
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing, checked_spacing
from shapeprior.io.labels import find_labels
from shapeprior.io.scans import find_scans
from shapeprior.io.sources import ScanSource
from shapeprior.report.planes import planes
from shapeprior.report.previews import preview
from shapeprior.report.segmenting import write_segment_page

if TYPE_CHECKING:
    from shapeprior.api.model import Model

_MEASUREMENTS = "measurements.csv"
_FOLDERS = ("labels", "probabilities", "dicom")


@dataclass(frozen=True)
class Request:
    """The options that hold for every case. `options` go to the segmenter."""

    spacing: Spacing
    probabilities: bool
    dicom_seg: bool
    report: bool
    options: Mapping[str, Any]


def segment_all(
    model: Model,
    paths: PathLike | Iterable[PathLike],
    out: Path,
    request: Request,
    start: PathLike | None,
    mirror: Patterns,
    **running: Any,
) -> Batch:
    """`running` is the runner's `jobs`, `scheduler` and `progress`."""
    inspect.signature(model.segmenter.segment).bind(None, None, **request.options)  # Fail once, not per case.
    if request.spacing is not None:
        checked_spacing(request.spacing, model.segmenter.ndim)
    results = [out / folder for folder in (*_FOLDERS, "earlier")]
    scans = find_scans(paths, model.segmenter.channels, exclude=results + ([] if start is None else [start]))
    if request.dicom_seg and (others := [scan for scan in scans if not scan.is_dicom]):
        raise InputError(
            f"{others[0].location}: DICOM SEG refers to a DICOM series, and this is none; segment it without"
        )
    starts = None if start is None else _starts(Path(start).absolute(), scans)
    mirrored = mirrored_names(mirror, [scan.name for scan in scans])
    options = asdict(request)
    options |= options.pop("options") | {"start": start and Path(start).absolute(), "mirror": mirror or None}
    task = Task(
        stage="Segmenting",
        work=partial(_segment_case, model, request, starts, mirrored),
        settings={"command": "segment", "model_sha256": archive.digest(model.segmenter), "options": options},
        tables={_MEASUREMENTS: ("label", "name", "voxels")},
        folders=_FOLDERS,
        columns=("expected_dice",),
        inputs={name: [path, *sorted(path.glob("*"))] for name, path in (starts or {}).items()},
    )
    page = partial(write_segment_page, model.labels, _MEASUREMENTS) if request.report else None
    return run_batch(task, scans, out, report=page, **running)


def _starts(start: Path, scans: Sequence[ScanSource]) -> dict[str, Path]:
    names = {scan.name for scan in scans}
    found = {scans[0].name: start} if start.is_file() and len(scans) == 1 else find_labels(start, names)
    if names.isdisjoint(found):
        raise InputError(f"{start}: no label map has a scan's name, such as {scans[0].name}; name them alike")
    return found


def _segment_case(
    model: Model,
    request: Request,
    starts: Mapping[str, Path] | None,
    mirrored: frozenset[str],
    scan: ScanSource,
    folder: Path,
) -> Outcome:
    if starts is not None and scan.name not in starts:
        raise InputError(f"{scan.location}: there is no starting label map named {scan.name}; add one")
    start = None if starts is None else starts[scan.name]
    result = model.segment(
        scan, spacing=request.spacing, start=start, mirror=scan.name in mirrored, **request.options
    )
    _write_files(result, request, scan, folder)
    cuts = planes(result.image, [result.labels], result.box) if request.report else []
    return outcome_of(result, {_MEASUREMENTS: result.measurements}, preview(cuts, result.label_values))


def outcome_of(result: Result, tables: Mapping[str, Sequence[Row]], picture: str, **columns: Any) -> Outcome:
    """A segmented case as a batch records it. `columns` follow `expected_dice` in cases.csv."""
    quality = result.quality
    columns = {"expected_dice": round(float(quality.expected_dice), 4), **columns}
    return Outcome(quality.status, "; ".join(quality.doubts), columns, tables, {"preview": picture})


def _write_files(result: Result, request: Request, scan: ScanSource, folder: Path) -> None:
    result.save(folder / "labels" / (scan.name + scan.label_suffix))
    for label in result.label_values if request.probabilities else ():
        result.save_probability(folder / "probabilities" / str(label) / (scan.name + scan.map_suffix), label)
    if request.dicom_seg:
        from shapeprior.io.dicom.writing import write_segmentation

        write_segmentation(folder / "dicom" / f"{scan.name}.dcm", result.labels, scan)
