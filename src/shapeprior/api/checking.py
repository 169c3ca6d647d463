"""Checking a training set before training on it."""

from typing import Any

from shapeprior.api.inputs import checked_training_set
from shapeprior.api.sides import Patterns
from shapeprior.io.channels import Spacing
from shapeprior.io.checks.findings import TrainingSet


def check(
    data: Any,
    *,
    cases: int | None = None,
    spacing: Spacing = None,
    threshold: float | None = None,
    mirror: Patterns = None,
) -> TrainingSet:
    """Everything wrong or suspicious in what `train` would be given, with the same options.

    The result's `findings` are listed by case; its `errors` are those that would stop training.
    """
    return checked_training_set(data, cases, spacing, threshold, mirror)
