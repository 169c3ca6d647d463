"""What to outline next."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shapeprior.api.model import Model, load
from shapeprior.compiled import serial_blas
from shapeprior.errors import InputError, naming
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing
from shapeprior.io.labels import find_labels
from shapeprior.io.scans import find_scans
from shapeprior.progress import Progress, silent
from shapeprior.segmenter.suggesting import impression, ranking


@dataclass(frozen=True)
class Suggestion:
    """A scan worth outlining. Without a model there is no `expected_dice`."""

    case: str
    path: Path
    expected_dice: float | None


def suggest(
    scans: PathLike | Iterable[PathLike],
    model: Model | PathLike | None = None,
    *,
    count: int | None = 5,
    outlined: PathLike | None = None,
    spacing: Spacing = None,
    progress: Progress = silent,
) -> list[Suggestion]:
    """The `count` scans whose outlines would help most, best first; None ranks them all.

    Without a model, they are a varied first handful. Cases that have a label map in the folder
    `outlined` are left out, and so are scans that cannot be used, each with a warning.
    """
    segmenter = None if model is None else (model if isinstance(model, Model) else load(model)).segmenter
    paths = [scans] if isinstance(scans, str | os.PathLike) else list(scans)
    sources = find_scans(paths, segmenter.channels if segmenter else None)
    done = find_labels(outlined, {source.name for source in sources}) if outlined else {}
    sources = [source for source in sources if source.name not in done]
    found: list[Suggestion] = []
    descriptions: list[np.ndarray] = []
    for number, source in enumerate(sources, 1):
        try:
            image = source.read(spacing)
            with naming(source.location), serial_blas():
                description, expected = impression(image, segmenter)
                if descriptions and description.shape != descriptions[0].shape:
                    raise InputError(
                        f"it differs from {found[0].case} in dimensions or channels; rank it apart"
                    )
        except InputError as error:
            logging.getLogger(__name__).warning("left out: %s", error)
        else:
            found.append(Suggestion(source.name, source.location, expected))
            descriptions.append(description)
        progress("Looking at scans", number, len(sources))
    if not found:
        raise InputError(f"{', '.join(map(str, paths))}: no usable scan lacks an outline; give further scans")
    dice = None if segmenter is None else np.array([each.expected_dice for each in found])
    return [found[index] for index in ranking(np.array(descriptions), dice)[:count]]
