"""Cross-validation: how well a training set predicts its own cases."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from shapeprior.api.model import read_for_training
from shapeprior.api.result import Result
from shapeprior.api.segmenting import outcome_of
from shapeprior.api.sides import Patterns
from shapeprior.batch.runner import check_batch_folder, run_batch
from shapeprior.batch.task import Outcome, Task
from shapeprior.errors import InputError
from shapeprior.evaluation.folds import held_out_folds
from shapeprior.evaluation.study import CaseScores, Scores
from shapeprior.geometry.case import Case
from shapeprior.geometry.image import LabelMap
from shapeprior.io import archive
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing
from shapeprior.io.sources import ScanSource
from shapeprior.io.writing import write_labels
from shapeprior.progress import Progress, silent
from shapeprior.report.labels import label_titles
from shapeprior.report.planes import planes
from shapeprior.report.previews import preview
from shapeprior.report.scoring import write_crossval_page
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.training import train

_SCORES = "scores.csv"


def crossval(
    data: Any,
    out: PathLike | None = None,
    *,
    folds: int = 5,
    cases: int | None = None,
    spacing: Spacing = None,
    threshold: float | None = None,
    mirror: Patterns = None,
    refine: bool = True,
    progress: Progress = silent,
    **options: Any,
) -> Scores:
    """Train without each fold of the cases in turn, then segment and score that fold.

    The arguments are those of `train`. With `out`, for which `data` must be a folder, this also
    writes the labels, the tables and a report.
    """
    chosen = TrainingOptions(**options)
    training_set = read_for_training(data, cases, spacing, threshold, mirror)
    all_cases, sources = training_set.cases, list(training_set.sources.values())
    if any(case.image is None for case in all_cases):
        raise InputError("cross-validation segments each case, so it needs their scans; add them in images/")
    if out is not None and not sources:
        raise InputError(f"{out}: results are written beside their scans' headers; give the data as a folder")
    held_out = held_out_folds(len(all_cases), folds, chosen.seed)

    done: dict[str, tuple[LabelMap, Outcome]] = {}
    hashes: list[str] = []
    reading = {"cases": cases, "spacing": spacing, "threshold": threshold, "mirror": mirror or None}
    recorded = asdict(chosen) | reading | {"folds": len(held_out), "refine": refine}
    settings = {"command": "crossval", "model_sha256": hashes, "options": recorded}
    task = Task("Writing", partial(_write_case, done), settings, {_SCORES: ("label", "name")})
    if out is not None:
        check_batch_folder(task, sources, Path(out))

    by_case, values = {}, sorted({value for case in all_cases for value in case.labels.values})
    for fold, numbers in enumerate(held_out):
        progress("Folds", fold, len(held_out))
        others = [case for number, case in enumerate(training_set.of_one_side) if number not in numbers]
        segmenter = train(others, chosen)
        hashes.append(archive.digest(segmenter))
        for case in (all_cases[number] for number in numbers):
            assert case.image is not None
            source, mirrored = training_set.sources.get(case.name), case.name in training_set.mirrored
            result = Result.of(segmenter, source, case.image, None, mirrored, refine=refine)
            by_case[case.name] = CaseScores.of(result.labels, case.labels)
            if out is not None:
                done[case.name] = result.labels, _outcome(result, case, by_case[case.name], values, fold + 1)
    progress("Folds", len(held_out), len(held_out))

    scores = Scores({case.name: by_case[case.name] for case in all_cases})
    if out is not None:
        page = partial(write_crossval_page, scores, label_titles(values, scores.names))
        run_batch(task, sources, Path(out), report=page, jobs=1)
    return scores


def _outcome(result: Result, truth: Case, scores: CaseScores, values: list[int], fold: int) -> Outcome:
    picture = preview(planes(result.image, [result.labels, truth.labels]), values)
    return outcome_of(result, {_SCORES: scores.rows}, picture, dice=scores.dice, fold=fold)


def _write_case(done: dict[str, tuple[LabelMap, Outcome]], scan: ScanSource, folder: Path) -> Outcome:
    labels, outcome = done[scan.name]
    write_labels(folder / "labels" / (scan.name + scan.label_suffix), labels, like=scan)
    return outcome
