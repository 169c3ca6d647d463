"""Scoring predicted labels against true ones."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.api.inputs import as_outline, is_path
from shapeprior.compiled import in_threads
from shapeprior.errors import InputError, naming
from shapeprior.evaluation.study import CaseScores, Scores
from shapeprior.geometry.image import LabelMap
from shapeprior.io.channels import Spacing, with_spacing
from shapeprior.io.checks.slices import with_gaps_marked
from shapeprior.io.labels import find_labels
from shapeprior.io.masks.outline import agreed
from shapeprior.io.memory import is_array
from shapeprior.io.opening import is_dicom

_LOG = logging.getLogger(__name__)


def score(predicted: Any, truth: Any, *, spacing: Spacing = None, threshold: float | None = None) -> Scores:
    """Compare two folders of label files, paired by name, or two label maps in any form.

    A true case without a prediction counts as an empty one, and slices that the truth skips do not
    count. `spacing` is for labels that state none, and `threshold` cuts masks with soft edges.
    """
    if is_path(predicted) and is_path(truth):
        pairs = _paired(Path(predicted), Path(truth))
    else:
        pairs = {"case_1": (predicted, truth)}
    missing = [name for name, (found, _) in pairs.items() if found is None]

    def score_case(name: str) -> CaseScores:
        found, true = _on_one_grid(*pairs[name], spacing, threshold)
        true, gaps = with_gaps_marked(true)
        if gaps:
            _LOG.warning("warning: %s: in its truth, %s; the gaps are not scored", name, gaps)
        return CaseScores.of(found, true)

    return Scores(dict(zip(pairs, in_threads(score_case, pairs), strict=True)), missing)


def _on_one_grid(
    predicted: Any, truth: Any, spacing: Spacing, threshold: float | None
) -> tuple[LabelMap, LabelMap]:
    """Two outlines of one scan, with one numbering. A prediction of None is empty."""
    # An array's spacing is in its own axis order.
    of_array, spacing = (spacing, None) if is_array(truth) else (None, spacing)
    # DICOM outlines, which a folder may hold too, have no whole grid of their own.
    if predicted is not None and is_path(truth) and (Path(truth).is_dir() or is_dicom(Path(truth))):
        found = as_outline(predicted, None, None, threshold)
        true = as_outline(truth, found.labels.grid, None, threshold)
    else:
        true = as_outline(truth, None, of_array, threshold)
        if predicted is None:
            predicted = LabelMap(true.labels.grid, np.zeros_like(true.labels.voxels))
        found = as_outline(predicted, true.labels.grid, None, threshold)
    true, found = agreed([true, found], found.labels.names if true.named else None)
    with naming(truth if is_path(truth) else "the truth"):
        grid = with_spacing(true.labels.grid, spacing)
    return replace(found.labels, grid=grid), replace(true.labels, grid=grid)


def _paired(predicted: Path, truth: Path) -> dict[str, tuple[Path | None, Path]]:
    true = find_labels(truth, find_labels(predicted))
    found = find_labels(predicted, true)
    if predicted.is_file() and truth.is_file():
        return dict.fromkeys(true, (predicted, truth))
    if not found.keys() & true.keys():
        raise InputError(
            f"{predicted} and {truth} share no case name (such as {min(found)} and {min(true)}); "
            "give two folders of label files that are named alike"
        )
    if truth.is_dir():
        _warn_of([name for name in found if name not in true], f"have no truth in {truth}, and are left out")
    if predicted.is_file():
        return {name: (predicted, true[name]) for name in found}
    missing = [name for name in true if name not in found]
    _warn_of(missing, f"have no prediction in {predicted}, and count as empty")
    return {name: (found.get(name), path) for name, path in true.items()}


def _warn_of(names: list[str], what: str) -> None:
    if names:
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        _LOG.warning("warning: these cases %s: %s", what, listed)
