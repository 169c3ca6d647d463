"""Permutation tests of linear effects on shape, in the tangent space at the pooled mean.

The statistic is Goodall's F (Goodall 1991). With terms to adjust for, the residuals of those terms
are permuted (Freedman and Lane 1983).
"""

from dataclasses import dataclass

import numpy as np

from shapeprior.errors import InputError


@dataclass(frozen=True, eq=False)
class Effect:
    """How much of the variation in shape a term explains, and how often chance explains as much.

    `r_squared` is a share of the total variance. `z` is the distance of the log of F from the
    permutations', in their standard deviations. `landmark_p_values` are corrected for testing all
    landmarks, by each permutation's largest F. `slopes` is (design columns, points, ndim).
    """

    f: float
    p_value: float
    r_squared: float
    z: float
    landmark_p_values: np.ndarray
    slopes: np.ndarray


def permutation_test(
    tangents: np.ndarray, design: np.ndarray, adjusted_for: np.ndarray, permutations: int, seed: int
) -> Effect:
    """Test (shapes, columns) `design` on (shapes, points, ndim) tangents, beyond `adjusted_for`."""
    count, points, ndim = tangents.shape
    values = tangents.reshape(count, -1)
    nuisance = _basis(np.hstack([np.ones((count, 1)), _standardised(adjusted_for)]))
    design_residuals = design - nuisance @ (nuisance.T @ design)
    tested = _basis(design_residuals / np.maximum(design.std(axis=0), 1e-300))
    residuals = values - nuisance @ (nuisance.T @ values)
    freedom = count - nuisance.shape[1] - tested.shape[1]
    if np.ptp(design, axis=0).min() == 0 or tested.shape[1] < design.shape[1]:
        raise InputError("the tested term is constant, or follows from the terms adjusted for; drop one")
    if freedom < 1:
        raise InputError(f"{count} specimens are too few for this test; add specimens or use fewer groups")
    if np.abs(residuals).max() < 1e-9:
        raise InputError("the specimens' shapes do not differ, so there is nothing to test")

    totals = (residuals**2).reshape(count, points, ndim).sum(axis=(0, 2))
    # Permuted residuals still sum to zero, so a constant alone explains nothing of them.
    columns = np.hstack([tested, nuisance if nuisance.shape[1] > 1 else nuisance[:, :0]]).T
    split = tested.shape[1]

    def shares(columns: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of what the nuisance leaves, the share that the term explains: in all, and at each landmark."""
        fitted = (columns.reshape(-1, count) @ residuals).reshape(len(columns), -1, points, ndim)
        squares = np.einsum("cpkd,cpkd->cpk", fitted, fitted)
        explained = squares[:split].sum(axis=0, dtype=float)
        left = np.maximum(totals - squares[split:].sum(axis=0), 1e-12 * totals.mean())
        return explained.sum(axis=1) / left.sum(axis=1), explained / left

    (share,), (landmark_shares,) = shares(columns, residuals)
    # Shares rank as F does, and single precision, which is twice as fast, is enough to rank them.
    columns32, residuals32 = columns.astype(np.float32), residuals.astype(np.float32)
    random, chance, largest = np.random.default_rng(seed), [], []
    batch = max(1, 2_000_000 // (len(columns) * max(values.shape)))
    for start in range(0, permutations, batch):
        orders = random.permuted(np.tile(np.arange(count), (min(batch, permutations - start), 1)), axis=1)
        overall, by_landmark = shares(columns32.take(orders, axis=1), residuals32)
        chance.append(overall)
        largest.append(by_landmark.max(axis=1))
    every = np.concatenate([[share], *chance])
    f = freedom / split * every / np.maximum(1 - every, 1e-12)
    logs = np.log(f + 1e-300)
    return Effect(
        f=float(f[0]),
        p_value=float(_p_values(share, every[1:])),
        r_squared=float(((tested.T @ residuals) ** 2).sum() / (values.var(axis=0).sum() * count)),
        z=float((logs[0] - logs.mean()) / max(logs.std(), 1e-12)),
        landmark_p_values=_p_values(landmark_shares, np.concatenate(largest)),
        slopes=(np.linalg.pinv(design_residuals) @ residuals).reshape(-1, points, ndim),
    )


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values corrected for testing them all (Holm 1979)."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)


def _p_values(observed: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """The observed order counts as one permutation, and so do ties, so no p-value is zero."""
    as_large = len(chance) - np.searchsorted(np.sort(chance), observed * (1 - 1e-5))
    return (1 + as_large) / (1 + len(chance))


def _standardised(columns: np.ndarray) -> np.ndarray:
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    return (varying - varying.mean(axis=0)) / varying.std(axis=0)


def _basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span, given columns whose entries are of order one."""
    left, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, lengths > 1e-8 * np.sqrt(len(columns))]
