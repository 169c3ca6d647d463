"""Splitting cases for cross-validation."""

import numpy as np

from shapeprior.errors import InputError


def held_out_folds(cases: int, folds: int, seed: int = 0) -> list[list[int]]:
    """The case numbers that each fold holds out. With no more cases than folds, each holds out one."""
    if cases < 2 or folds < 2:
        raise InputError(f"cross-validation needs at least 2 cases and 2 folds, not {cases} and {folds}")
    order, folds = np.random.default_rng(seed).permutation(cases), min(folds, cases)
    return sorted(sorted(order[start::folds].tolist()) for start in range(folds))
