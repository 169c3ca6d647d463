"""Cross-validation: how well a training set predicts its own cases."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from shapeprior.api.model import read_for_training
from shapeprior.api.result import Result
from shapeprior.api.sides import Patterns
from shapeprior.batch.runner import check_batch_folder, run_batch
from shapeprior.batch.task import Outcome, Task
from shapeprior.errors import InputError
from shapeprior.evaluation.folds import held_out_folds
from shapeprior.evaluation.study import CaseScores, Scores
from shapeprior.geometry.case import Case
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.mirroring import mirrored_case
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
    training_set, mirrored = read_for_training(data, cases, spacing, threshold, mirror)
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
        segmenter = train([case for number, case in enumerate(all_cases) if number not in numbers], chosen)
        hashes.append(archive.digest(segmenter))
        for case in (all_cases[number] for number in numbers):
            mirror_it = case.name in mirrored
            case = mirrored_case(case) if mirror_it else case
            assert case.image is not None
            result = Result.of(
                segmenter, training_set.sources.get(case.name), case.image, None, mirror_it, refine=refine
            )
            by_case[case.name] = CaseScores.of(result.labels, case.labels)
            if out is not None:
                outcome = scored_outcome(result, case, by_case[case.name], values)
                done[case.name] = (
                    result.labels,
                    replace(outcome, columns={**outcome.columns, "fold": fold + 1}),
                )
    progress("Folds", len(held_out), len(held_out))

    scores = Scores({case.name: by_case[case.name] for case in all_cases})
    if out is not None:
        page = partial(write_crossval_page, scores, label_titles(values, scores.names))
        run_batch(task, sources, Path(out), report=page, jobs=1)
    return scores


def scored_outcome(result: Result, truth: Case, scores: CaseScores, values: list[int]) -> Outcome:
    return Outcome(
        result.quality.status,
        "; ".join(result.quality.doubts),
        {"expected_dice": round(float(result.quality.expected_dice), 4), "dice": scores.dice},
        {_SCORES: scores.rows},
        {"preview": preview(planes(result.image, [result.labels, truth.labels]), values)},
    )


def _write_case(done: dict[str, tuple[LabelMap, Outcome]], scan: ScanSource, folder: Path) -> Outcome:
    labels, outcome = done[scan.name]
    write_labels(folder / "labels" / (scan.name + scan.label_suffix), labels, like=scan)
    return outcome
