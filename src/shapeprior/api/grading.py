"""Grading middles and other cuts, one or many."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapeprior.api.inputs import as_image, is_path
from shapeprior.batch.runner import Batch, run_batch
from shapeprior.batch.task import Outcome, Task
from shapeprior.carcass.calibration import Calibration
from shapeprior.carcass.classifiers import Adaptive, Classifier, Discriminant, Thresholds
from shapeprior.carcass.dissection import MEASURES
from shapeprior.carcass.grade import Grade, GradingOptions, grade_scan
from shapeprior.errors import InputError, naming
from shapeprior.geometry.image import LabelMap
from shapeprior.io import archive
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing
from shapeprior.io.scans import find_scans
from shapeprior.io.sources import ScanSource
from shapeprior.io.writing import write_labels
from shapeprior.progress import Progress, silent
from shapeprior.report.grading import case_details, write_report
from shapeprior.report.grading_pictures import shown_slices, side_by_side, slice_pictures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ClassifierChoice = PathLike | Discriminant


@dataclass(frozen=True, eq=False, repr=False)
class GradeResult(Grade):
    """A graded scan: `means` and `slices` are its rows of the two tables, with `status` and `message`."""

    @cached_property
    def labels(self) -> LabelMap:
        """Tissues and parts of the back, on the scan's own grid."""
        return self.label_map()

    def plot(self) -> Figure:
        """A few slices with the cuts drawn in, the measures along the scan, and the tissue histogram."""
        from shapeprior.report.grading_plot import plot_grade

        return plot_grade(self, repr(self))

    def __repr__(self) -> str:
        whole = "{mass_kg:.2f} kg, {lean_pct:.1f}% lean, {slices_used} of {slices} slices"
        back = "back {back_area_mm2:.0f} mm², {back_meat_pct:.1f}% meat, fat {fat_thickness_mm:.1f} mm; "
        figures = (back + whole if self.backs else whole).format(**self.means)
        return f"Grade({self.status}: {figures}{f'; {self.message}' if self.message else ''})"


def grade(
    scan: Any,
    *,
    whole: bool = False,
    length: float | None = None,
    classifier: ClassifierChoice | None = None,
    thresholds: Sequence[float] | None = None,
    calibration: PathLike | Calibration | None = None,
    spacing: Spacing = None,
) -> GradeResult:
    """Grade one CT scan: a path, an array with its `spacing`, or a nibabel or SimpleITK image.

    `whole` weighs any cut without dissecting it. `length` is the back's in mm, by default 180.
    `classifier` is "adaptive" (the default), "thresholds", or a result or file of `train_tissue`.
    `thresholds` are meat's lowest and highest HU. `calibration` is a result or file of `calibrate`.
    """
    options = _options(whole, length, classifier, thresholds, calibration)
    with naming(scan) if is_path(scan) else nullcontext():
        found = grade_scan(as_image(scan, spacing, channels=1), options)
    return GradeResult(*(getattr(found, field.name) for field in fields(found)))


def grade_all(
    scans: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    whole: bool = False,
    length: float | None = None,
    classifier: ClassifierChoice | None = None,
    thresholds: Sequence[float] | None = None,
    calibration: PathLike | Calibration | None = None,
    spacing: Spacing = None,
    labels: bool = True,
    pictures: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Grade files and folders of scans into `out`, with the options of `grade`. A stopped run resumes.

    `labels` and `pictures` say whether to write those besides the tables and the report.
    """
    options = _options(whole, length, classifier, thresholds, calibration)
    settings = {
        "command": "grade",
        "length": options.length,
        "classifier": options.classifier.name,
        "calibration": options.calibration and archive.digest(options.calibration),
        "spacing": spacing,
        "labels": labels,
        "pictures": pictures,
    }
    measures = () if whole else MEASURES
    task = Task(
        "Grading",
        partial(_grade_case, options, spacing, labels, pictures),
        settings,
        tables={"slices.csv": ["z_mm", *measures], "grades.csv": measures},
        folders=("labels", "pictures"),
    )
    found = find_scans(scans, channels=1, exclude=[out])
    return run_batch(
        task, found, Path(out), report=write_report, jobs=jobs, scheduler=scheduler, progress=progress
    )


def _grade_case(
    options: GradingOptions, spacing: Spacing, labels: bool, pictures: bool, scan: ScanSource, folder: Path
) -> Outcome:
    with naming(scan.location):
        found = grade_scan(scan.read(spacing), options)
    if labels:
        write_labels(folder / "labels" / (scan.name + scan.label_suffix), found.label_map(), like=scan)
    drawn = slice_pictures(found, shown_slices(found)) if pictures else []
    if drawn:
        (folder / "pictures").mkdir(exist_ok=True)
        side_by_side(drawn).save(folder / "pictures" / f"{scan.name}.png", compress_level=1)
    tables = {"slices.csv": found.slices, "grades.csv": [found.means]}
    return Outcome(found.status, found.message, tables=tables, details=case_details(found, drawn))


def _options(
    whole: bool,
    length: float | None,
    classifier: ClassifierChoice | None,
    thresholds: Sequence[float] | None,
    calibration: PathLike | Calibration | None,
) -> GradingOptions:
    if whole and length is not None:
        raise InputError("--length is that of the back, which --whole does not cut out; give only one")
    if calibration is not None and not isinstance(calibration, Calibration):
        calibration = archive.load(calibration, Calibration)
    length = None if whole else 180.0 if length is None else float(length)
    return GradingOptions(length, _classifier(classifier, thresholds), calibration)


def _classifier(choice: ClassifierChoice | None, thresholds: Sequence[float] | None) -> Classifier:
    if thresholds is not None:
        if choice not in (None, "thresholds"):
            raise InputError(f"--thresholds does not apply to the classifier {choice}; give only one")
        if len(thresholds) != 2:
            raise InputError("give two thresholds, meat's lowest and highest HU, such as 0,120")
        return Thresholds(*thresholds)
    if isinstance(choice, Discriminant):
        return choice
    if choice is None or choice in ("adaptive", "thresholds"):
        return Thresholds() if choice == "thresholds" else Adaptive()
    if not Path(choice).is_file():
        raise InputError(
            f"{choice} is no classifier; give adaptive, thresholds, or the file of an LDA or QDA from "
            "`shapeprior train-tissue`"
        )
    return archive.load(choice, Discriminant)
