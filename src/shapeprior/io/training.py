"""Training folders: `images/` and `labels/`, paired by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError, naming
from shapeprior.geometry.case import Case
from shapeprior.geometry.image import Image
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing, with_spacing
from shapeprior.io.checks.findings import Finding, TrainingSet
from shapeprior.io.checks.inspection import Draft, inspected
from shapeprior.io.dataset import Description, read_description
from shapeprior.io.folders import subfolder
from shapeprior.io.labels import label_candidates, only_candidate, read_outline, under_case_names
from shapeprior.io.masks.outline import Outline
from shapeprior.io.opening import is_dicom
from shapeprior.io.scans import find_scans
from shapeprior.io.sources import ScanSource
from shapeprior.wording import counted


@dataclass(frozen=True)
class Layout:
    """A training folder's files by case name, before any is read. Without `images/`, `scans` is None."""

    scans: Mapping[str, ScanSource] | None
    labels: Mapping[str, list[Path]]
    description: Description = field(default_factory=Description)

    @property
    def names(self) -> list[str]:
        return sorted(self.labels if self.scans is None else self.scans)


def is_training_folder(folder: Path) -> bool:
    return folder.is_dir() and subfolder(folder, "labels") is not None


def find_layout(folder: PathLike) -> Layout:
    folder = Path(folder)
    images, labels = subfolder(folder, "images"), subfolder(folder, "labels")
    if labels is None:
        raise InputError(
            f"{folder} has no folder labels/; put the scans in images/ and their outlines in labels/"
        )
    description, masks = read_description(folder), label_candidates(labels)
    if not masks:
        raise InputError(
            f"{labels} holds no label files; put each scan's outline there, under the scan's name"
        )
    if images is None:
        return Layout(None, masks, description)
    scans = {scan.name: scan for scan in find_scans(images, description.channels, whole_names=masks)}
    return Layout(scans, under_case_names(masks, scans), description)


def read_training_set(
    folder: PathLike, count: int | None = None, spacing: Spacing = None, threshold: float | None = None
) -> TrainingSet:
    """Read and check the first `count` cases by name. What is wrong with a case is a finding, not raised."""
    layout = find_layout(folder)
    with naming(folder):
        names = first_cases(layout.names, count)
    drafts, findings = [], []
    for name in names:
        draft, errors = _read_case(layout, name, threshold)
        drafts += [] if draft is None else [draft]
        findings += [Finding(name, "error", error) for error in errors]
    for name in sorted(set(layout.labels) - set(layout.names)):
        message = f"{layout.labels[name][0]} has no scan of the same name in images/, and is not used"
        findings.append(Finding(name, "warning", message))
    sources = {name: layout.scans[name] for name in names} if layout.scans else {}
    return replace(
        inspected(_calibrated(drafts, spacing), findings, layout.description.names), sources=sources
    )


def read_cases(
    folder: PathLike, count: int | None = None, spacing: Spacing = None, threshold: float | None = None
) -> list[Case]:
    """The first `count` cases by name, or one InputError that lists everything wrong with them."""
    training_set = read_training_set(folder, count, spacing, threshold)
    training_set.raise_errors()
    return list(training_set.cases)


def first_cases(names: list[str], count: int | None) -> list[str]:
    if count is not None and not 1 <= count <= len(names):
        raise InputError(f"it has {counted(len(names), 'case')}, not {count}; ask for 1 to {len(names)}")
    return names[:count]


def _read_case(layout: Layout, name: str, threshold: float | None) -> tuple[Draft | None, list[str]]:
    """The case, or everything that is wrong with its files."""
    scan = None if layout.scans is None else layout.scans[name]
    image, errors = None, []
    try:
        image = None if scan is None else scan.read()
    except InputError as error:
        errors.append(str(error))
    if scan is not None and name not in layout.labels:
        remedy = f"add labels/{name}{scan.label_suffix}, or move the scan away"
        return None, [*errors, f"{scan.location} has no labels; {remedy}"]
    try:
        path = only_candidate(layout.labels[name])
        if errors and is_dicom(path):
            return None, errors  # its outlines need the scan's grid
        levels = None if scan is None or errors else scan.resampled_from()
        outline = read_outline(path, None if image is None else image.grid, threshold, levels)
    except InputError as error:
        return None, [*errors, str(error)]
    if errors:
        return None, errors
    outline = _without_ignored(outline, layout.description.ignored)
    return Draft(name, image, outline, str(path), scan is not None and scan.is_picture), []


def _calibrated(drafts: list[Draft], spacing: Spacing) -> list[Draft]:
    """Give a spacing to the cases that state none. If all state one, it must agree with theirs."""
    if spacing is None:
        return drafts
    needed = not all(draft.outline.labels.grid.calibrated for draft in drafts)
    result = []
    for draft in drafts:
        labels = draft.outline.labels
        with naming(draft.name):
            grid = labels.grid if needed and labels.grid.calibrated else with_spacing(labels.grid, spacing)
        image = None if draft.image is None else Image(grid, draft.image.voxels)
        result.append(
            replace(draft, image=image, outline=replace(draft.outline, labels=replace(labels, grid=grid)))
        )
    return result


def _without_ignored(outline: Outline, ignored: int | None) -> Outline:
    labels = outline.labels
    if ignored not in labels.values:
        return outline
    known = np.asarray(labels.voxels != ignored)
    return replace(outline, labels=replace(labels, voxels=labels.voxels * known, known=known))
