"""Fat's and meat's intensities under a user's outlines, for training a discriminant."""

import numpy as np

from shapeprior.carcass.classifiers import Thresholds
from shapeprior.carcass.grade import GradingOptions, grade_scan
from shapeprior.carcass.levels import HOUNSFIELD
from shapeprior.carcass.tissue import RIND, SOFT
from shapeprior.errors import InputError
from shapeprior.geometry.image import Image, LabelMap


def outlined_counts(image: Image, labels: LabelMap, fat_label: int | None = None) -> np.ndarray:
    """The (2, bins) histograms of fat and of meat. Every label but `fat_label` is meat.

    Without a label for fat, only the back counts, and all of its soft tissue outside the outlines is
    fat (Hansen 2005, chapter 8). Slices without any outline are passed over.
    """
    grade = grade_scan(image, GradingOptions(180.0 if fat_label is None else None, Thresholds()))
    values = grade.piece.from_scan_grid(labels.voxels)
    usable = (grade.tissues.kinds == SOFT) & values.any((1, 2), keepdims=True)
    if fat_label is None:
        parts = grade.piece_labels()
        usable &= (parts > 10) & (parts % 10 != RIND)
    fat = values == (fat_label or 0)
    classes = {"fat": usable & fat, "meat": usable & ~fat & (values != 0)}
    for name, mask in classes.items():
        if np.count_nonzero(mask) < 20:
            raise InputError(
                f"its labels {list(labels.values)} mark no {name}; outline the muscles of the back, "
                "or both tissues with --fat-label"
            )
    return np.array(
        [np.bincount(grade.tissues.bins[mask], minlength=len(HOUNSFIELD)) for mask in classes.values()]
    )
