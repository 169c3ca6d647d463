"""A tour of the product on synthetic scans, which needs no download."""

import json
from collections.abc import Sequence
from pathlib import Path

from shapeprior.api.grading import grade_all
from shapeprior.api.model import Model, train
from shapeprior.api.scoring import score
from shapeprior.batch.folder import PROVENANCE, VERSION, check_folder
from shapeprior.batch.task import Row
from shapeprior.evaluation.study import Scores
from shapeprior.geometry.case import Case
from shapeprior.io.atomic import atomic_path
from shapeprior.io.labels import read_labels
from shapeprior.io.tables import read_table, write_table
from shapeprior.io.writing import write_image, write_labels
from shapeprior.phantoms.middle import make_middle
from shapeprior.phantoms.organs import NAMES, organ_cases
from shapeprior.progress import Progress, silent
from shapeprior.report.page import write_page
from shapeprior.report.planes import planes
from shapeprior.report.previews import preview
from shapeprior.report.scoring import scored_cases

_TRAINING_CASES, _TEST_CASES = 6, 6
_OUTPUTS = ("data", "model", "model.html", "segmented", "scores.csv", "graded", "report.html")


def run_demo(out: Path, progress: Progress = silent) -> Scores:
    """Write outlined scans, train on some, segment and score the rest, and grade a pork middle."""
    check_folder(out, "demo", _OUTPUTS)
    _write_json(out / PROVENANCE, {"version": VERSION, "command": "demo"})
    cases = organ_cases(_TRAINING_CASES + _TEST_CASES)
    _write_cases(out / "data/train", cases[:_TRAINING_CASES])
    _write_cases(out / "data/test", cases[_TRAINING_CASES:])

    model = train(out / "data/train", progress=progress)
    model.save(out / "model")
    model.report(out / "model.html")
    batch = model.segment_all(out / "data/test/images", out / "segmented", jobs=1, progress=progress)
    scores = score(out / "segmented/labels", out / "data/test/labels")
    write_table(out / "scores.csv", scores.rows)

    previews = {
        case.name: _preview(model, case, out / "segmented/labels") for case in cases[_TRAINING_CASES:]
    }
    write_page(
        out / "report.html",
        "demo.html",
        training_cases=_TRAINING_CASES,
        grades=_graded_middle(out, progress),
        **scored_cases(scores, model.labels, batch.cases, previews.__getitem__),
    )
    return scores


def _write_json(path: Path, content: object) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n")


def _write_cases(folder: Path, cases: Sequence[Case]) -> None:
    _write_json(folder / "dataset.json", {"labels": {name: value for value, name in NAMES.items()}})
    for case in cases:
        assert case.image is not None
        write_image(folder / "images" / f"{case.name}.nii.gz", case.image)
        write_labels(folder / "labels" / f"{case.name}.nii.gz", case.labels)


def _preview(model: Model, case: Case, predictions: Path) -> str:
    assert case.image is not None
    found = read_labels(predictions / f"{case.name}.nii.gz", case.image.grid)
    return preview(planes(case.image, [found, case.labels]), list(model.labels))


def _graded_middle(out: Path, progress: Progress) -> list[Row]:
    """Each measure of a phantom beside its true value."""
    middle, scan = make_middle(slices=24), out / "data/middles/middle.nii.gz"
    write_image(scan, middle.image)
    grade_all([scan], out / "graded", jobs=1, progress=progress)
    (graded,) = read_table(out / "graded/grades.csv")
    return [
        {"measure": name, "graded": graded.number(name), "true": true}
        for name, true in middle.truth.items()
        if graded.get(name)
    ]
