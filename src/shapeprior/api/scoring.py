"""Scoring predicted labels against true ones."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.api.inputs import as_labels
from shapeprior.compiled import in_threads
from shapeprior.errors import InputError, naming
from shapeprior.evaluation.study import CaseScores, Scores
from shapeprior.io.channels import Spacing, with_spacing
from shapeprior.io.labels import find_labels, read_labels, read_pair


def score(predicted: Any, truth: Any, *, spacing: Spacing = None, threshold: float | None = None) -> Scores:
    """Compare two folders of label files, paired by name, or two label maps in any form.

    A true case without a prediction counts as an empty one. `spacing` is for labels that state none,
    and `threshold` cuts masks with soft edges.
    """
    if not (isinstance(predicted, str | os.PathLike) and isinstance(truth, str | os.PathLike)):
        true = as_labels(truth, None, spacing, threshold)
        return Scores({"case_1": CaseScores.of(as_labels(predicted, true.grid, None, threshold), true)})

    def score_case(pair: tuple[Path | None, Path]) -> CaseScores:
        if pair[0] is None:
            true = read_labels(pair[1], None, threshold)
            found = replace(true, voxels=np.zeros_like(true.voxels))
        else:
            found, true = read_pair(pair[0], pair[1], threshold)
        with naming(pair[1]):
            grid = with_spacing(true.grid, spacing)
        return CaseScores.of(replace(found, grid=grid), replace(true, grid=grid))

    pairs = _paired(Path(predicted), Path(truth))
    missing = [name for name, (path, _) in pairs.items() if path is None]
    _warn_of(missing, f"have no prediction in {predicted}, and count as empty")
    return Scores(dict(zip(pairs, in_threads(score_case, pairs.values()), strict=True)), missing)


def _paired(predicted: Path, truth: Path) -> dict[str, tuple[Path | None, Path]]:
    found, true = find_labels(predicted), find_labels(truth)
    if predicted.is_file() and truth.is_file():
        return dict.fromkeys(true, (predicted, truth))
    if not found.keys() & true.keys():
        raise InputError(
            f"{predicted} and {truth} share no case name (such as {min(found)} and {min(true)}); "
            "give two folders of label files that are named alike"
        )
    if truth.is_dir():
        _warn_of([name for name in found if name not in true], f"have no truth in {truth}, and are left out")
    return {
        name: (found.get(name), path) for name, path in true.items() if name in found or predicted.is_dir()
    }


def _warn_of(names: list[str], what: str) -> None:
    if names:
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        logging.getLogger(__name__).warning("warning: these cases %s: %s", what, listed)
