"""Training a model, keeping it in a file, and segmenting with it."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapeprior.api.inputs import as_image, as_labels, as_training_set, is_path
from shapeprior.api.result import Result
from shapeprior.api.sides import Patterns
from shapeprior.errors import InputError
from shapeprior.io import archive
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing
from shapeprior.io.checks.findings import TrainingSet
from shapeprior.io.scans import find_scan
from shapeprior.progress import Progress, silent
from shapeprior.report.labels import label_titles
from shapeprior.segmenter import training
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.segmenter import Segmenter
from shapeprior.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from shapeprior.batch.runner import Batch


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` learned. It holds no training scan."""

    segmenter: Segmenter

    @property
    def labels(self) -> dict[int, str]:
        """The name of each label value."""
        return label_titles(self.segmenter.label_values, self.segmenter.label_names)

    def segment(
        self, scan: Any, *, spacing: Spacing = None, start: Any = None, mirror: bool = False, **options: Any
    ) -> Result:
        """Segment a file, a DICOM folder, an array, or a nibabel or SimpleITK image.

        `spacing` is for a scan that states none. `start` is a rough label map, from which only the
        starting pose is taken. `mirror` says that the scan shows the mirror image of what was
        trained. `refine=False` returns the fitted shape itself.
        """
        if is_path(scan):
            scan = find_scan(scan, self.segmenter.channels)
        image = as_image(scan, spacing, self.segmenter.channels)
        rough = None if start is None else as_labels(start, image.grid)
        return Result.of(self.segmenter, scan, image, rough, mirror, **options)

    def segment_all(
        self,
        scans: PathLike | Iterable[PathLike],
        out: PathLike,
        *,
        spacing: Spacing = None,
        start: PathLike | None = None,
        mirror: Patterns = None,
        probabilities: bool = False,
        dicom_seg: bool = False,
        report: bool = True,
        jobs: int | None = None,
        scheduler: str | None = None,
        progress: Progress = silent,
        **options: Any,
    ) -> Batch:
        """Segment files and folders of scans into the folder `out`, as `shapeprior segment` does.

        Cases that `out` already holds are skipped. `start` is a folder of rough label maps, and
        `mirror` one or more patterns of case names. `jobs=1` works in this process.
        """
        from shapeprior.api.segmenting import Request, segment_all

        request = Request(spacing, probabilities, dicom_seg, report, options)
        return segment_all(
            self, scans, Path(out), request, start, mirror, jobs=jobs, scheduler=scheduler, progress=progress
        )

    def save(self, path: PathLike) -> None:
        """Write one file. It replaces an earlier model, but nothing else."""
        check_model_path(path)
        archive.save(self.segmenter, path)

    def plot(self, modes: int = 3) -> Figure:
        """The mean shape and its first modes of variation."""
        from shapeprior.report.plots import plot_modes

        return plot_modes(self.segmenter, self.labels, modes)

    def report(self, path: PathLike) -> None:
        """Write a page with the mean shape, its modes on sliders, and the training cases' scores."""
        from shapeprior.report.model import write_model_page

        if Path(path).suffix.lower() not in (".html", ".htm") or (
            Path(path).is_file() and archive.is_archive(path)
        ):
            raise InputError(f"{path}: a page needs a name of its own that ends in .html")
        write_model_page(Path(path), self.segmenter)

    def __repr__(self) -> str:
        own = self.segmenter
        channels = f", {own.channels} channels" if own.channels > 1 else ""
        cases, modes = counted(own.case_count, "case"), counted(own.shape.mode_count, "mode")
        return (
            f"Model({own.ndim}D{channels}; {', '.join(self.labels.values())}; from {cases}; "
            f"{own.options.shape} shape with {modes}; {own.options.evidence} evidence)"
        )


def train(
    data: Any,
    *,
    cases: int | None = None,
    spacing: Spacing = None,
    threshold: float | None = None,
    mirror: Patterns = None,
    progress: Progress = silent,
    **options: Any,
) -> Model:
    """Learn from a folder with `images/` and `labels/`, or from a list or dict of (image, labels).

    `cases` takes only the first so many. `threshold` cuts masks with soft edges. Cases whose names
    match a `mirror` pattern are mirrored first. `options` are those of `TrainingOptions`, such as
    `shape`, `evidence` and `seed`.
    """
    chosen = TrainingOptions(**options)
    training_set = read_for_training(data, cases, spacing, threshold, mirror)
    return Model(training.train(training_set.of_one_side, chosen, progress))


def load(path: PathLike) -> Model:
    """Open a saved model. Nothing in the file is run."""
    return Model(archive.load(path, Segmenter))


def check_model_path(path: PathLike) -> None:
    """Refuse, before any training, to save a model in place of something else."""
    path = Path(path)
    if path.is_dir() or (path.exists() and path.stat().st_size and not archive.is_archive(path)):
        raise InputError(f"{path}: this exists and is no model; give the model file another name")


def read_for_training(
    data: Any, count: int | None, spacing: Spacing, threshold: float | None, mirror: Patterns
) -> TrainingSet:
    """The checked cases. Errors are raised, and warnings logged."""
    training_set = as_training_set(data, count, spacing, threshold, mirror)
    for finding in training_set.findings:
        logging.getLogger(__name__).warning("warning: %s", finding)
    return training_set
