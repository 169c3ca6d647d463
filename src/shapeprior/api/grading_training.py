"""What grading can learn from a user's own data: a calibration, and a tissue classifier."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapeprior.api.inputs import as_training_set, is_path
from shapeprior.carcass.calibration import Calibration
from shapeprior.carcass.classifiers import Discriminant, check_method, leave_one_out
from shapeprior.carcass.outlined import outlined_counts
from shapeprior.errors import InputError, naming
from shapeprior.io import archive
from shapeprior.io.atomic import PathLike, refuse_overwriting
from shapeprior.io.dissections import grades_file, read_calibration_tables
from shapeprior.progress import Progress, silent


class TissueTraining(NamedTuple):
    """The classifier, and the leave-one-out table of both methods on its cases."""

    classifier: Discriminant
    table: list[dict[str, object]]


def calibrate(
    grades: PathLike, dissected: PathLike, out: PathLike | None = None, *, carcass: bool = False
) -> Calibration:
    """Fit dissected lean percentages to those of CT, and save the line to `out` for `grade`.

    `grades` is an output folder of `grade_all`, or its grades.csv. `dissected` is a table with the
    columns `case` and `lean_pct`. `carcass` declares that the cases are whole or half carcasses, which
    lets `grade` give EU classes.
    """
    if out is not None:
        refuse_overwriting(out, [grades_file(grades), dissected])
    calibration = read_calibration_tables(grades, dissected, carcass)
    if out is not None:
        archive.save(calibration, out)
    return calibration


def train_tissue(
    data: Any,
    out: PathLike | None = None,
    *,
    method: str = "lda",
    fat_label: int | None = None,
    progress: Progress = silent,
) -> TissueTraining:
    """Train LDA or QDA on outlined scans, given as for `train`, and save it to `out` for `grade`.

    Every label is meat, except `fat_label`. Without one, the rest of the back is taken as fat.
    """
    check_method(method)
    outlined = as_training_set(data)
    if out is not None and is_path(data):
        refuse_overwriting(out, Path(data).glob("*/*"))
    counts = {}
    for done, case in enumerate(outlined.cases, 1):
        if case.image is None:
            raise InputError(f"{case.name}: it has labels but no scan; put the scans in images/")
        with naming(case.name):
            counts[case.name] = outlined_counts(case.image, case.labels, fat_label)
        progress("reading tissues", done, len(outlined.cases))
    classifier = Discriminant.fit(np.sum(list(counts.values()), axis=0), method)
    table = leave_one_out(counts)
    if out is not None:
        archive.save(classifier, out)
    return TissueTraining(classifier, table)
